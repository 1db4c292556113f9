"""Reads the CSV reports of the RAJA Performance Suite."""
