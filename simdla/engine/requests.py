"""Requests for copies of tiles, and the channels in which they queue."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from mypy_extensions import i64

from simdla.engine.calendar import NEVER, Thread
from simdla.engine.memory import Copy, Memory
from simdla.engine.network import Lane, Transfer
from simdla.engine.queues import Entry, Queue

if TYPE_CHECKING:
    from simdla.engine.jobs import Task

# Urgencies, the most urgent first.
FETCH: Final = 0  # a worker waits for it
PREFETCH: Final = 1  # a queued task will need it
IDLE: Final = 2  # a write-back that nobody waits for
URGENCY_NAMES: Final = ("fetch", "prefetch", "idle")


class Channel:
    """The requests from one memory to another. With no lane, those that move nothing."""

    def __init__(
        self,
        source: Memory,
        server: Memory,
        lane: Lane | None,
        latency: float,
        seconds_per_byte: float,
    ) -> None:
        self.source = source
        self.server = server  # the memory whose threads serve it
        self.lane = lane
        # What schedulers expect of a transfer here.
        self.latency = latency
        self.seconds_per_byte = seconds_per_byte
        self.queues: list[Queue[Request]] = [Queue(True) for _ in URGENCY_NAMES]
        self.queued: i64 = 0
        self.running: list[Request] = []  # started and not yet seen to have ended, oldest first
        self.under_way: Transfer | None = None  # the transfer of the oldest of those
        self.threads: list[Thread] = []  # those that serve it

    def expected_seconds(self, size: int) -> float:
        return self.latency + float(size) * self.seconds_per_byte

    def enqueue(self, request: Request) -> None:
        self.queues[request.urgency].append(request)
        self.queued += 1
        self.server.unserved += 1

    def requeue(self, request: Request) -> None:
        """Take back a request that could not be served, ahead of its equals."""
        self.queues[request.urgency].prepend(request)
        self.queued += 1
        self.server.unserved += 1

    def dequeue(self, request: Request) -> None:
        self.queues[request.urgency].remove(request)
        self.queued -= 1
        self.server.unserved -= 1

    def start(self, request: Request, transfer: Transfer) -> None:
        request.transfer = transfer
        self.running.append(request)
        self.server.unserved += 1
        if self.under_way is None:
            self.under_way = transfer

    def has_arrival(self) -> bool:
        """Whether the oldest running request's transfer has ended."""
        return self.under_way is not None and self.under_way.end != NEVER

    def take_arrival(self) -> Request:
        request = self.running.pop(0)
        self.server.unserved -= 1
        self.under_way = self.running[0].transfer if len(self.running) > 0 else None
        return request


class Request(Entry):
    """The wish for `target` to have a buffer, the content of `source`, or to be the owner."""

    def __init__(
        self, channel: Channel, source: Copy | None, target: Copy, mode: i64, task: Task | None
    ) -> None:
        super().__init__(0 if task is None else task.priority)
        self.channel = channel
        self.source = source
        self.target = target
        self.mode = mode
        self.task = task
        self.sibling: Request | None = None  # the next older of its task's unfinished requests
        self.urgency: i64 = IDLE
        self.pins_target = False
        self.cancelled = False  # it is not needed, and ends when its turn comes
        self.void = False  # cancelled by a crash, so its source may hold nothing
        self.rides = False  # it ends with another request that loads the same copy
        self.prefetches: i64 = 0  # how many tasks it prefetches for
        self.blockers: i64 = 0  # the requests that must end before it is queued
        self.dependents: list[Request] = []  # those that it blocks, or that ride on it
        self.waiters: list[Task] = []  # tasks that a worker holds until it ends
        self.transfer: Transfer | None = None

    def link(self) -> None:
        """Enter it among its task's requests, which spares a search through its tile's."""
        task = self.task
        if task is None:
            self.target.taskless += 1
        else:
            self.sibling = task.request
            task.request = self

    def unlink(self) -> None:
        task = self.task
        if task is None:
            self.target.taskless -= 1
        elif task.request is self:
            task.request = self.sibling
        else:
            newer = task.request
            while newer is not None:
                if newer.sibling is self:
                    newer.sibling = self.sibling
                newer = newer.sibling
        self.sibling = None

    def can_carry(self, source: Copy | None, target: Copy) -> bool:
        is_active = not (self.cancelled or self.rides)
        return is_active and self.target is target and self.source is source

    def pin_target(self, pinned: bool) -> None:
        if pinned != self.pins_target:
            self.pins_target = pinned
            self.target.pin(1 if pinned else -1)

    def post(self) -> None:
        """Queue it, and wake whoever can serve it."""
        self.channel.enqueue(self)
        self._wake_servers()

    def promote(self, urgency: i64) -> None:
        """Make it, and what is chained to it, at least this urgent."""
        if urgency >= self.urgency:
            return
        is_queued = self.level is not None
        if is_queued:
            self.channel.dequeue(self)
        self.urgency = urgency
        if urgency == FETCH:
            self.pin_target(True)
        for dependent in self.dependents:
            if not dependent.rides:
                dependent.promote(urgency)
        if is_queued:
            self.channel.enqueue(self)
        self._wake_servers()

    def _wake_servers(self) -> None:
        task = self.task
        needs_no_time = self.source is None and self.target.buffer is not None
        if needs_no_time and task is not None and task.thread is not None:
            # Any core could serve it, but waking them all would only cost simulation time.
            task.thread.wake()
            return
        for thread in self.channel.threads:
            thread.wake()
