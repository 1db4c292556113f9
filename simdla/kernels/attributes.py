"""What a kernel declares beyond its flops, after RAJAPerf, and those figures at one size."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from simdla.errors import SimdlaError, real_number

if TYPE_CHECKING:
    from simdla.kernels.model import Shape

#: How far two runs of a kernel agree on its checksum: always, for one variant and tuning, or only
#: within a tolerance, as when atomic updates come in any order.
CHECKSUMS = ("consistent", "per-variant", "tolerance")

#: The four ways to touch memory, and how many times each moves a byte.
MOVES = {"read": 1, "written": 1, "modified": 2, "atomic": 2}


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """A kernel's bytes in one repetition, by kind. Give it to `Kernel` as `bytes`.

    Each is a number or a function of `(shape, precision)`. A byte belongs to one of the first
    four kinds only. A kind that is left out is 0; one that is unknown is None, and `moved` must
    then give the total.
    """

    read: Callable[[Shape, str], float] | float | None = 0
    written: Callable[[Shape, str], float] | float | None = 0
    #: Read and written in place.
    modified: Callable[[Shape, str], float] | float | None = 0
    #: Read and written in place, atomically.
    atomic: Callable[[Shape, str], float] | float | None = 0
    #: The memory that the kernel's arrays take.
    allocated: Callable[[Shape, str], float] | float | None = None
    #: Follows from the four kinds, so it is given only when one of them is unknown.
    moved: Callable[[Shape, str], float] | float | None = None

    def __post_init__(self) -> None:
        for name, formula in vars(self).items():
            if formula is not None and not callable(formula):
                real_number(f"Traffic: {name} (a function of shape, or)", formula)
        unknown = [kind for kind in MOVES if getattr(self, kind) is None]
        if unknown and self.moved is None:
            raise SimdlaError(
                f"Traffic: the bytes moved do not follow when {unknown[0]} is unknown. Give it, "
                "or give the total as moved."
            )
        if not unknown and self.moved is not None:
            raise SimdlaError(
                "Traffic: moved follows from read, written, modified and atomic. Leave it out, "
                "or give None for the kinds that are unknown."
            )

    def __call__(self, shape: Shape, precision: str) -> float:
        """Return the bytes moved: read + written + 2 modified + 2 atomic."""
        weights = MOVES if self.moved is None else {"moved": 1}
        return sum(
            times * (evaluate(f"bytes {kind}", getattr(self, kind), shape, precision) or 0)
            for kind, times in weights.items()
        )


@dataclass(frozen=True, kw_only=True)
class Attributes:
    """All that is declared of one repetition of a kernel at one size. None means unknown."""

    flops: float
    bytes_moved: float
    bytes_read: float | None = None
    bytes_written: float | None = None
    bytes_modified: float | None = None
    bytes_atomic: float | None = None
    bytes_allocated: float | None = None
    iterations: float | None = None
    launches: float | None = None
    complexity: str | None = None
    dimensionality: int | None = None
    loop_depth: int | None = None
    features: tuple[str, ...] | None = None
    default_size: int | None = None
    default_repetitions: int | None = None
    checksum: str | None = None
    tolerance: float | None = None

    @property
    def bytes_touched(self) -> float | None:
        """The four kinds of bytes, each counted once."""
        kinds = [getattr(self, f"bytes_{kind}") for kind in MOVES]
        return None if None in kinds else float(sum(kinds))

    @property
    def intensity(self) -> float | None:
        """Flops per byte moved, or None if no byte moves."""
        return self.flops / self.bytes_moved if self.bytes_moved else None

    def to_dict(self) -> dict[str, Any]:
        """Return every attribute by name, the derived ones included."""
        return {**asdict(self), "bytes_touched": self.bytes_touched, "intensity": self.intensity}


def evaluate(
    what: str, formula: Callable[[Shape, str], float] | float | None, shape: Shape, precision: str
) -> float | None:
    """Return the checked value of a declaration at one size, or None if it is unknown."""
    value = formula(shape, precision) if callable(formula) else formula
    return None if value is None else real_number(f"{what} at {shape}", value)
