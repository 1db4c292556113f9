"""The joules and the cost of a run, from its workers' busy time."""

from __future__ import annotations

import math

from simdla.engine.record import Record
from simdla.platform.power import Ratings


def joules(ratings: Ratings, record: Record) -> float | None:
    """Idle power for the whole makespan, and the rest of busy power during each task."""
    if ratings.idle is None or ratings.busy is None:
        return None
    seconds = [0.0] * len(ratings.by_worker)
    for worker, start, end in zip(record.worker, record.start, record.end, strict=True):
        seconds[worker] += end - start
    extra = math.fsum(
        busy * ((device.busy or 0.0) - (device.idle or 0.0))
        for busy, devices in zip(seconds, ratings.by_worker, strict=True)
        for device in devices
    )
    return ratings.idle * (record.ended - record.began) + extra


def gflops_per_watt(flops: float, energy: float | None) -> float | None:
    """Gflop/s over mean watts, in which the makespan cancels."""
    return flops / energy / 1e9 if energy else None


def cost(price_per_hour: float | None, makespan: float) -> float | None:
    """What holding the devices for the makespan costs, billed to the instant."""
    return None if price_per_hour is None else price_per_hour * makespan / 3600
