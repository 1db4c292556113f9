"""Reads what StarPU measures on a machine: its sampling folder."""
