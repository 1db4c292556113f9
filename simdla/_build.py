"""Which build of simdla is running."""

from __future__ import annotations

from importlib.machinery import EXTENSION_SUFFIXES

from simdla.engine import core


def is_compiled() -> bool:
    """Return whether the engine is machine code. A build compiles all its hot modules or none."""
    return core.__file__.endswith(tuple(EXTENSION_SUFFIXES))
