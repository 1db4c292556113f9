"""Tiles, their copies, and the memories that hold those in order of last use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from mypy_extensions import i64

from simdla.engine.queues import Queue
from simdla.engine.rows import Buffer
from simdla.platform.machine import HOST, Machine

if TYPE_CHECKING:
    from simdla.engine.jobs import Job, Task
    from simdla.engine.readiness import Candidate
    from simdla.engine.requests import Request

CHUNK_UNIT: Final = 16 * 1024


class Tile:
    """A tile during one run."""

    def __init__(self, job: Job, index: i64, size: int, has_home: bool) -> None:
        self.job = job
        self.index = index
        self.size = size
        self.has_home = has_home
        self.copies: tuple[Copy, ...] = ()  # one per memory
        self.valid = 0  # the bits of the memories whose copy is valid
        self.awaited = 0  # the bits of those towards which there is a request
        self.requests: list[Request] = []  # the unfinished ones
        self.writers: i64 = 0  # tasks that write it and that a worker has taken
        self.lock_holder: Task | None = None  # the one commuting task that may be ready
        self.lock_waiters: Queue[Task] | None = None

    def set_valid(self, bits: int) -> None:
        """Make the copies in these memories the valid ones."""
        self.valid = bits
        for copy in self.copies:
            was_owner = copy.is_owner
            is_valid = (bits & copy.bit) != 0
            if is_valid and not copy.is_valid:
                copy.note_progress()
            copy.is_valid = is_valid
            copy.is_owner = bits == copy.bit
            if was_owner:
                copy.note_loosened()

    def discard(self) -> None:
        """Break its reference cycles, once the run is over."""
        for copy in self.copies:
            copy.older = None
            copy.newer = None
            copy.candidates = None
        self.copies = ()


class Operand:
    """A tile with an access mode."""

    def __init__(self, tile: Tile, mode: i64) -> None:
        self.tile = tile
        self.mode = mode


class Copy:
    """A tile in one memory."""

    def __init__(self, tile: Tile, memory: Memory) -> None:
        # What every task looks at comes first, so that it shares a cache line when compiled.
        self.is_valid = False
        self.is_owner = False  # it is the only valid copy
        self.clean = False  # known to need no write-back, or to have one requested
        self.rejected = False  # a `Search` may have gone past it
        self.progressed = False  # it is in its memory's `progressed`
        self.older: Copy | None = None
        self.newer: Copy | None = None
        self.buffer: Buffer | None = None  # an invalid copy keeps its buffer until evicted
        self.pins: i64 = 0  # tasks and requests that forbid evicting it
        self.wanted: i64 = 0  # waiting tasks that it was prefetched for
        self.inbound: i64 = 0  # unfinished requests towards it
        self.stamp: i64 = 0  # never falls from `older` to `newer`
        self.memory = memory
        self.tile = tile
        self.size = tile.size
        self.loader: Request | None = None  # the inbound request that is being served
        self.taskless: i64 = 0  # the inbound requests that are for no task
        self.bit = memory.bit
        self.candidates: list[Candidate] | None = None  # the ranked tasks that use it

    def validate(self) -> None:
        if not self.is_valid:
            self.tile.set_valid(self.tile.valid | self.bit)

    def make_owner(self) -> None:
        if not self.is_owner:
            self.tile.set_valid(self.bit)
        if self.clean and self.tile.has_home:
            self.memory.mark(self, False)

    def pin(self, change: i64) -> None:
        self.pins += change
        if self.pins == 0:
            self.note_loosened()

    def note_loosened(self) -> None:
        """To be called after any change that might allow its eviction."""
        if self.rejected:
            self.memory.reconsider(self)

    def note_progress(self) -> None:
        """To be called when it gets a buffer, a loader or its content."""
        if self.candidates is not None and not self.progressed:
            self.progressed = True
            self.memory.progressed.append(self)

    def is_evictable(self, for_prefetch: bool) -> bool:
        if self.pins > 0 or (for_prefetch and self.wanted > 0):
            return False
        # A write-back begun now could end after the writer has started, and pass for valid.
        return self.tile.writers == 0 or not self.is_owner


class Search:
    """A search for the oldest copy to evict. It goes on from where it last stopped."""

    def __init__(self, for_prefetch: bool, takes_owners: bool) -> None:
        self.for_prefetch = for_prefetch
        self.takes_owners = takes_owners
        self.last_rejected: Copy | None = None  # it accepts neither this one nor any older

    def accepts(self, copy: Copy) -> bool:
        return (self.takes_owners or not copy.is_owner) and copy.is_evictable(self.for_prefetch)


class Memory:
    """The buffers of one memory. A GPU's form a list, from the next to be evicted onwards."""

    def __init__(self, index: i64, machine: Machine) -> None:
        capacity = machine.memories[index].capacity
        self.index = index
        self.bit: int = 1 << int(index)
        self.is_host = index == HOST
        self.capacity: int = -1 if capacity is None else capacity
        self.used = 0
        # Floats, since they are only ever compared as shares.
        self.count = 0.0
        self.clean_count = 0.0
        self.oldest: Copy | None = None
        self.newest: Copy | None = None
        self.first_dirty: Copy | None = None  # those before it were clean when last looked at
        self.reclaiming = False  # its driver is evicting, and allocates nothing else meanwhile
        self.in_service = True
        self.starved = False  # a fetch found no room
        self.chunk_ready = 0.0  # when the allocation of the latest chunk is over
        self.unserved: i64 = 0  # the queued and running requests that its threads serve
        self.progressed: list[Copy] = []  # copies whose candidates have to be ranked again
        self._stamps: i64 = 0
        self._searches = [Search(a, b) for a in (False, True) for b in (False, True)]
        self._small_buffer: int = machine.runtime.small_buffer_bytes
        self._chunk: int = machine.runtime.chunk_bytes
        self._left_in_chunks = 0
        self._spares: dict[int, int] = {}  # by size, the buffers that finished jobs have left

    def has_room(self, size: int) -> bool:
        return self.capacity < 0 or self.used + size <= self.capacity

    def carve(self, size: int) -> int:
        """Return how many bytes to ask the system for: none while a chunk has room."""
        if size > self._small_buffer:
            spares = self._spares.get(size, 0)
            if spares == 0:
                return size
            self._spares[size] = spares - 1
            return 0
        units = _in_units(size)
        if units <= self._left_in_chunks:
            self._left_in_chunks -= units
            return 0
        self._left_in_chunks = max(self._chunk - units, 0)
        return self._chunk

    def give_back(self, size: int) -> bool:
        """Undo `carve`, and return whether the system must be asked to free the buffer."""
        if size > self._small_buffer:
            return True
        self._left_in_chunks += _in_units(size)
        return False

    def recycle(self, size: int) -> None:
        """Keep a buffer for a later job, which then pays nothing for it."""
        if self.give_back(size):
            self._spares[size] = self._spares.get(size, 0) + 1

    def add(self, copy: Copy, now: float) -> None:
        """Give a copy a buffer."""
        tile = copy.tile
        buffer = Buffer(tile.index, self.index, now)
        copy.buffer = buffer
        copy.note_progress()
        self.used += tile.size
        if not self.is_host:
            tile.job.buffers.append(buffer)
            copy.clean = tile.has_home and tile.copies[HOST].is_valid
            self._insert(copy, None)

    def drop(self, copy: Copy, now: float) -> None:
        """Take a GPU copy's buffer away."""
        buffer = copy.buffer
        assert buffer is not None
        buffer.end = now
        copy.buffer = None
        copy.tile.set_valid(copy.tile.valid & ~self.bit)
        self.used -= copy.tile.size
        self._unlink(copy)

    def touch(self, copy: Copy) -> None:
        """Make a copy the last to be evicted."""
        if not self.is_host:
            self._unlink(copy)
            self._insert(copy, None)

    def retire(self, copy: Copy) -> None:
        """Have a flushed copy evicted before any that is dirty."""
        self._unlink(copy)
        copy.clean = True
        self._insert(copy, self.first_dirty)
        copy.rejected = True
        self.reconsider(copy)

    def mark(self, copy: Copy, clean: bool) -> None:
        if clean != copy.clean:
            copy.clean = clean
            self.clean_count += 1.0 if clean else -1.0

    def reusable(self, size: int, for_prefetch: bool) -> Copy | None:
        """The oldest copy of this size that can be dropped without a write-back."""
        search = self._searches[2 if for_prefetch else 0]
        copy = self._resume(search)
        while copy is not None and not (copy.size == size and search.accepts(copy)):
            copy = copy.newer
        return copy

    def victim(self, for_prefetch: bool) -> Copy | None:
        """The oldest copy that may be evicted at all."""
        return self._resume(self._searches[3 if for_prefetch else 1])

    def reconsider(self, copy: Copy) -> None:
        """Take back the searches that went past a copy which they would now accept."""
        for search in self._searches:
            last = search.last_rejected
            if last is not None and last.stamp >= copy.stamp and search.accepts(copy):
                older = copy.older
                while older is not None and older.stamp == last.stamp:
                    older = older.older
                search.last_rejected = older

    def _resume(self, search: Search) -> Copy | None:
        last = search.last_rejected
        copy = self.oldest if last is None else last.newer
        while copy is not None and not search.accepts(copy):
            copy.rejected = True
            search.last_rejected = copy
            copy = copy.newer
        return copy

    def _insert(self, copy: Copy, before: Copy | None) -> None:
        older = self.newest if before is None else before.older
        copy.older = older
        copy.newer = before
        if older is None:
            self.oldest = copy
        else:
            older.newer = copy
        if before is None:
            self.newest = copy
            self._stamps += 1
            copy.stamp = self._stamps
        else:
            copy.stamp = before.stamp
            before.older = copy
        self.count += 1.0
        if copy.clean:
            self.clean_count += 1.0
        elif self.first_dirty is None:
            self.first_dirty = copy

    def _unlink(self, copy: Copy) -> None:
        older = copy.older
        newer = copy.newer
        if older is None:
            self.oldest = newer
        else:
            older.newer = newer
        if newer is None:
            self.newest = older
        else:
            newer.older = older
        if self.first_dirty is copy:
            self.first_dirty = newer
        if copy.rejected:
            copy.rejected = False
            for search in self._searches:
                if search.last_rejected is copy:
                    search.last_rejected = older
        self.count -= 1.0
        if copy.clean:
            self.clean_count -= 1.0


def _in_units(size: int) -> int:
    return (size + CHUNK_UNIT - 1) // CHUNK_UNIT * CHUNK_UNIT
