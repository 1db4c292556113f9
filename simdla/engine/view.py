"""What a policy may ask about a run. Tasks and workers are numbers, and times are seconds."""

from __future__ import annotations

from typing import Final, cast

from mypy_extensions import i64

from simdla.engine.calendar import NEVER, Calendar
from simdla.engine.coherence import Coherence
from simdla.engine.jobs import ON_CPU, ON_GPU, Task
from simdla.engine.queues import Queue
from simdla.engine.readiness import Ranking, unreadiness
from simdla.engine.workers import Crew, Worker
from simdla.platform.machine import Machine

# Forecasts this close are equal, so that a worker which is just ending its task counts as idle.
TIE_S: Final = 2e-9
# Beyond this many tasks, ranking them once is cheaper than looking at each on every pick.
LONGEST_SCAN: Final = 12


class View:
    """Read-only queries. Arguments are trusted; those of users' policies are checked before."""

    def __init__(self, machine: Machine, calendar: Calendar, coherence: Coherence) -> None:
        self.machine = machine
        self.calendar = calendar
        self.coherence = coherence
        self.workers: list[Worker] = []
        self.crews = [Crew() for _ in machine.memories]
        self.tasks: list[Task] = []
        # Ready tasks that are placed on no worker, by the devices that can run them, so that
        # a worker never has to search past tasks that it cannot run.
        self.pools: list[Queue[Task]] = []
        self.placing = -1  # the task that a policy in Python is being asked to place
        self.releaser: i64 = -1  # the worker that makes a task ready; -1 for the application
        self.gpus_in_service: i64 = len(machine.memories) - 1
        self._rankings: dict[int, Ranking] = {}  # by worker

    def capable(self, task: i64) -> list[int]:
        return self.tasks[task].form.workers

    def can_run(self, task: i64, worker: i64) -> bool:
        return self.tasks[task].form.expected[worker] != NEVER and self.workers[worker].in_service

    def duration(self, task: i64, worker: i64) -> float:
        return self.tasks[task].form.expected[worker]

    def transfer_time(self, task: i64, worker: i64) -> float:
        memory = self.coherence.memories[self.workers[worker].memory]
        return self.coherence.expected_transfer(self.tasks[task], memory)

    def end_time(self, task: i64, worker: i64) -> float:
        """When the task should end there, if it joins the end of the queue now."""
        arrival = self.calendar.now + self.transfer_time(task, worker)
        return max(self.workers[worker].expected_free(), arrival) + self.duration(task, worker)

    def missing_bytes(self, task: i64, worker: i64) -> int:
        return unreadiness(self.tasks[task], self.workers[worker].memory)[0]

    def best_worker(self, task: i64, alpha: float, beta: float, data: bool, ahead: bool) -> int:
        """The first worker with the least `alpha` × expected end + `beta` × transfer time.

        Transfers count only if `data`. With `ahead`, the task waits only for queued tasks of at
        least its priority.
        """
        ready = self.tasks[task]
        now = self.calendar.now
        best: i64 = -1
        least = NEVER
        for team in ready.form.teams:
            # Neither a team nor its next worker is looked at once it cannot win.
            if alpha * (now + team.expected) >= least:
                continue
            first = self.workers[team.first]
            soonest = first.expected_free() if first.crew.size == 1 else first.crew.soonest_free
            if not ahead and alpha * (soonest + team.expected) >= least - TIE_S:
                continue
            memory = self.coherence.memories[team.memory]
            transfer = self.coherence.expected_transfer(ready, memory) if data else 0.0
            ideal = alpha * (now + transfer + team.expected) + beta * transfer
            index = team.first
            soonest = NEVER
            while index < team.stop and ideal < least - TIE_S:
                worker = self.workers[index]
                backlog = worker.backlog_ahead_of(ready.priority) if ahead else worker.backlog
                free = max(worker.queue_start, now) + backlog
                soonest = min(soonest, free)
                fitness = alpha * (max(free, now + transfer) + team.expected) + beta * transfer
                if fitness < least - TIE_S:
                    best = index
                    least = fitness
                index += 1
            if not ahead and index - team.first == first.crew.size:
                first.crew.soonest_free = soonest
        return best

    def queued(self, worker: i64) -> list[int]:
        return [task.id for task in self.workers[worker].queue.entries()]

    def pooled(self, worker: i64) -> list[int]:
        """The pool's tasks that this worker can run, or all if it is -1, first to last."""
        device = ON_CPU | ON_GPU if worker < 0 else self.workers[worker].device
        pools = [pool for devices, pool in enumerate(self.pools) if devices & device]
        order = [(-task.priority, task.arrival, task.id) for p in pools for task in p.entries()]
        return [each[2] for each in sorted(order)]

    def first_queued(self, worker: i64) -> int | None:
        head = self.workers[worker].queue.head()
        return None if head is None else head.id

    def first_pooled(self, worker: i64) -> int | None:
        """The first task in the shared pool that this worker can run."""
        own = self.pools[self.workers[worker].device]
        mine = own.head()
        shared = self.pools[ON_CPU | ON_GPU].head()
        if mine is None:
            return None if shared is None else shared.id
        if shared is None:
            return mine.id
        if own.by_priority and mine.priority != shared.priority:
            return mine.id if mine.priority > shared.priority else shared.id
        return mine.id if mine.arrival < shared.arrival else shared.id

    def last_queued(self, victim: i64, thief: i64) -> int | None:
        """Among the most urgent tasks in the victim's queue that the thief can run, the newest."""
        device = self.workers[thief].device
        levels = self.workers[victim].queue.levels
        for position in range(len(levels) - 1, -1, -1):
            entry = levels[position].last
            while entry is not None:
                task = cast("Task", entry)
                if task.form.devices & device:
                    return task.id
                entry = entry.ahead
        return None

    def readiest(self, worker: i64) -> int | None:
        """Among the most urgent queued tasks, the one with the least left to move.

        Ties go to the least that is not on its way, then the least without a buffer, then the
        earliest.
        """
        memory = self.workers[worker].memory
        best = self.workers[worker].queue.head()
        if best is None:
            return None
        if best.behind is None:
            return best.id
        least_absent = least_unsent = least_unplaced = -1
        task: Task | None = best
        looked: i64 = 0
        while task is not None:
            looked += 1
            if looked > LONGEST_SCAN or (task.ranked and looked > 1):
                return self._ranking(worker).readiest().id
            absent, unsent, unplaced = unreadiness(task, memory)
            if absent == 0 and unplaced == 0:
                return task.id
            if absent != least_absent:
                better = absent < least_absent or least_absent < 0
            elif unsent != least_unsent:
                better = unsent < least_unsent
            else:
                better = unplaced < least_unplaced
            if better:
                best = task
                least_absent, least_unsent, least_unplaced = absent, unsent, unplaced
            task = cast("Task | None", task.behind)
        return best.id

    def _ranking(self, worker: i64) -> Ranking:
        ranking = self._rankings.get(worker)
        if ranking is None:
            owner = self.workers[worker]
            ranking = Ranking(owner.queue, self.coherence.memories[owner.memory])
            self._rankings[worker] = ranking
        return ranking
