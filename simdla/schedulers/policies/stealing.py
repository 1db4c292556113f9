"""StarPU's `ws` and `lws`: a task stays with the worker that released it, unless it is stolen."""

from __future__ import annotations

from simdla.engine.policy import Policy
from simdla.engine.view import View


class Stealing(Policy):
    """Owners take their most urgent, oldest task, and thieves the most urgent, newest one.

    Victims are tried in turn. On hardware `lws` tries near cores first; platforms here give no
    distances between cores, so it equals `ws`, as it does in StarPU on SimGrid.
    """

    def __init__(self, name: str, view: View) -> None:
        super().__init__(name, view)
        self.wake_all = True
        self._last_given = 0
        self._next_victim: dict[int, int] = {}  # per thief

    def place(self, task: int) -> int | None:
        view = self.view
        if view.releaser >= 0 and view.can_run(task, view.releaser):
            return view.releaser
        while True:
            self._last_given = (self._last_given + 1) % len(view.workers)
            if view.can_run(task, self._last_given):
                return self._last_given

    def pick(self, worker: int) -> int | None:
        view = self.view
        own = view.first_queued(worker)
        if own is not None:
            return own
        count = len(view.workers)
        first = self._next_victim.get(worker, 0)
        for turn in range(count):
            victim = view.workers[(first + turn) % count]
            # A worker that has just found nothing to do is about to take its own task.
            if victim.queue.size > 0 and victim.found_work:
                self._next_victim[worker] = (victim.index + 1) % count
                return view.last_queued(victim.index, worker)
        return None
