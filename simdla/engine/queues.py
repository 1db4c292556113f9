"""A priority queue that is first in, first out among equals, with removal from the middle."""

from __future__ import annotations

from typing import Generic, TypeVar, cast

from mypy_extensions import i64, mypyc_attr


class Entry:
    """Something that stands in at most one `Queue`. The links are its own, so it leaves in O(1)."""

    def __init__(self, priority: i64) -> None:
        self.priority = priority
        self.level: Level | None = None
        self.ahead: Entry | None = None
        self.behind: Entry | None = None


@mypyc_attr(free_list_len=1)
class Level:
    """The entries of one priority, oldest first."""

    def __init__(self, priority: i64) -> None:
        self.priority = priority
        self.first: Entry | None = None
        self.last: Entry | None = None
        self.work = 0.0  # for a worker's queue: the expected seconds of these tasks


E = TypeVar("E", bound=Entry)


class Queue(Generic[E]):
    """Entries by falling priority, or in plain order of arrival unless `by_priority`."""

    def __init__(self, by_priority: bool) -> None:
        self.by_priority = by_priority
        self.levels: list[Level] = []  # by rising priority, and none is empty
        self.top: Level | None = None  # the last of those
        self.size: i64 = 0

    def head(self) -> E | None:
        top = self.top
        return None if top is None else cast("E", top.first)

    def append(self, entry: E) -> Level:
        level = self._admit(entry)
        last = level.last
        entry.ahead = last
        if last is None:
            level.first = entry
        else:
            last.behind = entry
        level.last = entry
        return level

    def prepend(self, entry: E) -> None:
        """Put an entry before those of its priority."""
        level = self._admit(entry)
        first = level.first
        entry.behind = first
        if first is None:
            level.last = entry
        else:
            first.ahead = entry
        level.first = entry

    def remove(self, entry: E) -> Level:
        level = entry.level
        assert level is not None
        ahead = entry.ahead
        behind = entry.behind
        if ahead is None:
            level.first = behind
        else:
            ahead.behind = behind
        if behind is None:
            level.last = ahead
        else:
            behind.ahead = ahead
        entry.level = None
        entry.ahead = None
        entry.behind = None
        self.size -= 1
        if level.first is None:
            if level is self.top:
                self.levels.pop()
                self.top = self.levels[-1] if self.size > 0 else None
            else:
                self.levels.pop(self._position(level.priority))
        return level

    def entries(self) -> list[E]:
        """All entries, head first."""
        found: list[E] = []
        for level in reversed(self.levels):
            entry = level.first
            while entry is not None:
                found.append(cast("E", entry))
                entry = entry.behind
        return found

    def _admit(self, entry: E) -> Level:
        priority: i64 = entry.priority if self.by_priority else 0
        level = self.top
        if level is None or level.priority < priority:
            level = self.top = Level(priority)
            self.levels.append(level)
        elif level.priority > priority:
            position = self._position(priority)
            level = self.levels[position]
            if level.priority != priority:
                level = Level(priority)
                self.levels.insert(position, level)
        entry.level = level
        self.size += 1
        return level

    def _position(self, priority: i64) -> i64:
        """The index of the first level whose priority is at least this."""
        low: i64 = 0
        high: i64 = len(self.levels)
        while low < high:
            middle = (low + high) >> 1
            if self.levels[middle].priority < priority:
                low = middle + 1
            else:
                high = middle
        return low
