"""What happened to one job, as plain columns that outlive the engine."""

from __future__ import annotations

from operator import attrgetter
from typing import Any, Final

from mypy_extensions import i64, mypyc_attr

from simdla.engine.jobs import Job, Task

_ROW_FIELDS: Final = (
    "worker",
    "submitted",
    "ready",
    "released_by",
    "sought",
    "taken",
    "fetched",
    "start",
    "end",
    "cleared",
)


@mypyc_attr(acyclic=True)
class Row:
    """What happened to one task. Compiled, it is a plain struct that the collector ignores."""

    def __init__(self, job: Job, task: Task) -> None:
        self.worker = task.worker
        self.submitted = task.submitted
        self.ready = task.ready
        self.released_by = _own(job, task.released_by)
        self.sought = task.sought
        self.taken = task.taken
        self.fetched = task.fetched
        self.start = task.start
        self.end = task.end
        self.cleared = min(task.cleared, job.end)


class TaskColumns:
    """Makes each column from the rows when it is first asked for. Most runs need none."""

    def __init__(self, rows: list[Row], columns: dict[str, list[Any]]) -> None:
        self._rows = rows
        self._columns = columns

    def get(self, name: str) -> list[Any]:
        if name not in self._columns:
            self._columns[name] = list(map(attrgetter(name), self._rows))
        return self._columns[name]

    def __reduce__(self) -> tuple[object, ...]:
        return TaskColumns, ([], {name: self.get(name) for name in _ROW_FIELDS})


@mypyc_attr(serializable=True)
class Record:
    """Times are on the engine's clock. Transfers that had not ended with the job are left out."""

    def __init__(self, job: Job) -> None:
        self.began = job.start
        self.ended = job.end
        self._tasks = TaskColumns([Row(job, task) for task in job.tasks], {})
        # Per transfer.
        transfers = [transfer for transfer in job.transfers if transfer.end <= job.end]
        self.transfer_tile = [transfer.tile for transfer in transfers]
        self.transfer_path = [transfer.lane.index for transfer in transfers]
        self.transfer_task = [_own(job, transfer.task) for transfer in transfers]
        self.transfer_urgency = [transfer.urgency for transfer in transfers]
        self.transfer_queued = [transfer.queued for transfer in transfers]
        self.transfer_start = [transfer.start for transfer in transfers]
        self.transfer_end = [transfer.end for transfer in transfers]
        # Per GPU buffer.
        buffers = [buffer for buffer in job.buffers if buffer.start <= job.end]
        self.buffer_tile = [buffer.tile for buffer in buffers]
        self.buffer_memory = [buffer.memory for buffer in buffers]
        self.buffer_start = [buffer.start for buffer in buffers]
        self.buffer_end = [min(buffer.end, job.end) for buffer in buffers]

    # Per task, as `Task` describes them.

    @property
    def worker(self) -> list[int]:
        return self._tasks.get("worker")

    @property
    def submitted(self) -> list[float]:
        return self._tasks.get("submitted")

    @property
    def ready(self) -> list[float]:
        return self._tasks.get("ready")

    @property
    def released_by(self) -> list[int]:
        return self._tasks.get("released_by")

    @property
    def sought(self) -> list[float]:
        return self._tasks.get("sought")

    @property
    def taken(self) -> list[float]:
        return self._tasks.get("taken")

    @property
    def fetched(self) -> list[float]:
        return self._tasks.get("fetched")

    @property
    def start(self) -> list[float]:
        return self._tasks.get("start")

    @property
    def end(self) -> list[float]:
        return self._tasks.get("end")

    @property
    def cleared(self) -> list[float]:
        return self._tasks.get("cleared")


def _own(job: Job, task: i64) -> i64:
    """A task's number in its graph, given its id in the engine; -1 stays -1."""
    return -1 if task < 0 else task - job.first_id
