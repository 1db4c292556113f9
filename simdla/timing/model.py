"""How long a call takes on a device, and where that figure comes from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from simdla.kernels.model import Call, Shape
from simdla.timing.table import Timing

Origin = Literal["measured", "interpolated", "extrapolated", "estimated"]


@dataclass(frozen=True)
class Duration:
    """The time of one call, in seconds."""

    seconds: float
    low: float
    high: float
    std: float
    first_call: float | None
    origin: Origin
    basis: str


class TimingModel:
    """Answers for any shape from a calibration's rows."""

    def __init__(self, calibration: Iterable[Timing]) -> None:
        self._rows: dict[tuple[str, str], list[Timing]] = {}
        for row in calibration:
            self._rows.setdefault((row.kernel, row.device), []).append(row)

    def duration(self, call: Call, device: str, unit: str) -> Duration | None:
        """Return the time of `call`, or None if its kernel has no timing on that device."""
        rows = [
            r
            for r in self._rows.get((call.name, device), ())
            if r.precision in ("", call.precision)
        ]
        if not rows:
            return None

        def shape(r: Timing) -> Shape:
            return Shape(*((a or b) if b else 0 for a, b in zip(r.shape, call.shape, strict=True)))

        def work(s: Shape) -> float:
            flops, moved = call.kernel.cost(s, call.precision)
            return flops + 8 * moved or 1.0

        row = min(
            rows,
            key=lambda r: (
                sum(max(a / b, b / a) for a, b in zip(shape(r), call.shape, strict=True) if b),
                (r.variant != call.kernel.variant, r.variant != ""),
                (r.unit != unit, r.unit != ""),
            ),
        )
        if shape(row) == call.shape:
            t = row.mean_s
            return Duration(t, t, t, row.std_s, row.first_call_s, "measured", "Measured.")
        t = row.mean_s * work(call.shape) / work(shape(row))
        return Duration(t, t / 2, t * 2, 0.0, None, "extrapolated", f"Scaled from {row}.")
