"""The `source` of a measured row: where it was timed, under what load, and how well."""

from __future__ import annotations

import re
from typing import NamedTuple

from simdla.measure.estimates import Estimate
from simdla.timing.table import Timing

_SOURCE = re.compile(r"timed on (.+?); (\d+) at once(?:;|$)")


class Conditions(NamedTuple):
    """What must be the same for two measurements to be of one thing."""

    #: A `Host.identity`, or a GPU's name.
    device: str
    #: How many workers were loaded.
    workers: int


def source(conditions: Conditions, estimate: Estimate) -> str:
    """Return the source of a row that was measured here."""
    parts = [f"timed on {conditions.device}", f"{conditions.workers} at once"]
    if estimate.outliers:
        parts.append(f"{estimate.outliers} outlier{'s' * (estimate.outliers > 1)} dropped")
    if not estimate.stable:
        parts.append("not stable")
    return "; ".join(parts)


def conditions_of(timing: Timing) -> Conditions | None:
    """Return how a row was measured, or None if it was imported or written by hand."""
    match = _SOURCE.match(timing.source)
    return Conditions(match[1], int(match[2])) if match else None
