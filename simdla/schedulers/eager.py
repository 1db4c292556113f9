"""StarPU's `eager` and `prio`: one shared queue, from which each worker takes what it can run."""

from __future__ import annotations

from simdla.engine.policy import Policy
from simdla.engine.view import View


class SharedQueue(Policy):
    """Oldest first, or by priority and then oldest. Waiting GPUs are woken before cores."""

    def __init__(self, name: str, view: View, by_priority: bool) -> None:
        super().__init__(name, view)
        self.by_priority = by_priority
