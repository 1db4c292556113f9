"""Choosing a machine: what is to run, the candidates, the search, and its answer."""
