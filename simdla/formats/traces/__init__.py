"""Recorded runs: their readers, and the graph and the platform that they imply."""
