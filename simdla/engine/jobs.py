"""A graph during one run: its tasks, and the rows that they leave behind."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Final

from mypy_extensions import i64

from simdla.engine.calendar import NEVER, Thread
from simdla.engine.memory import Copy, Memory, Operand, Tile
from simdla.engine.queues import Entry
from simdla.engine.rows import Buffer, TaskRow, TransferRow
from simdla.graph import Graph
from simdla.graph.flow import COMMUTES, FLUSH, READS, SCRATCH, WRITES, Flow, allow_interrupt
from simdla.platform.machine import HOST

if TYPE_CHECKING:
    from simdla.engine.requests import Request

# Where a task may run, as bits.
ON_CPU: Final = 1
ON_GPU: Final = 2

# Where a ready task is queued, if not with a worker.
IN_POOL: Final = -1
NOT_QUEUED: Final = -2
PARKED: Final = -3  # every worker that can run it is out of service


class Team:
    """Consecutive workers that share a memory and are expected to take equally long."""

    def __init__(self, first: i64, memory: i64, expected: float) -> None:
        self.first = first
        self.stop: i64 = first + 1
        self.memory = memory
        self.expected = expected

    def would_take(self, worker: i64, memory: i64, expected: float) -> bool:
        return worker == self.stop and memory == self.memory and expected == self.expected


class Slot:
    """The place of one operand in a form."""

    def __init__(self, position: i64, mode: i64) -> None:
        self.position = position
        self.mode = mode
        self.reads = (mode & READS) != 0
        self.writes = (mode & WRITES) != 0
        self.commutes = (mode & COMMUTES) != 0
        self.is_scratch = mode == SCRATCH


class Form:
    """What the tasks of one call and one set of access modes have in common on a machine."""

    def __init__(self, kernel: str, modes: list[int]) -> None:
        self.kernel = kernel
        self.slots = [Slot(position, mode) for position, mode in enumerate(modes)]
        self.inputs = [slot for slot in self.slots if slot.reads]
        self.commuting = [slot for slot in self.slots if slot.commutes]
        self.has_scratch = SCRATCH in modes
        self.devices: i64 = 0
        self.workers: list[int] = []  # those in service that can run it
        self._memories: list[int] = []  # per worker
        self.teams: list[Team] = []  # the same, in runs of alike workers
        # Per worker. Schedulers see only `expected`, which is NEVER where it cannot run.
        self.expected: list[float] = []
        self.seconds: list[float] = []
        self.spread: list[float] = []  # the deviation of the logarithm of `seconds`
        self.first_call: list[float] = []  # what the kernel's first call there takes on top

    def add_worker(
        self, memory: i64, expected: float, seconds: float, spread: float, first_call: float
    ) -> None:
        if expected != NEVER:
            self.devices |= ON_CPU if memory == HOST else ON_GPU
            self._enlist(len(self.expected), memory, expected)
        self._memories.append(memory)
        self.expected.append(expected)
        self.seconds.append(seconds)
        self.spread.append(spread)
        self.first_call.append(first_call)

    def restrict(self, memories: list[Memory]) -> None:
        """List only the workers whose memory is in service."""
        self.workers = []
        self.teams = []
        for worker, memory in enumerate(self._memories):
            if self.expected[worker] != NEVER and memories[memory].in_service:
                self._enlist(worker, memory, self.expected[worker])

    def mean(self) -> float:
        """Its expected time over all the workers that can run it, in service or not."""
        times = [seconds for seconds in self.expected if seconds != NEVER]
        return sum(times, 0.0) / len(times)

    def _enlist(self, worker: i64, memory: i64, expected: float) -> None:
        self.workers.append(worker)
        last = self.teams[-1] if len(self.teams) > 0 else None
        if last is not None and last.would_take(worker, memory, expected):
            last.stop += 1
        else:
            self.teams.append(Team(worker, memory, expected))


JOIN_FORM: Final = Form("", [])
FLUSH_FORM: Final = Form("", [READS])
NO_COPIES: Final[tuple[Copy, ...]] = ()


class Task(Entry):
    """One step of a job. Flushes and joins are steps too, with no id."""

    def __init__(self, job: Job, step: i64, form: Form, identity: i64, first_operand: i64) -> None:
        super().__init__(job.flow.priority[step] if identity >= 0 and job.uses_priorities else 0)
        self.job = job
        self.step = step
        self.id = identity
        self.form = form
        self.waits: i64 = 1  # for its predecessors and its submission
        # Most steps have one successor, and need no list.
        self._successor: Task | None = None
        self._other_successors: list[Task] | None = None
        self._notified: i64 = 0  # how many of those others know that it has ended
        self.ended_before: Task | None = None  # the next in its `Releaser`'s stack
        self._first_operand = first_operand  # in the job's `operands`
        self.copies = NO_COPIES  # its operands in the memory where it is queued or runs
        self.memory: i64 = -1  # that memory
        self.request: Request | None = None  # the newest of its unfinished requests
        self.counted = True  # false for a join that proved needless, which costs nothing
        self.prefetched = False
        self.ranked = False  # it has been entered in a `Ranking`
        self.disturbed = False  # a crash has voided requests that it was waiting for
        self.aborted = False  # the GPU that had taken it has crashed
        self.next_lock: i64 = 0  # it holds, or waits for, its locks on the tiles before this
        self.queue: i64 = NOT_QUEUED
        self.arrival: i64 = 0  # its rank among the tasks that became ready
        self.expected_wait = 0.0  # for its inputs, as reckoned when it was placed
        self.thread: Thread | None = None  # the driver that has taken it
        self.missing: i64 = 0  # operands that the driver still waits for
        self.worker: i64 = -1
        # The rest is for its `TaskRow`.
        self.submitted = NEVER
        self.ready = NEVER
        self.released_by: i64 = -1
        self.sought = NEVER
        self.taken = NEVER
        self.fetched = NEVER
        self.start = NEVER
        self.end = NEVER

    def precede(self, successor: Task) -> None:
        successor.waits += 1
        if self._successor is None:
            self._successor = successor
        elif self._other_successors is None:
            self._other_successors = [successor]
        else:
            self._other_successors.append(successor)

    def pop_successor(self) -> Task | None:
        """Return each successor once, in order of submission, and then None."""
        first = self._successor
        if first is not None:
            self._successor = None
            return first
        others = self._other_successors
        if others is None or self._notified == len(others):
            self._other_successors = None
            return None
        self._notified += 1
        return others[self._notified - 1]

    def tile(self, slot: Slot) -> Tile:
        return self.job.operands[self._first_operand + slot.position]

    def copies_in(self, memory: i64) -> tuple[Copy, ...]:
        if memory == self.memory:
            return self.copies
        return tuple(self.tile(slot).copies[memory] for slot in self.form.slots)

    def bind(self, memory: i64) -> None:
        self.copies = self.copies_in(memory)
        self.memory = memory

    def unbind(self) -> None:
        self.copies = NO_COPIES
        self.memory = -1

    def operands_now(self) -> list[Operand]:
        """Its operands, whether or not it is ready."""
        copies = self.copies_in(max(int(self.memory), HOST))
        return [Operand(copies[slot.position].tile, slot.mode) for slot in self.form.slots]

    def leave_row(self) -> TaskRow:
        """Record in its job that it has ended."""
        first_id = self.job.first_id
        row = self.job.rows[self.id - first_id] = TaskRow()
        row.worker = self.worker
        if self.released_by >= 0:
            row.released_by = self.released_by - first_id
        row.submitted = self.submitted
        row.ready = self.ready
        row.sought = self.sought
        row.taken = self.taken
        row.fetched = self.fetched
        row.start = self.start
        row.end = self.end
        return row

    def duration(self, worker: i64) -> float:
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
        graph: Graph,
        forms: list[Form],
        memories: list[Memory],
        first_id: i64,
        homes: bool,
        uses_priorities: bool,
        now: float,
    ) -> None:
        flow: Flow = graph._flow
        self.graph = graph
        self.flow = flow
        self.forms = forms
        self.uses_priorities = uses_priorities
        self.first_id = first_id  # ids are unique over the jobs that have not retired
        self.luck: list[float] = []  # per task, a standard normal draw; empty without noise
        self.start = now
        self.end = NEVER  # of its last task
        self.latest_end = now  # of those that have finished
        self.unfinished: i64 = len(flow.step_of_task)  # tasks
        self.in_flight: i64 = 0  # submitted and unfinished steps
        self.submitter: Thread | None = None  # set while it waits for the window
        self.resume_at: i64 = 0  # the `in_flight` at which it goes on
        self.is_submitted = False  # wholly
        self.failure = ""  # why it cannot end
        self.failed = False
        self.retired = False  # it has nothing left to do, so its tiles are freed as they fall idle
        self.transfers: list[TransferRow] = []
        self.rows = [TaskRow()] * self.unfinished  # each is replaced when its task ends
        self.buffers: list[Buffer] = []
        self.tiles: list[Tile] = []
        self.operands: list[Tile] = []  # as in the flow
        # `gone` takes the place of a step once it is submitted, and of a task once it is forgotten.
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
        self._add_steps()
        self.gone = Task(self, -1, JOIN_FORM, -1, 0)

    def scratch(self, index: int, worker: i64) -> Tile:
        """A worker's private instance of a scratch tile."""
        tile = self._scratch.get((index, worker))
        if tile is None:
            tile = self._scratch[index, worker] = self._new_tile(index, False)
        return tile

    def all_tiles(self) -> list[Tile]:
        return self.tiles + list(self._scratch.values())

    def _add_steps(self) -> None:
        flow = self.flow
        steps = self.steps
        self.operands = [self.tiles[index] for index in flow.operands]
        operand: i64 = 0
        edge: i64 = 0
        for form in flow.form:
            index: i64 = len(steps)
            allow_interrupt(index)
            if form < 0:
                step = Task(self, index, FLUSH_FORM if form == FLUSH else JOIN_FORM, -1, operand)
            else:
                step = Task(self, index, self.forms[form], self.first_id + len(self.tasks), operand)
                self.tasks.append(step)
            steps.append(step)
            operand += len(step.form.slots)
            last_edge = edge + flow.waits[index]
            while edge < last_edge:
                steps[flow.predecessors[edge]].precede(step)
                edge += 1

    def _new_tile(self, index: int, has_home: bool) -> Tile:
        tile = Tile(self, index, self.flow.tile_bytes[index], has_home)
        tile.copies = tuple(Copy(tile, memory) for memory in self._memories)
        return tile
