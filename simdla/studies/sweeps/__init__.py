"""Sweeps: many runs, in parallel and resumable, as one table."""
