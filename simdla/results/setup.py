"""All that decides a run."""

from __future__ import annotations

from dataclasses import dataclass

from simdla.timing.plan import Plan


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The checked arguments of `simulate`, with every default filled in."""

    plan: Plan
    scheduler: str
    cold: bool
    home: bool
    seed: int
