"""What is kept of each task, transfer and buffer. Compiled, these are small plain structs.

They refer to nothing, so the engine can be freed without them, and the collector ignores them.
Tasks are numbered as in their graph, and -1 stands for none.
"""

from __future__ import annotations

from mypy_extensions import i64, mypyc_attr

from simdla.engine.calendar import NEVER


@mypyc_attr(acyclic=True)
class TaskRow:
    """A task that has ended."""

    def __init__(self) -> None:
        self.worker: i64 = -1
        self.released_by: i64 = -1  # the task whose end made it ready, unless its submission did
        self.submitted = NEVER
        self.ready = NEVER
        self.sought = NEVER  # since when its worker had been awake, when it took it
        self.taken = NEVER
        self.fetched = NEVER
        self.start = NEVER
        self.end = NEVER
        self.cleared = NEVER  # when its worker had released all its successors


@mypyc_attr(acyclic=True)
class TransferRow:
    """One copy of a tile between two memories."""

    def __init__(self, tile: i64, path: i64) -> None:
        self.tile = tile
        self.path = path
        self.task: i64 = -1  # the task that it was requested for
        self.urgency: i64 = 0  # the class of its request when it was queued
        self.queued = NEVER
        self.start = NEVER
        self.end = NEVER


@mypyc_attr(acyclic=True)
class Buffer:
    """One allocation."""

    def __init__(self, tile: i64, memory: i64, start: float) -> None:
        self.tile = tile
        self.memory = memory
        self.start = start
        self.end = NEVER
