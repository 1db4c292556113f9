"""What a GPU's own measurements add to its datasheet."""

from __future__ import annotations

import functools
import math
from collections import Counter
from typing import NamedTuple

from simdla.platform.catalogue import GpuSpec, gpu_names, gpu_spec
from simdla.timing.estimates.fits import Fit
from simdla.timing.estimates.terms import parts
from simdla.timing.estimates.work import GENERAL, Work

#: Each measurement's work, and its seconds.
Evidence = tuple[tuple[Work, float], ...]

#: What one measured kernel counts for, where the datasheet counts for 1.
_SAME_KERNEL, _SAME_CLASS, _DENSE, _UNRELATED = 4.0, 1.0, 0.25, 0.02
_OTHER_PRECISION = 0.5
#: What a borrowed datasheet counts for.
_BORROWED = 0.1
#: In natural logarithms: a measurement further off than this pulls no harder.
_STRAY = 0.3
_ROUNDS = 25


class Subject(NamedTuple):
    """The kernel to correct. Its sizes are left out, so a correction cannot bend a time's curve."""

    kernel: str
    kind: str
    precision: str


@functools.lru_cache(maxsize=256)
def correction(
    subject: Subject, evidence: Evidence, gpu: GpuSpec, fit: Fit, *, borrowed: bool
) -> tuple[float, ...]:
    """Return the factors on latency, arithmetic and memory that best explain the evidence.

    The measurements most like `subject` count most, and each factor is drawn towards 1.
    """
    sizes = Counter((work.kernel, work.precision) for work, _ in evidence)
    weights = [_weight(subject, w) / sizes[w.kernel, w.precision] for w, _ in evidence]
    rows = [[part / time for part in parts(w, gpu, fit.coefficients)] for w, time in evidence]
    pull = _BORROWED * min(1.0, sum(weights)) if borrowed else 1.0
    shifts = [0.0, 0.0, 0.0]
    for _ in range(_ROUNDS):
        factors = [math.exp(shift) for shift in shifts]
        slopes, bends = [pull * shift for shift in shifts], [pull] * 3
        for row, weight in zip(rows, weights, strict=True):
            scaled = [factor * part for factor, part in zip(factors, row, strict=True)]
            total = sum(scaled)
            error = math.log(total)
            trust = weight / math.hypot(1, error / _STRAY)
            for group, part in enumerate(scaled):
                slopes[group] += trust * error * part / total
                # The shares add up to 1, so this bounds the curvature and no step overshoots.
                bends[group] += trust * part / total
        shifts = [s - slope / bend for s, slope, bend in zip(shifts, slopes, bends, strict=True)]
    return tuple(math.exp(shift) for shift in shifts)


@functools.lru_cache(maxsize=64)
def look_alike(evidence: Evidence, fit: Fit) -> GpuSpec:
    """Return the catalogue's GPU whose estimates come nearest to the evidence."""

    def error(gpu: GpuSpec) -> float:
        return sum(
            abs(math.log(sum(parts(work, gpu, fit.coefficients)) / seconds))
            for work, seconds in evidence
        )

    return min(map(gpu_spec, gpu_names()), key=error)


def same_units(a: str, b: str) -> bool:
    """Whether two precisions run on the same arithmetic units."""
    return (a in ("d", "z")) == (b in ("d", "z"))


def _weight(subject: Subject, work: Work) -> float:
    if work.kernel == subject.kernel:
        weight = _SAME_KERNEL
    elif GENERAL in (work.kind, subject.kind):
        weight = _UNRELATED
    else:
        weight = _SAME_CLASS if work.kind == subject.kind else _DENSE
    return weight if same_units(work.precision, subject.precision) else weight * _OTHER_PRECISION
