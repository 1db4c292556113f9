"""Tiles, their copies, and the memories that hold those in order of last use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from simdla.engine.calendar import NEVER
from simdla.engine.queues import Queue
from simdla.graph.flow import COMMUTES, READS, SCRATCH, WRITES
from simdla.platform.machine import HOST, Machine

if TYPE_CHECKING:
    from simdla.engine.jobs import Job, Task
    from simdla.engine.requests import Request

CHUNK_UNIT: Final = 16 * 1024


class Tile:
    """A tile during one run."""

    def __init__(self, job: Job, index: int, size: int, has_home: bool) -> None:
        self.job = job
        self.index = index
        self.size = size
        self.has_home = has_home
        self.copies: list[Copy] = []  # one per memory
        self.valid = 0  # the bits of the memories whose copy is valid
        self.awaited = 0  # the bits of those towards which there is a request
        self.requests: list[Request] = []  # the unfinished ones
        self.writers = 0  # tasks that write it and that a worker has taken
        self.lock_holder: Task | None = None  # the one commuting task that may be ready
        self.lock_waiters: Queue[Task] | None = None
        self._operands: list[Operand] = []

    def operand(self, mode: int) -> Operand:
        for operand in self._operands:
            if operand.mode == mode:
                return operand
        self._operands.append(Operand(self, mode))
        return self._operands[-1]


class Operand:
    """A tile with an access mode. The tasks that use it so share one."""

    def __init__(self, tile: Tile, mode: int) -> None:
        self.tile = tile
        self.mode = mode
        self.reads = (mode & READS) != 0
        self.writes = (mode & WRITES) != 0
        self.commutes = (mode & COMMUTES) != 0
        self.is_scratch = mode == SCRATCH


class Buffer:
    """The record of one allocation."""

    def __init__(self, tile: int, memory: int, start: float) -> None:
        self.tile = tile
        self.memory = memory
        self.start = start
        self.end = NEVER


class Copy:
    """A tile in one memory."""

    def __init__(self, tile: Tile, memory: Memory) -> None:
        self.tile = tile
        self.memory = memory
        self.bit = memory.bit
        self.buffer: Buffer | None = None  # an invalid copy keeps its buffer until evicted
        self.pins = 0  # tasks and requests that forbid evicting it
        self.wanted = 0  # waiting tasks that it was prefetched for
        self.inbound = 0  # unfinished requests towards it
        self.loader: Request | None = None  # the one of those that is being served
        self.clean = False  # known to need no write-back, or to have one requested
        self.older: Copy | None = None
        self.newer: Copy | None = None

    def is_valid(self) -> bool:
        return (self.tile.valid & self.bit) != 0

    def is_owner(self) -> bool:
        """Whether it is the only valid copy."""
        return self.tile.valid == self.bit

    def validate(self) -> None:
        self.tile.valid |= self.bit

    def make_owner(self) -> None:
        self.tile.valid = self.bit
        if self.clean and self.tile.has_home:
            self.memory.mark(self, False)

    def is_evictable(self, for_prefetch: bool) -> bool:
        if self.pins > 0 or (for_prefetch and self.wanted > 0):
            return False
        # A write-back begun now could end after the writer has started, and pass for valid.
        return self.tile.writers == 0 or not self.is_owner()


class Memory:
    """The buffers of one memory. A GPU's form a list, from the next to be evicted onwards."""

    def __init__(self, index: int, machine: Machine) -> None:
        capacity = machine.memories[index].capacity
        self.index = index
        self.bit = 1 << index
        self.is_host = index == HOST
        self.capacity: int = -1 if capacity is None else capacity
        self.used = 0
        self.count = 0
        self.clean_count = 0
        self.oldest: Copy | None = None
        self.newest: Copy | None = None
        self.first_dirty: Copy | None = None  # those before it were clean when last looked at
        self.reclaiming = False  # its driver is evicting, and allocates nothing else meanwhile
        self.starved = False  # a fetch found no room
        self.chunk_ready = 0.0  # when the allocation of the latest chunk is over
        self._small_buffer: int = machine.runtime.small_buffer_bytes
        self._chunk: int = machine.runtime.chunk_bytes
        self._left_in_chunks = 0

    def has_room(self, size: int) -> bool:
        return self.capacity < 0 or self.used + size <= self.capacity

    def carve(self, size: int) -> int:
        """Return how many bytes to ask the system for: none while a chunk has room."""
        if size > self._small_buffer:
            return size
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

    def add(self, copy: Copy, now: float) -> None:
        """Give a copy a buffer."""
        tile = copy.tile
        buffer = Buffer(tile.index, self.index, now)
        copy.buffer = buffer
        self.used += tile.size
        if not self.is_host:
            tile.job.buffers.append(buffer)
            copy.clean = tile.has_home and tile.copies[HOST].is_valid()
            self._insert(copy, None)

    def drop(self, copy: Copy, now: float) -> None:
        """Take a GPU copy's buffer away."""
        buffer = copy.buffer
        assert buffer is not None
        buffer.end = now
        copy.buffer = None
        copy.tile.valid &= ~self.bit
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

    def mark(self, copy: Copy, clean: bool) -> None:
        if clean != copy.clean:
            copy.clean = clean
            self.clean_count += 1 if clean else -1

    def reusable(self, size: int, for_prefetch: bool) -> Copy | None:
        """The oldest copy of this size that can be dropped without a write-back."""
        copy = self.oldest
        while copy is not None:
            if copy.is_evictable(for_prefetch) and copy.tile.size == size and not copy.is_owner():
                return copy
            copy = copy.newer
        return None

    def victim(self, for_prefetch: bool) -> Copy | None:
        """The oldest copy that may be evicted at all."""
        copy = self.oldest
        while copy is not None and not copy.is_evictable(for_prefetch):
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
        else:
            before.older = copy
        self.count += 1
        if copy.clean:
            self.clean_count += 1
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
        copy.older = None
        copy.newer = None
        self.count -= 1
        if copy.clean:
            self.clean_count -= 1


def _in_units(size: int) -> int:
    return (size + CHUNK_UNIT - 1) // CHUNK_UNIT * CHUNK_UNIT
