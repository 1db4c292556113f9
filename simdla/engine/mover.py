"""What a worker's thread does for requests on each pass: allocate, evict, start, acknowledge."""

from __future__ import annotations

from collections.abc import Iterator

from mypy_extensions import i64

from simdla.engine.calendar import NEVER, Thread
from simdla.engine.coherence import Coherence
from simdla.engine.memory import Copy
from simdla.engine.network import Network, Transfer
from simdla.engine.requests import FETCH, IDLE, PREFETCH, Channel, Request
from simdla.platform.machine import HOST
from simdla.platform.settings import RuntimeSettings


class Lock:
    """A lock that is handed over in order of arrival."""

    def __init__(self) -> None:
        self._free_at = 0.0

    def hold(self, now: float, seconds: float) -> float:
        """Queue to hold it for so long, and return when that is over."""
        self._free_at = max(self._free_at, now) + seconds
        return self._free_at


class Mover:
    """Serves one memory's requests for one thread. Generators yield the times it blocks until."""

    def __init__(
        self,
        thread: Thread,
        memory: int,
        coherence: Coherence,
        network: Network,
        gpu_lock: Lock,
        settings: RuntimeSettings,
    ) -> None:
        self.thread = thread
        self.calendar = thread.calendar
        self.coherence = coherence
        self.network = network
        self.memory = coherence.memories[memory]
        # A GPU's driver moves everything into its memory, and from there to the host.
        if memory == HOST:
            self.directions = [[coherence.channel(HOST, HOST)]]
        else:
            inbound = [channel for channel in coherence.channels[memory] if channel is not None]
            self.directions = [inbound, [coherence.channel(memory, HOST)]]
        self.channels = [channel for direction in self.directions for channel in direction]
        self._gpu_lock = gpu_lock
        self._limits: list[int] = [
            settings.max_fetches,
            settings.max_prefetches,
            settings.max_idle_transfers,
        ]
        self._poll_s: float = settings.poll_s
        self._start_s: float = settings.transfer_start_s
        self._alloc_s: float = settings.gpu_alloc_s
        self._free_s: float = settings.gpu_free_s
        self._pin_s_per_byte: float = settings.pin_s_per_byte
        self._min_clean: float = settings.min_clean_share
        self._target_clean: float = settings.target_clean_share

    def has_work(self) -> bool:
        """Whether `serve` could do anything. Most passes stop here."""
        if self.memory.unserved > 0:
            for channel in self.channels:
                if channel.has_arrival() or (channel.queued > 0 and self._can_start(channel)):
                    return True
        return self._is_short_of_clean(self._min_clean)

    def serve(self) -> Iterator[float]:
        """One pass. If it gets anything done, the thread is signalled to make another."""
        self.memory.starved = False
        for channels in self.directions:
            self._acknowledge(channels)
            if self._is_short_of_clean(self._min_clean):
                self._clean()
            out_of_memory = False
            for urgency in range(IDLE + 1):
                if urgency == IDLE and _any_running(channels):
                    break
                for channel in channels:
                    if (
                        out_of_memory
                        or channel.queued == 0
                        or not self._startable(channel, urgency)
                    ):
                        continue
                    refused: list[Request] = []
                    for request in self._take(channel, urgency):
                        if len(refused) > 0 and urgency != FETCH:
                            refused.append(request)
                        elif self._claim(request):
                            target = request.target
                            if target.buffer is None:
                                yield from self._allocate(target, request.urgency)
                            if target.buffer is None:
                                refused.append(request)
                            elif request.source is None:
                                self._complete(request)
                            else:
                                if self.thread.blocks_for(self._start_s):
                                    yield self.thread.until
                                self._send(request)
                    out_of_memory = len(refused) > 0
                    self._put_back(refused)

    def vacate(self) -> bool:
        """Write back and drop what can be; return whether the memory is now empty."""
        memory = self.memory
        copy = memory.oldest
        while copy is not None:
            newer = copy.newer
            if copy.is_owner:
                if copy.tile.writers == 0 and not _is_leaving(copy):
                    self.coherence.write_back(copy.tile, FETCH)
            elif copy.pins == 0:
                copy.wanted = 0
                memory.drop(copy, self.calendar.now)
                memory.give_back(copy.size)
            copy = newer
        # Other GPUs may still be copying from here, and wake a starved driver when they are done.
        memory.starved = memory.oldest is not None
        return memory.oldest is None and memory.unserved == 0

    def _can_start(self, channel: Channel) -> bool:
        for urgency, queue in enumerate(channel.queues):
            if queue.size > 0 and len(channel.running) < self._limits[urgency]:
                return True
        return False

    def _startable(self, channel: Channel, urgency: i64) -> int:
        room = max(self._limits[urgency] - len(channel.running), 0)
        return min(int(channel.queues[urgency].size), room)

    def _take(self, channel: Channel, urgency: i64) -> list[Request]:
        """The requests for this pass. One that turns out to need no transfer still uses a turn."""
        batch: list[Request] = []
        for _ in range(self._startable(channel, urgency)):
            request = channel.queues[urgency].head()
            assert request is not None
            channel.dequeue(request)
            batch.append(request)
        return batch

    def _put_back(self, refused: list[Request]) -> None:
        while len(refused) > 0:
            request = refused.pop()
            request.pin_target(request.urgency == FETCH)
            request.channel.requeue(request)
            if request.urgency == FETCH:
                self.memory.starved = True

    def _claim(self, request: Request) -> bool:
        """Return whether this request is the one to load its target; if not, deal with it."""
        target = request.target
        loader = target.loader
        if request.cancelled:
            self._complete(request)
            return False
        if loader is not None and loader is not request:
            request.rides = True
            loader.promote(request.urgency)
            loader.dependents.append(request)
            self.thread.signalled = True
            return False
        target.loader = request
        target.note_progress()
        if target.is_valid:
            self._complete(request)
            return False
        request.pin_target(True)
        return True

    def _send(self, request: Request) -> None:
        lane = request.channel.lane
        assert lane is not None
        tile = request.target.tile
        transfer = Transfer(lane, tile.index, tile.size, self.thread)
        transfer.row.urgency = request.urgency
        if request.task is not None:
            transfer.row.task = request.task.id - tile.job.first_id
        request.channel.start(request, transfer)
        tile.job.transfers.append(transfer.row)
        self.network.send(transfer)
        self.thread.signalled = True

    def _acknowledge(self, channels: list[Channel]) -> None:
        for channel in channels:
            while channel.has_arrival():
                self._complete(channel.take_arrival())

    def _complete(self, request: Request) -> None:
        self.coherence.complete(request)
        self.thread.signalled = True

    def _is_short_of_clean(self, share: float) -> bool:
        return self.memory.clean_count + 1.0 <= self.memory.count * share + 1e-9

    def _clean(self) -> None:
        """Write the oldest dirty copies back early, so that evicting them will not block."""
        memory = self.memory
        copy = memory.first_dirty
        skipped = False
        while copy is not None and self._is_short_of_clean(self._target_clean):
            if not copy.clean:
                if copy.tile.writers > 0:
                    skipped = True
                else:
                    memory.mark(copy, True)
                    if copy.tile.valid != 0:
                        self.coherence.write_back(copy.tile, IDLE)
            copy = copy.newer
            if not skipped:
                memory.first_dirty = copy

    def _allocate(self, copy: Copy, urgency: i64) -> Iterator[float]:
        """Give the copy a buffer, if there is room or this urgency may make some."""
        memory = copy.memory
        size = copy.tile.size
        if memory.reclaiming:
            return
        if not memory.has_room(size) and urgency != IDLE:
            old = memory.reusable(size, urgency == PREFETCH)
            if old is not None:
                memory.drop(old, self.calendar.now)
                memory.add(copy, self.calendar.now)
                return
            memory.reclaiming = True
            yield from self._evict(2 * size, urgency == PREFETCH)
            memory.reclaiming = False
        if memory.has_room(size):
            now = self.calendar.now
            asked = memory.carve(size)
            if asked == 0:
                ready = memory.chunk_ready
            elif memory.is_host:
                ready = now + asked * self._pin_s_per_byte
            else:
                ready = self._gpu_lock.hold(now, self._alloc_s)
            if asked > size:
                memory.chunk_ready = ready
            if ready > now:
                yield ready
            memory.add(copy, self.calendar.now)

    def _evict(self, wanted: int, for_prefetch: bool) -> Iterator[float]:
        memory = self.memory
        while wanted > 0 and (copy := memory.victim(for_prefetch)) is not None:
            if copy.is_owner:
                request = self.coherence.write_back(copy.tile, FETCH)
                while request in copy.tile.requests:
                    yield from self._serve_while_blocked()
                if copy.buffer is None or copy.is_owner or not copy.is_evictable(False):
                    continue
            memory.drop(copy, self.calendar.now)
            wanted -= copy.tile.size
            if memory.give_back(copy.tile.size):
                yield self._gpu_lock.hold(self.calendar.now, self._free_s)
                # Freeing synchronises the devices.
                for transfer in list(self.network.unfinished):
                    while transfer.end == NEVER:
                        yield self.network.due
        self.thread.signalled = self.thread.signalled or wanted <= 0

    def _serve_while_blocked(self) -> Iterator[float]:
        self.thread.signalled = False
        yield self.calendar.now + 2 * self._poll_s
        yield from self.serve()
        if not self.thread.signalled:
            yield self.thread.sleep(NEVER)


def _is_leaving(copy: Copy) -> bool:
    """Whether it is being written back, and not merely when the bus is idle."""
    for request in copy.tile.requests:
        if request.source is copy and request.target.memory.is_host and request.urgency == FETCH:
            return True
    return False


def _any_running(channels: list[Channel]) -> bool:
    return any(len(channel.running) > 0 for channel in channels)
