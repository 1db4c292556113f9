"""The clock, and the actors that wait on it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final

NEVER: Final = float("inf")


class Alarm:
    """An actor's place in the calendar."""

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.due = NEVER
        self.ticket = 0  # among those due at once, the one that was set first rings first
        self.slot = -1  # its index in the calendar's heap


class Actor:
    """Something that acts at a time of its choosing. It is in the calendar at most once."""

    def __init__(self, calendar: Calendar) -> None:
        self.calendar = calendar
        self.alarm = Alarm(self)

    def resume(self) -> float:
        """Act now, and return the time to act next."""
        raise NotImplementedError


class Thread(Actor):
    """One of the runtime's threads: a generator that yields the times until which it blocks."""

    def __init__(self, calendar: Calendar) -> None:
        super().__init__(calendar)
        self.body: Iterator[float] = iter(())
        self.asleep = True  # blocked in a way that `wake` cuts short
        self.awake_since = 0.0
        self.signalled = False  # woken since it last began looking for work

    def resume(self) -> float:
        if self.asleep:
            self._get_up()
        for due in self.body:
            return due
        return NEVER

    def wake(self) -> None:
        """Have it look for work again: now if it sleeps, else before it next would."""
        self.signalled = True
        if self.asleep:
            self._get_up()
            self.calendar.hasten(self, self.calendar.now)

    def sleep(self, until: float) -> float:
        """Return what the body yields to sleep until it is woken, or until that time."""
        self.asleep = True
        return until

    def _get_up(self) -> None:
        self.asleep = False
        self.awake_since = self.calendar.now


class Calendar:
    """A binary heap of alarms, ordered by (due, ticket)."""

    def __init__(self) -> None:
        self.now = 0.0
        self.next_due = NEVER
        self.interrupted = False  # set by an actor to end the current `run`
        self._heap: list[Alarm] = []
        self._tickets = 0

    def run(self, until: float, budget: int) -> None:
        """Resume the actors due up to `until`, but no more than `budget` times."""
        self.interrupted = False
        while len(self._heap) > 0 and self.next_due <= until and budget > 0:
            self.now = self.next_due
            actor = self._take_first().actor
            while True:
                due = actor.resume()
                budget -= 1
                if self.interrupted:
                    budget = 0
                # Most waits are a microsecond in which nobody else acts: those skip the heap.
                if due >= self.next_due or due > until or budget <= 0:
                    break
                self.now = due
            self.hasten(actor, due)

    def hasten(self, actor: Actor, due: float) -> None:
        """Have the actor resume at `due`, unless it already does by then."""
        alarm = actor.alarm
        if due >= alarm.due:
            return
        alarm.due = due
        self._tickets += 1
        alarm.ticket = self._tickets
        heap = self._heap
        slot = alarm.slot
        if slot < 0:
            slot = len(heap)
            heap.append(alarm)
        while slot > 0:
            parent = heap[(slot - 1) >> 1]
            if parent.due <= due:
                break
            heap[slot] = parent
            above = parent.slot
            parent.slot = slot
            slot = above
        heap[slot] = alarm
        alarm.slot = slot
        if due < self.next_due:
            self.next_due = due

    def _take_first(self) -> Alarm:
        heap = self._heap
        first = heap[0]
        last = heap.pop()
        size = len(heap)
        first.slot = -1
        first.due = NEVER
        if size == 0:
            self.next_due = NEVER
            return first
        slot = 0
        while 2 * slot + 1 < size:
            child = heap[2 * slot + 1]
            if 2 * slot + 2 < size and _earlier(heap[2 * slot + 2], child):
                child = heap[2 * slot + 2]
            if _earlier(last, child):
                break
            heap[slot] = child
            below = child.slot
            child.slot = slot
            slot = below
        heap[slot] = last
        last.slot = slot
        self.next_due = heap[0].due
        return first


def _earlier(a: Alarm, b: Alarm) -> bool:
    return a.due < b.due or (a.due == b.due and a.ticket < b.ticket)
