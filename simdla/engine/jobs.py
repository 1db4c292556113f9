"""A graph during one run: its tasks, which also stay as the record of what happened."""

from __future__ import annotations

import math
from typing import Final

from simdla.engine.calendar import NEVER, Thread
from simdla.engine.memory import Buffer, Copy, Memory, Tile
from simdla.engine.network import Transfer
from simdla.engine.queues import Entry
from simdla.graph.flow import COMMUTES, Flow
from simdla.platform.machine import HOST

# Where a task may run, as bits.
ON_CPU: Final = 1
ON_GPU: Final = 2

# Where a ready task is queued, if not with a worker.
IN_POOL: Final = -1
NOT_QUEUED: Final = -2


class Form:
    """What the tasks of one call and one set of access modes have in common on a machine."""

    def __init__(self, kernel: str, modes: list[int]) -> None:
        self.kernel = kernel
        self.modes = modes
        self.commutes = any(mode & COMMUTES for mode in modes)
        self.devices = 0
        self.workers: list[int] = []  # those that can run it
        # Per worker. Schedulers see only `expected`, which is NEVER where it cannot run.
        self.expected: list[float] = []
        self.seconds: list[float] = []
        self.spread: list[float] = []  # the deviation of the logarithm of `seconds`
        self.first_call: list[float] = []  # what the kernel's first call there takes on top

    def add_worker(
        self, device: int, expected: float, seconds: float, spread: float, first_call: float
    ) -> None:
        if expected != NEVER:
            self.devices |= device
            self.workers.append(len(self.expected))
        self.expected.append(expected)
        self.seconds.append(seconds)
        self.spread.append(spread)
        self.first_call.append(first_call)


NO_FORM: Final = Form("", [])


class Task(Entry):
    """One step of a job. Flushes and joins are steps too, with no id and no form."""

    def __init__(self, job: Job, step: int, form: Form, identity: int) -> None:
        flow = job.flow
        super().__init__(flow.priority[step])
        self.job = job
        self.step = step
        self.id = identity
        self.form = form
        self.tiles = flow.tiles[step]
        self.waits = flow.waits[step] + 1  # its submission counts as one more predecessor
        self.counted = True  # false for a join that proved needless, which costs nothing
        self.notified = 0  # how many of its successors know that it has ended
        self.locks = 0  # how many of its operands it has passed in taking locks
        self.queue = NOT_QUEUED
        self.arrival = 0  # its rank among the tasks that became ready
        self.prefetched = False
        self.expected_wait = 0.0  # for its inputs, as reckoned when it was placed
        self.thread: Thread | None = None  # the driver that has taken it
        self.missing = 0  # operands that the driver still waits for
        self.worker = -1
        self.submitted = NEVER
        self.ready = NEVER
        self.taken = NEVER
        self.fetched = NEVER
        self.start = NEVER
        self.end = NEVER

    def tile(self, operand: int) -> Tile:
        return self.job.tiles[self.tiles[operand]]

    def duration(self, worker: int) -> float:
        """What it really takes there: the mean, or a log-normal draw that keeps the mean."""
        seconds = self.form.seconds[worker]
        if len(self.job.luck) == 0:
            return seconds
        spread = self.form.spread[worker]
        luck = self.job.luck[self.id - self.job.first_id]
        return seconds * math.exp(spread * (luck - spread / 2))


class Job:
    """One graph submitted to the engine."""

    def __init__(
        self,
        flow: Flow,
        forms: list[Form],
        memories: list[Memory],
        first_id: int,
        homes: bool,
        now: float,
    ) -> None:
        self.flow = flow
        self.forms = forms
        self.first_id = first_id  # ids are unique over the jobs of an engine
        self.luck: list[float] = []  # per task, a standard normal draw; empty without noise
        self.start = now
        self.end = NEVER  # of its last task
        self.unfinished = len(flow.step_of_task)  # tasks
        self.in_flight = 0  # submitted and unfinished steps
        self.submitter: Thread | None = None  # set while it waits for the window
        self.resume_at = 0  # the `in_flight` at which it goes on
        self.transfers: list[Transfer] = []
        self.buffers: list[Buffer] = []
        self.tiles: list[Tile] = []
        self.steps: list[Task] = []
        self.tasks: list[Task] = []
        self._memories = memories
        self._scratch: dict[tuple[int, int], Tile] = {}
        for index in range(len(flow.tile_bytes)):
            tile = self._new_tile(index, homes and flow.tile_has_home[index])
            self.tiles.append(tile)
            if flow.tile_has_content[index] or tile.has_home:
                memories[HOST].add(tile.copies[HOST], now)
            if flow.tile_has_content[index]:
                tile.copies[HOST].validate()
        for step in range(len(flow.form)):
            form = flow.form[step]
            if form < 0:
                self.steps.append(Task(self, step, NO_FORM, -1))
            else:
                task = Task(self, step, forms[form], first_id + len(self.tasks))
                self.steps.append(task)
                self.tasks.append(task)

    def scratch(self, index: int, worker: int) -> Tile:
        """A worker's private instance of a scratch tile."""
        tile = self._scratch.get((index, worker))
        if tile is None:
            tile = self._scratch[index, worker] = self._new_tile(index, False)
        return tile

    def all_tiles(self) -> list[Tile]:
        return self.tiles + list(self._scratch.values())

    def _new_tile(self, index: int, has_home: bool) -> Tile:
        tile = Tile(self, index, self.flow.tile_bytes[index], has_home)
        tile.copies = [Copy(tile, memory) for memory in self._memories]
        return tile
