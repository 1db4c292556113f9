"""A kernel's time at any shape: a baseline law, bent to pass through every measurement."""

from __future__ import annotations

import bisect
import contextlib
import math
from collections.abc import Mapping
from typing import NamedTuple

from simdla.errors import SimdlaError
from simdla.kernels.model import Kernel, Shape
from simdla.timing.baseline import Baseline, Cost

#: The natural logarithm of the range's factor, at a distance of 1 from the nearest measurement.
#: These three are set so that the range holds about 9 in 10 of the shapes that `holdout` hides.
_SPREAD_BETWEEN = 0.4
_SPREAD_OUTSIDE = 0.45
#: Seconds. Much shorter calls hang on caches and overheads, and their spread is twice as wide.
_SHORT = 3e-3
#: What is added outside them if the kernel's cost says nothing of how its time grows.
_BLIND_SPREAD = 0.7
#: Scaled up, no kernel outruns gemm's best measured rate, or its own, by more than this factor.
_HEADROOM = 1.1
#: A stray measurement bends the curve only within this distance.
_STRAY_REACH = 0.05
#: A time is little more than a guess if a size is this many times off the nearest measured shape's.
GUESS_RATIO = 3


class Prediction(NamedTuple):
    """A time at a shape that was not measured."""

    seconds: float
    #: The range is from `seconds` over this to `seconds` times this.
    factor: float
    #: Whether one measured shape is at most, and one at least, as large in every dimension.
    between: bool
    nearest: Shape
    guess: bool


class _Point(NamedTuple):
    shape: Shape
    #: The logarithm of the measured time over the time that the curve had without it.
    residual: float


class Curve:
    """Scales measurements that all have the same dimensions. It is continuous in each size.

    Square shapes at the inner block size nearest to `ib` form a spine, along which the baseline's
    error is interpolated. Each other shape corrects the result in its own neighbourhood.
    `peak` is gemm's best measured rate, for a dense kernel.
    """

    def __init__(
        self,
        kernel: Kernel,
        precision: str,
        times: Mapping[Shape, float],
        *,
        ib: int,
        device: str,
        peak: float | None,
    ) -> None:
        self._kernel, self._precision = kernel, precision
        costs: dict[Shape, Cost] = {}
        if callable(kernel.flops) or callable(kernel.bytes):
            for shape in times:
                # A row may hold a shape that this kernel refuses.
                with contextlib.suppress(SimdlaError):
                    costs[shape] = kernel._cost(shape, precision)
        self._blind = not any(map(any, costs.values()))
        if self._blind:
            costs = {shape: self._cost(shape) for shape in times}
        # On one core, what a kernel takes beyond gemm's rate is not spent waiting on serial steps.
        parallel = peak if device == "gpu" else None
        seconds = [times[shape] for shape in costs]
        self._baseline = Baseline(list(costs.values()), seconds, device, parallel)
        self._top_rate = math.inf
        if peak is not None and kernel.name != "gemm":
            self._top_rate = _HEADROOM * max(peak, *(c[0] / times[s] for s, c in costs.items()))
        points = [_Point(s, math.log(times[s] / self._baseline(c))) for s, c in costs.items()]
        strays = [point for point in points if _is_stray(point, points)]
        if 2 * len(strays) >= len(points):
            strays = []
        self._points = [point for point in points if point not in strays]
        self._ib = min(sorted({p.shape.ib for p in self._points}), key=lambda b: _gap(b, ib))
        self._spine = sorted(
            (_scale(p.shape), p.residual) for p in self._points if not self._off_spine(p.shape)
        )
        self._others = [
            _Point(shape, residual - self._along_spine(shape))
            for shape, residual in self._points
            if self._off_spine(shape)
        ]
        self._strays = [
            (
                _Point(shape, residual - self._residual(shape)),
                min(_STRAY_REACH, *(_distance(shape, s) for s in costs if s != shape)),
            )
            for shape, residual in strays
        ]

    def predict(self, shape: Shape) -> Prediction:
        """Return the time at a shape with the measurements' dimensions."""
        bump = sum(
            stray.residual * max(0.0, 1 - _distance(shape, stray.shape) / reach)
            for stray, reach in self._strays
        )
        cost = self._cost(shape)
        seconds = self._baseline(cost) * math.exp(self._residual(shape) + bump)
        seconds = max(seconds, cost[0] / self._top_rate)
        nearest = min((point.shape for point in self._points), key=lambda s: _distance(shape, s))
        between = any(_within(p.shape, shape) for p in self._points) and any(
            _within(shape, p.shape) for p in self._points
        )
        distance = _distance(shape, nearest)
        spread = (_SPREAD_BETWEEN if between else _SPREAD_OUTSIDE) * math.sqrt(distance)
        spread *= 1 + _SHORT / (_SHORT + seconds)
        if not between:
            spread += distance * (_BLIND_SPREAD if self._blind else abs(self._drift(shape)))
        factor = math.exp(min(spread + abs(bump), 50.0))
        return Prediction(
            seconds, factor, between, nearest, distance > math.log(GUESS_RATIO) + 1e-9
        )

    def _cost(self, shape: Shape) -> Cost:
        if self._blind:
            return 0.0, float(math.prod(_sizes(shape)))
        return self._kernel._cost(shape, self._precision)

    def _off_spine(self, shape: Shape) -> float:
        """Return the distance from the square shapes."""
        logs = [math.log(size) for size in _sizes(shape)]
        return (max(logs, default=0) - min(logs, default=0)) / 2 + _gap(shape.ib, self._ib)

    def _drift(self, shape: Shape) -> float:
        """Return how fast the baseline's error changes at the spine's end nearest to `shape`."""
        if len(self._spine) < 2:
            return 0.0
        ends = self._spine[:2] if _scale(shape) < self._spine[0][0] else self._spine[-2:]
        (x0, y0), (x1, y1) = ends
        # Between close sizes a slope is mostly noise.
        return (y1 - y0) / max(x1 - x0, math.log(2))

    def _along_spine(self, shape: Shape) -> float:
        if not self._spine:
            return 0.0
        x = _scale(shape)
        index = bisect.bisect(self._spine, x, key=lambda point: point[0])
        if 0 < index < len(self._spine):
            (x0, y0), (x1, y1) = self._spine[index - 1 : index + 1]
            return y0 + (y1 - y0) * (x - x0) / (x1 - x0)
        x0, y0 = self._spine[-1 if index else 0]
        # With no formula to go by, the measurements' own trend is the best guide.
        slope = max(-len(_sizes(shape)), min(self._drift(shape), 3.0)) if self._blind else 0.0
        return y0 + slope * (x - x0)

    def _residual(self, shape: Shape) -> float:
        """Weigh the other shapes' corrections, and the spine's none, by inverse distance."""
        pulls = [(_distance(shape, point.shape), point.residual) for point in self._others]
        if self._spine:
            pulls.append((self._off_spine(shape), 0.0))
        least, correction = min(pulls)
        if least:
            weighted = [((least / distance) ** 2, residual) for distance, residual in pulls]
            correction = sum(w * r for w, r in weighted) / sum(w for w, _ in weighted)
        return self._along_spine(shape) + correction


def _sizes(shape: Shape) -> list[int]:
    return [size for size in (shape.m, shape.n, shape.k, shape.size) if size]


def _scale(shape: Shape) -> float:
    sizes = _sizes(shape)
    return sum(map(math.log, sizes)) / max(len(sizes), 1)


def _gap(a: int, b: int) -> float:
    return abs(math.log(a / b)) if a and b else 0.0


def _distance(a: Shape, b: Shape) -> float:
    """Return the logarithm of the largest ratio between two shapes' sizes."""
    return max(map(_gap, a, b))


def _within(small: Shape, large: Shape) -> bool:
    return all(a <= b for a, b in zip(small, large, strict=True))


def _is_stray(point: _Point, points: list[_Point]) -> bool:
    """Whether a point is far off its nearest two neighbours, while they agree with each other."""
    if len(points) < 3:
        return False
    _, *neighbours = sorted(points, key=lambda other: _distance(point.shape, other.shape))[:3]
    return abs(neighbours[0].residual - neighbours[1].residual) < math.log(2) and all(
        abs(point.residual - other.residual) > math.log(2) + _distance(point.shape, other.shape)
        for other in neighbours
    )
