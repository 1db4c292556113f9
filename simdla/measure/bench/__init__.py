"""Micro-benchmarks, compiled by Numba, and the roofline that they measure."""
