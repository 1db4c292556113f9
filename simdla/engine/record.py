"""What happened to one job, as plain columns that outlive the engine."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, Final

from mypy_extensions import mypyc_attr

from simdla.engine.jobs import Job

_TASK_FIELDS: Final = "worker released_by submitted ready sought taken fetched start end cleared"
_TRANSFER_FIELDS: Final = "tile path task urgency queued start end"
_BUFFER_FIELDS: Final = "tile memory start end"


class Table:
    """Makes each column from the rows when it is first asked for. Most runs need none."""

    def __init__(self, rows: Sequence[object], fields: str, cut_field: str, end: float) -> None:
        """`cut_field` names a time that may lie beyond the job's `end`, and is cut off there."""
        self._rows = rows
        self._fields = fields
        self._cut_field = cut_field
        self._end = end
        self._columns: dict[str, list[Any]] = {}

    def column(self, field: str) -> list[Any]:
        if field not in self._columns:
            values = list(map(attrgetter(field), self._rows))
            if field == self._cut_field:
                values = [min(value, self._end) for value in values]
            self._columns[field] = values
        return self._columns[field]

    def __reduce__(self) -> tuple[object, ...]:
        return _restore, ({field: self.column(field) for field in self._fields.split()},)


def _restore(columns: dict[str, list[Any]]) -> Table:
    table = Table([], " ".join(columns), "", 0.0)
    table._columns = columns
    return table


@mypyc_attr(serializable=True)
class Record:
    """Times are on the engine's clock. Transfers that had not ended with the job are left out.

    The columns are the fields of `TaskRow`, `TransferRow` and, for GPUs, `Buffer`.
    """

    def __init__(self, job: Job) -> None:
        self.began = job.start
        self.ended = job.end
        transfers = [transfer for transfer in job.transfers if transfer.end <= job.end]
        buffers = [buffer for buffer in job.buffers if buffer.start <= job.end]
        self._tasks = Table(job.rows, _TASK_FIELDS, "cleared", job.end)
        self._transfers = Table(transfers, _TRANSFER_FIELDS, "", job.end)
        self._buffers = Table(buffers, _BUFFER_FIELDS, "end", job.end)

    @property
    def worker(self) -> list[int]:
        return self._tasks.column("worker")

    @property
    def released_by(self) -> list[int]:
        return self._tasks.column("released_by")

    @property
    def submitted(self) -> list[float]:
        return self._tasks.column("submitted")

    @property
    def ready(self) -> list[float]:
        return self._tasks.column("ready")

    @property
    def sought(self) -> list[float]:
        return self._tasks.column("sought")

    @property
    def taken(self) -> list[float]:
        return self._tasks.column("taken")

    @property
    def fetched(self) -> list[float]:
        return self._tasks.column("fetched")

    @property
    def start(self) -> list[float]:
        return self._tasks.column("start")

    @property
    def end(self) -> list[float]:
        return self._tasks.column("end")

    @property
    def cleared(self) -> list[float]:
        return self._tasks.column("cleared")

    @property
    def transfer_tile(self) -> list[int]:
        return self._transfers.column("tile")

    @property
    def transfer_path(self) -> list[int]:
        return self._transfers.column("path")

    @property
    def transfer_task(self) -> list[int]:
        return self._transfers.column("task")

    @property
    def transfer_urgency(self) -> list[int]:
        return self._transfers.column("urgency")

    @property
    def transfer_queued(self) -> list[float]:
        return self._transfers.column("queued")

    @property
    def transfer_start(self) -> list[float]:
        return self._transfers.column("start")

    @property
    def transfer_end(self) -> list[float]:
        return self._transfers.column("end")

    @property
    def buffer_tile(self) -> list[int]:
        return self._buffers.column("tile")

    @property
    def buffer_memory(self) -> list[int]:
        return self._buffers.column("memory")

    @property
    def buffer_start(self) -> list[float]:
        return self._buffers.column("start")

    @property
    def buffer_end(self) -> list[float]:
        return self._buffers.column("end")
