"""The four kernels that `simdla.bench` times. Graphs can use them without Numba."""

from __future__ import annotations

from dataclasses import dataclass

from simdla.kernels.attributes import Traffic
from simdla.kernels.counts import Count
from simdla.kernels.model import ELEMENT_BYTES, Access, Kernel, Shape

__all__ = ["atomic", "daxpy", "reduction", "triad"]


# Unlike closures, these formulas pickle and compare.
@dataclass(frozen=True)
class _Flops:
    multiplications: int
    additions: int

    def __call__(self, shape: Shape, precision: str) -> float:
        return shape.size * Count(self.multiplications, self.additions).flops(precision)


@dataclass(frozen=True)
class _Bytes:
    arrays: int
    scalars: int = 0

    def __call__(self, shape: Shape, precision: str) -> float:
        return (self.arrays * shape.size + self.scalars) * ELEMENT_BYTES[precision]


def _size(shape: Shape, _precision: str) -> float:
    return shape.size


def _once(_shape: Shape, _precision: str) -> float:
    return 1


def _loop(
    name: str,
    flops: _Flops,
    traffic: Traffic,
    operands: tuple[Access, ...],
    *features: str,
    checksum: str = "consistent",
    tolerance: float | None = None,
) -> Kernel:
    return Kernel(
        name,
        flops,
        traffic,
        operands,
        dims=("size",),
        iterations=_size,
        launches=_once,
        complexity="N",
        dimensionality=1,
        loop_depth=1,
        features=("forall", *features),
        default_size=1_000_000,
        default_repetitions=100,
        checksum=checksum,
        tolerance=tolerance,
    )


#: a[i] = b[i] + s·c[i], on the operands b, c and a.
triad = _loop(
    "triad",
    _Flops(1, 1),
    Traffic(read=_Bytes(2), written=_Bytes(1), allocated=_Bytes(3)),
    (Access.R, Access.R, Access.W),
)

#: y[i] += s·x[i], on x and y.
daxpy = _loop(
    "daxpy",
    _Flops(1, 1),
    Traffic(read=_Bytes(1), modified=_Bytes(1), allocated=_Bytes(2)),
    (Access.R, Access.RW),
)

#: total = Σ x[i], on x and the total. Each variant adds in an order of its own.
reduction = _loop(
    "reduction",
    _Flops(0, 1),
    Traffic(read=_Bytes(1), written=_Bytes(0, 1), allocated=_Bytes(1, 1)),
    (Access.R, Access.W),
    "reduction",
    checksum="per-variant",
    tolerance=1e-10,
)

#: a[i mod replication] += 1, atomically, on a. It is declared at full replication.
atomic = _loop(
    "atomic",
    _Flops(0, 1),
    Traffic(atomic=_Bytes(1), allocated=_Bytes(1)),
    (Access.COMMUTE,),
    "atomic",
    checksum="tolerance",
    tolerance=1e-12,
)
