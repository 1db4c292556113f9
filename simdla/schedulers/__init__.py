"""Scheduling policies."""

from simdla.schedulers.registry import describe, names

__all__ = ["describe", "names"]
