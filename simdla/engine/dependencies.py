"""How tasks become ready: by submission, by the end of predecessors, and by taking locks."""

from __future__ import annotations

from collections.abc import Iterator

from mypy_extensions import i64

from simdla.engine.calendar import NEVER, Calendar, Thread
from simdla.engine.dispatch import Dispatcher
from simdla.engine.jobs import FLUSH_FORM, JOIN_FORM, Job, Task
from simdla.engine.memory import Tile
from simdla.engine.queues import Queue
from simdla.platform.settings import RuntimeSettings


class Releaser:
    """One thread's walk over the successors of ended steps: depth first, in order of submission.

    The thread calls `proceed` and blocks until the time it gets, for as long as that is not NEVER.
    """

    def __init__(self, dispatcher: Dispatcher, worker: i64, settings: RuntimeSettings) -> None:
        self._dispatcher = dispatcher
        self._worker = worker
        self._calendar = dispatcher.view.calendar
        self._ended: Task | None = None  # the top of a stack, linked by `Task.ended_before`
        self._releasing: Task | None = None  # the step whose cost is being paid
        self._is_placed = False
        self.cause: i64 = -1  # the task that this thread has just ended
        self._race_s = 0.0
        if dispatcher.policy.races:
            self._race_s = min(settings.placement_race_s, settings.push_s)
        self._push_s: float = settings.push_s
        # A flush that is ready when submitted takes a short cut.
        self._flush_s: float = settings.flush_s if worker >= 0 else settings.push_s

    def end(self, step: Task) -> None:
        """Have the successors of this step told, before those of any other."""
        step.ended_before = self._ended
        self._ended = step

    def begin(self, step: Task) -> float:
        """Start releasing a step that waits for nothing more."""
        self._releasing = step
        self._is_placed = False
        if step.id >= 0:
            return self._calendar.now + self._push_s - self._race_s
        return self._calendar.now + (self._flush_s if step.form is FLUSH_FORM else self._push_s)

    def proceed(self) -> float:
        due = self._advance()
        while self._calendar.skip_to(due):
            due = self._advance()
        return due

    def _advance(self) -> float:
        step = self._releasing
        if step is not None:
            if step.job.failed and not self._is_placed:
                pass
            elif step.id < 0:
                if step.form is FLUSH_FORM:
                    self._dispatcher.coherence.flush(step.tile(FLUSH_FORM.slots[0]))
                self.end(step)
            else:
                if not self._is_placed:
                    step.released_by = self.cause
                    self._dispatcher.place(step, self._worker)
                    self._is_placed = True
                    if self._race_s > 0:
                        return self._calendar.now + self._race_s
                else:
                    self._dispatcher.confirm(step, self._worker)
                self._dispatcher.queue(step)
            self._releasing = None
        step = self._next_ready()
        return NEVER if step is None else self.begin(step)

    def _next_ready(self) -> Task | None:
        """The next step that waits for nothing more."""
        while (step := self._ended) is not None:
            successor = step.pop_successor()
            if successor is None:
                self._ended = step.ended_before
                step.ended_before = None
                _leave_window(step)
                self.retire_if_over(step.job)
            elif self.notify(successor):
                return successor
        return None

    def retire_if_over(self, job: Job) -> None:
        if job.in_flight == 0 and job.is_submitted and not job.retired:
            self._dispatcher.coherence.retire(job)

    def notify(self, step: Task) -> bool:
        """Count off one thing that a step waits for; return whether it is now to be released."""
        step.waits -= 1
        if step.waits > 0:
            return False
        if step.id >= 0:
            return take_locks(step)
        if not step.counted:
            self.end(step)
        return step.counted


def take_locks(task: Task) -> bool:
    """Lock the tiles that a task commutes on, or leave it waiting for the first that is held.

    Locks are taken in order of tile, so that two tasks never wait for each other.
    """
    while True:
        tile: Tile | None = None
        left: i64 = 0
        for slot in task.form.commuting:
            each = task.tile(slot)
            if each.index >= task.next_lock:
                left += 1
                if tile is None or each.index < tile.index:
                    tile = each
        if tile is None:
            return True
        task.next_lock = tile.index + 1
        if tile.lock_holder is not None:
            waiters = tile.lock_waiters
            if waiters is None:
                waiters = tile.lock_waiters = Queue(True)
            waiters.append(task)
            return False
        tile.lock_holder = task
        if left == 1:
            return True


def pass_lock(tile: Tile) -> Task | None:
    """Give up a tile's lock; return its next holder if that now has all the locks it needs."""
    waiters = tile.lock_waiters
    heir = tile.lock_holder = None if waiters is None else waiters.head()
    if waiters is None or heir is None:
        return None
    waiters.remove(heir)
    return heir if take_locks(heir) else None


def _leave_window(step: Task) -> None:
    if step.counted:
        job = step.job
        job.in_flight -= 1
        if job.submitter is not None and job.in_flight <= job.resume_at:
            job.submitter.wake()
            job.submitter = None


class Submitter(Thread):
    """The application's thread, which submits one job's steps while the workers run."""

    def __init__(
        self, calendar: Calendar, job: Job, dispatcher: Dispatcher, settings: RuntimeSettings
    ) -> None:
        super().__init__(calendar)
        self._job = job
        self._releaser = Releaser(dispatcher, -1, settings)
        self._submit_s: float = settings.submit_s

    def submit_all(self) -> Iterator[float]:
        job = self._job
        releaser = self._releaser
        windows = job.flow.windows
        next_window: i64 = 0
        most_in_flight: i64 = len(job.steps)
        for step in job.steps:
            while next_window < len(windows) and windows[next_window][0] <= step.step:
                _, job.resume_at, most_in_flight = windows[next_window]
                next_window += 1
            if step.id >= 0 and job.in_flight > most_in_flight:
                job.submitter = self
                yield self.sleep(NEVER)
            if job.failed:
                return
            # A runtime only needs a join while several of its predecessors are unfinished.
            step.counted = step.id >= 0 or step.waits > 2 or step.form is not JOIN_FORM
            if step.counted:
                job.in_flight += 1
            job.steps[step.step] = job.gone
            step.submitted = self.calendar.now
            if releaser.notify(step) and not self.calendar.skip_to(due := releaser.begin(step)):
                yield due
            while (due := releaser.proceed()) != NEVER:
                yield due
            if step.counted and self.blocks_for(self._submit_s):
                yield self.until
        job.is_submitted = True
        releaser.retire_if_over(job)
