"""How well unmeasured shapes are predicted: each measured one is hidden, then asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from simdla.kernels import catalogue
from simdla.kernels.model import Call, Shape
from simdla.timing.model import Duration, TimingModel
from simdla.timing.table import Timing


class Trial(NamedTuple):
    """A hidden measurement, and what the model said in its place."""

    row: Timing
    call: Call
    predicted: Duration

    @property
    def factor(self) -> float:
        """How far off the prediction is, either way; 1 if it is right."""
        ratio = self.predicted.seconds / self.row.mean_s
        return max(ratio, 1 / ratio)

    @property
    def covered(self) -> bool:
        """Whether the measurement lies in the predicted range."""
        return self.predicted.low <= self.row.mean_s <= self.predicted.high


def leave_shape_out(calibration: Sequence[Timing]) -> list[Trial]:
    """Predict each row of a catalogue kernel without any row of that kernel at that shape."""
    calls = _calls(calibration)
    trials: list[Trial] = []
    for name, shape in dict.fromkeys((call.name, call.shape) for _, call in calls):
        hidden = [(row, call) for row, call in calls if (call.name, call.shape) == (name, shape)]
        rows = {id(row) for row, _ in hidden}
        trials += _trials([row for row in calibration if id(row) not in rows], hidden)
    return trials


def predict_from(
    calibration: Sequence[Timing],
    keep: Callable[[Shape], bool],
    gpu_models: Mapping[str, str] | None = None,
) -> list[Trial]:
    """Predict the catalogue kernels' other shapes from only those that `keep` accepts."""
    calls = _calls(calibration)
    kept = [row for row, call in calls if keep(call.shape)]
    return list(
        _trials(kept, [(row, call) for row, call in calls if not keep(call.shape)], gpu_models)
    )


def _trials(
    kept: list[Timing],
    hidden: list[tuple[Timing, Call]],
    gpu_models: Mapping[str, str] | None = None,
) -> Iterator[Trial]:
    model = TimingModel(kept, gpu_models)
    for row, call in hidden:
        predicted = model.duration(call, row.device, row.unit)
        if predicted is not None:
            yield Trial(row, call, predicted)


def _calls(calibration: Sequence[Timing]) -> list[tuple[Timing, Call]]:
    calls = []
    for row in calibration:
        kernel = catalogue.find(row.kernel, row.variant)
        if kernel is not None:
            sizes = {dim: getattr(row.shape, dim) for dim in kernel.dims}
            if all(sizes.values()):
                calls.append((row, kernel(row.precision or "d", **sizes)))
    return calls
