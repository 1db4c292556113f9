"""How much a queued task has left to move, and which task of a long queue has the least."""

from __future__ import annotations

from typing import cast

from mypy_extensions import i64

from simdla.engine.jobs import Task
from simdla.engine.memory import Memory
from simdla.engine.queues import Queue


def unreadiness(task: Task, memory: i64) -> tuple[int, int, int]:
    """Bytes to read that are not valid there; those not on their way; bytes with no buffer."""
    absent = unsent = unplaced = 0
    copies = task.copies_in(memory)
    for slot in task.form.slots:
        if not slot.is_scratch:
            copy = copies[slot.position]
            if copy.buffer is None:
                unplaced += copy.size
            if slot.reads and not copy.is_valid:
                absent += copy.size
                if copy.loader is None:
                    unsent += copy.size
    return absent, unsent, unplaced


class Candidate:
    """A task in a `Ranking`, with its `unreadiness` when that was last measured."""

    def __init__(self, ranking: Ranking, task: Task, priority: i64) -> None:
        self.ranking = ranking
        self.task = task
        self.priority = priority
        self.arrival = task.arrival
        self.slot: i64 = 0  # its index in the heap
        self.absent = -1
        self.unsent = -1
        self.unplaced = -1

    def is_queued(self) -> bool:
        return self.task.level is not None and self.task.arrival == self.arrival

    def measure(self, memory: i64) -> bool:
        """Bring it up to date, and return whether that changed anything."""
        absent, unsent, unplaced = unreadiness(self.task, memory)
        changed = absent != self.absent or unsent != self.unsent or unplaced != self.unplaced
        self.absent, self.unsent, self.unplaced = absent, unsent, unplaced
        return changed

    def beats(self, other: Candidate) -> bool:
        if self.priority != other.priority:
            return self.priority > other.priority
        if self.absent != other.absent:
            return self.absent < other.absent
        if self.unsent != other.unsent:
            return self.unsent < other.unsent
        if self.unplaced != other.unplaced:
            return self.unplaced < other.unplaced
        return self.arrival < other.arrival


class Ranking:
    """A binary heap of the tasks in one worker's queue, with the readiest urgent one on top.

    Copies report their progress, so no task is readier than the heap believes. One that has
    become less ready, or has been taken, is found out when it comes to the top.
    """

    def __init__(self, queue: Queue[Task], memory: Memory) -> None:
        self._queue = queue
        self._memory = memory
        self._heap: list[Candidate] = []

    def readiest(self) -> Task:
        """The answer of `View.readiest`. The queue must not be empty."""
        self._follow_progress()
        if len(self._heap) > 4 * self._queue.size + 64:
            self._drop_taken()
        self._enter_newcomers()
        heap = self._heap
        while True:
            top = heap[0]
            if not top.is_queued():
                last = heap.pop()
                last.slot = 0
                self._settle(last)
            elif top.measure(self._memory.index):
                self._settle(top)
            else:
                return top.task

    def _drop_taken(self) -> None:
        """Those that never reach the top would keep the jobs of a long stream alive."""
        queued = [candidate for candidate in self._heap if candidate.is_queued()]
        self._heap.clear()
        for candidate in queued:
            self._enter(candidate)

    def _enter(self, candidate: Candidate) -> None:
        candidate.slot = len(self._heap)
        self._heap.append(candidate)
        self._settle(candidate)

    def _follow_progress(self) -> None:
        memory = self._memory
        for copy in memory.progressed:
            copy.progressed = False
            if copy.candidates is not None:
                queued = [each for each in copy.candidates if each.is_queued()]
                copy.candidates = queued if len(queued) > 0 else None
                for candidate in queued:
                    if candidate.measure(memory.index):
                        # Cores share a memory, so it may be in another's ranking.
                        candidate.ranking._settle(candidate)
        memory.progressed.clear()

    def _enter_newcomers(self) -> None:
        level = self._queue.top
        assert level is not None
        memory = self._memory.index
        task = cast("Task | None", level.last)
        while task is not None and not task.ranked:
            task.ranked = True
            candidate = Candidate(self, task, level.priority)
            candidate.measure(memory)
            self._enter(candidate)
            for copy in task.copies:
                if copy.candidates is None:
                    copy.candidates = [candidate]
                else:
                    copy.candidates.append(candidate)
            task = cast("Task | None", task.ahead)

    def _settle(self, candidate: Candidate) -> None:
        """Move a candidate up or down from its slot, to where it belongs."""
        heap = self._heap
        while candidate.slot > 0:
            parent = heap[(candidate.slot - 1) >> 1]
            if not candidate.beats(parent):
                break
            self._swap(candidate, parent)
        while (left := 2 * candidate.slot + 1) < len(heap):
            child = heap[left]
            if left + 1 < len(heap) and heap[left + 1].beats(child):
                child = heap[left + 1]
            if not child.beats(candidate):
                break
            self._swap(candidate, child)
        heap[candidate.slot] = candidate

    def _swap(self, moving: Candidate, other: Candidate) -> None:
        moving.slot, other.slot = other.slot, moving.slot
        self._heap[other.slot] = other
