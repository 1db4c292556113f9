"""A kernel's time on a GPU where it was never measured. docs/estimates.md describes the model."""

from simdla.timing.estimates.estimate import estimate_on_gpu

__all__ = ["estimate_on_gpu"]
