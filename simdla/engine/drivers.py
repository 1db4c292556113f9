"""The loops of the threads that drive cores and GPUs."""

from __future__ import annotations

from collections.abc import Iterator

from mypy_extensions import i64

from simdla.engine.calendar import NEVER
from simdla.engine.dependencies import Releaser, pass_lock
from simdla.engine.dispatch import Dispatcher
from simdla.engine.jobs import ON_CPU, ON_GPU, Job, Slot, Task
from simdla.engine.memory import Copy
from simdla.engine.mover import Lock, Mover
from simdla.engine.network import Network
from simdla.engine.workers import Worker
from simdla.platform.machine import HOST, Machine


class Driver(Worker):
    """A worker's thread. Its generators yield the times until which it blocks."""

    def __init__(
        self,
        index: int,
        machine: Machine,
        dispatcher: Dispatcher,
        network: Network,
        gpu_lock: Lock,
        done: list[Job],
    ) -> None:
        memory: int = machine.workers[index].memory
        device = ON_GPU if machine.workers[index].device == "gpu" else ON_CPU
        crew = dispatcher.view.crews[memory]
        by_priority = dispatcher.policy.by_priority
        super().__init__(network.calendar, index, device, memory, crew, by_priority)
        settings = machine.runtime
        coherence = dispatcher.coherence
        self.fetching: Task | None = None  # taken, and waiting for its inputs
        self.launching: Task | None = None  # between those and these
        self.launched: list[Task] = []  # on a GPU: running, or in line behind the one that is
        self.running: Task | None = None  # on a core
        self.slowness = 1.0  # the factor on its kernels' times
        self.busy_s = 0.0  # spent on the kernels that have ended
        self.is_vacant = False  # out of service, and its memory is empty
        self._dispatcher = dispatcher
        self._coherence = coherence
        self._releaser = Releaser(dispatcher, index, settings)
        self._host = Mover(self, HOST, coherence, network, gpu_lock, settings)
        self._own = Mover(self, memory, coherence, network, gpu_lock, settings)
        for channel in self._own.channels:
            channel.threads.append(self)
        self._done = done
        self._warm: set[str] = set()  # the kernels that have paid for their first call here
        self._depth: int = settings.pipeline_depth
        self._full_load: i64 = machine.full_load
        self._relief: float = machine.relief_per_idle_core()
        self._poll_s: float = settings.poll_s
        self._fetch_s: float = settings.fetch_s
        self._launch_s: float = settings.launch_s

    def drive_core(self) -> Iterator[float]:
        """Serve requests, take a task, wait for its inputs, run it."""
        while True:
            self.signalled = False
            task = self.fetching
            if task is not None and task.missing == 0 and self._can_start(task):
                self._accept_inputs(task)
                self._announce_start(task)
                self._dispatcher.busy_cores += 1
                idle = max(self._full_load - self._dispatcher.busy_cores, 0)
                self._run(task, self.calendar.now, 1.0 - self._relief * float(idle))
                self.running = task
                yield task.end
                self.running = None
                self._dispatcher.busy_cores -= 1
                for due in self._finish(task):
                    yield due
                continue
            if self.blocks_for(self._poll_s):
                yield self.until
            if self._host.has_work():
                for due in self._host.serve():
                    yield due
            if task is None and self._take():
                if self.blocks_for(self._fetch_inputs()):
                    yield self.until
            elif not self.signalled:
                yield self.sleep(NEVER)

    def drive_gpu(self) -> Iterator[float]:
        """As for a core, but kernels run without the thread, which prepares the next meanwhile."""
        launched = self.launched
        while True:
            self.signalled = False
            task = self.fetching
            if task is not None and task.missing == 0 and self._can_start(task):
                self._accept_inputs(task)
                if len(launched) == 0:
                    self._announce_start(task)
                if self.blocks_for(self._launch_s):
                    self.launching = task
                    yield self.until
                    self.launching = None
                free_at = launched[-1].end if len(launched) > 0 else 0.0
                self._run(task, max(self.calendar.now, free_at), 1.0)
                launched.append(task)
                if task.aborted:
                    task.start = task.end = self.calendar.now
            if len(launched) > 0 and launched[0].end <= self.calendar.now:
                for due in self._finish(launched.pop(0)):
                    yield due
                if len(launched) > 0:
                    self._announce_start(launched[0])
            if self.blocks_for(self._poll_s):
                yield self.until
            if self._host.has_work():
                for due in self._host.serve():
                    yield due
            if self.blocks_for(self._poll_s):
                yield self.until
            if self._own.has_work():
                for due in self._own.serve():
                    yield due
            is_free = self.fetching is None and len(launched) < self._depth
            if not self.in_service:
                self._wind_down()
                is_free = False
            if is_free and self._take():
                if self.blocks_for(self._fetch_inputs()):
                    yield self.until
            elif not self.signalled:
                alarm = launched[0].end if len(launched) > 0 else NEVER
                if alarm == NEVER and self._own.memory.starved:
                    self._coherence.break_gridlock(self._own.memory)
                    if self.signalled:
                        continue
                yield self.sleep(max(alarm, self.calendar.now))

    def request_inputs(self, task: Task, via_host: bool) -> None:
        task.missing = 0
        for slot in task.form.slots:
            self._coherence.fetch(task, task.copies[slot.position], slot.mode, via_host)

    def held(self) -> list[Task]:
        """The tasks that it has taken and not finished."""
        others = (self.running, self.launching, self.fetching)
        return self.launched + [task for task in others if task is not None]

    def set_slowness(self, slowness: float) -> None:
        """Change the factor on its kernels' times, for what is left of those begun too."""
        now = self.calendar.now
        stretch = slowness / self.slowness
        self.slowness = slowness
        running = self.running
        for task in self.launched if running is None else [running]:
            if task.start > now:
                task.start = now + (task.start - now) * stretch
            if task.end > now:
                task.end = now + (task.end - now) * stretch
        if running is not None:
            self.calendar.move(self, running.end)
        self.wake()

    def _can_start(self, task: Task) -> bool:
        """Whether a task that waits for no request has its inputs, as it does but for crashes."""
        if not task.disturbed:
            return True
        self.signalled = True
        if task.aborted or task.job.failed:
            self.fetching = None
            self.note_started(task)
            self._give_up(task)
        else:
            task.disturbed = False
            self.request_inputs(task, False)
        return False

    def _give_up(self, task: Task) -> None:
        """Let go of a task that did not run to its end here, or whose job has failed."""
        self._hold_operands(task, -1)
        if task.job.retired:
            for copy in task.copies:
                self._coherence.free(copy.tile)
        self.note_finished(task)
        self._dispatcher.policy.finished(task.id, self.index)
        self._dispatcher.place_again(task)
        self._dispatcher.call_waiting()

    def _wind_down(self) -> None:
        """Out of service, a GPU ends what it holds, then writes back and frees its memory."""
        self.found_work = False
        self.wants_work = False
        if not self.is_vacant and len(self.held()) == 0 and self._own.vacate():
            self.is_vacant = True
            self.signalled = False
            self.calendar.interrupted = True

    def _take(self) -> bool:
        self.fetching = self._dispatcher.pop(self)
        return self.fetching is not None

    def _fetch_inputs(self) -> float:
        """Request the inputs of the task just taken, and return the seconds that this costs."""
        task = self.fetching
        assert task is not None
        task.bind(self.memory)
        if task.form.has_scratch:
            task.copies = tuple(self._own_copy(task, slot) for slot in task.form.slots)
        self._hold_operands(task, 1)
        self.request_inputs(task, False)
        return self._fetch_s * float(len(task.copies))

    def _own_copy(self, task: Task, slot: Slot) -> Copy:
        if slot.is_scratch:
            return task.job.scratch(task.tile(slot).index, self.index).copies[self.memory]
        return task.copies[slot.position]

    def _hold_operands(self, task: Task, change: i64) -> None:
        for slot in task.form.slots:
            copy = task.copies[slot.position]
            if slot.writes:
                copy.tile.writers += change
            copy.pin(change)

    def _accept_inputs(self, task: Task) -> None:
        self.fetching = None
        task.fetched = self.calendar.now
        if task.prefetched:
            for copy in task.copies:
                if copy.wanted > 0:
                    copy.wanted -= 1
                    copy.note_loosened()

    def _announce_start(self, task: Task) -> None:
        self.note_started(task)
        self._dispatcher.policy.started(task.id, self.index)

    def _run(self, task: Task, start: float, scale: float) -> None:
        seconds = task.duration(self.index) * scale * self.slowness
        first_call = task.form.first_call[self.index]
        if first_call != 0.0 and task.form.kernel not in self._warm:
            self._warm.add(task.form.kernel)
            seconds = max(seconds + first_call, 0.0)
        task.start = start
        task.end = start + seconds

    def _finish(self, task: Task) -> Iterator[float]:
        """Hand on the task's locks, tell the policy, then release its successors."""
        self.busy_s += task.end - task.start
        if task.aborted or task.job.failed:
            self._give_up(task)
            return
        releaser = self._releaser
        releaser.cause = task.id
        self._hold_operands(task, -1)
        task.thread = None
        for slot in task.form.commuting:
            tile = task.copies[slot.position].tile
            heir = pass_lock(tile) if tile.lock_holder is task else None
            if heir is not None:
                if not self.calendar.skip_to(due := releaser.begin(heir)):
                    yield due
                while (due := releaser.proceed()) != NEVER:
                    yield due
        task.unbind()
        self.note_finished(task)
        self._dispatcher.policy.finished(task.id, self.index)
        job = task.job
        row = task.leave_row()
        if not self._dispatcher.policy.looks_back:
            self._dispatcher.forget(task)
        job.unfinished -= 1
        job.latest_end = max(job.latest_end, task.end)
        if job.unfinished == 0 and not job.failed:
            self._done.append(job)
            self.calendar.interrupted = True
            yield self.calendar.now
        releaser.end(task)
        while (due := releaser.proceed()) != NEVER:
            yield due
        row.cleared = self.calendar.now
        if self._dispatcher.policy.polls:
            self._dispatcher.call_waiting()
