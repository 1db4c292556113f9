"""One measured kernel time: a row of a calibration."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Timing:
    """How long one kernel takes on one kind of device. A size that does not apply is 0."""

    #: The kernel's name, without the precision letter.
    kernel: str
    #: "s", "d", "c" or "z"; empty if the time holds for any.
    precision: str = "d"
    #: "cpu" or "gpu".
    device: str
    #: The tile size. It stands for each of `m`, `n` and `k` that is 0.
    nb: int = 0
    mean_s: float
    std_s: float = 0.0
    samples: int = 1
    m: int = 0
    n: int = 0
    k: int = 0
    ib: int = 0
    #: A plain problem size, for kernels that do not work on matrices.
    size: int = 0
    #: The kernel's variant; empty for a time that blends them all.
    variant: str = ""
    #: One GPU ("gpu1") or class of core ("efficiency"); empty for all of the device's kind.
    unit: str = ""
    #: What the first call on a worker takes instead, if that is known.
    first_call_s: float | None = None
    #: Where the figure comes from.
    source: str = ""
