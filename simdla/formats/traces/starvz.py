"""StarVZ's Parquet tables, turned back into the records that they were made from."""

from __future__ import annotations

import importlib
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from simdla import limits
from simdla.errors import SimdlaError
from simdla.formats.traces.rec import Record
from simdla.formats.traces.sources import Link, Sources, check_one_rank, memory_node, split_rank

#: The columns of application.parquet, and the fields of tasks.rec that say the same.
_AS_JOB = {"Value": "Name", "Start": "StartTime", "End": "EndTime", "Params": "Parameters"}
_OPERAND = ("Handles", "Modes", "Sizes")


def read_rows(path: Path, required: Sequence[str]) -> list[Record]:
    """Return a table's rows, without their missing values. It must have the `required` columns."""
    try:
        arrow, parquet = map(importlib.import_module, ("pyarrow", "pyarrow.parquet"))
    except ImportError:
        raise SimdlaError(f"reading {path} needs pyarrow: pip install 'simdla[parquet]'") from None
    try:
        with parquet.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
            limits.check("file_bytes", sum(each.total_byte_size for each in groups), str(path))
            limits.check("tasks", file.metadata.num_rows, str(path))
            table = file.read()
    except (arrow.ArrowException, OSError) as error:
        raise SimdlaError(f"{path} is not a whole Parquet file ({error}). Copy it again.") from None
    if missing := [name for name in required if name not in table.column_names]:
        raise SimdlaError(
            f"{path} lacks the columns {', '.join(missing)}. Give the files as StarVZ wrote them."
        )
    rows: list[dict[str, str]] = [{} for _ in range(table.num_rows)]
    for name in table.column_names:
        column = table[name]
        if arrow.types.is_dictionary(column.type):  # far quicker to convert once decoded
            column = column.cast(column.type.value_type)
        for row, value in zip(rows, column.to_pylist(), strict=True):
            if isinstance(value, float):
                if not math.isnan(value):
                    row[name] = str(int(value) if value.is_integer() else value)
            elif value is not None:
                row[name] = str(value)
    return [Record(f"{path}, row {at}", row) for at, row in enumerate(rows, start=1)]


def read_states(path: Path) -> list[Record]:
    """Return the rows of application.parquet: one for each kernel that ran."""
    states = read_rows(path, ("ResourceId", "Value", "Start", "End", "JobId"))
    check_one_rank(path, {state.text("Node") for state in states})
    return states


def jobs_from_states(states: list[Record]) -> list[Record]:
    """Return what application.parquet alone tells of the tasks, which is not their dependencies."""
    workers: dict[str, int] = {}
    return [
        Record(
            state.place,
            {_AS_JOB.get(key, key): value for key, value in state.fields.items()}
            | {"WorkerId": str(workers.setdefault(state.text("ResourceId"), len(workers)))},
        )
        for state in states
    ]


def add_operands(jobs: list[Record], path: Path) -> None:
    """Give each job its rows of task_handles.parquet."""
    rows = defaultdict(list)
    for row in read_rows(path, ("JobId", "Handles", "Modes")):
        rows[row.text("JobId")].append(row)
    for job in jobs:
        for key in _OPERAND:
            job.fields[key] = " ".join(row.text(key) for row in rows[job.text("JobId")]).strip()


def add_names(sources: Sources, states: list[Record]) -> None:
    """Name the workers, which application.parquet does and the list of tasks does not."""
    names = {split_rank(state.text("JobId"))[1]: state.text("ResourceId") for state in states}
    for job in sources.jobs:
        worker, name = job.integer("WorkerId"), names.get(split_rank(job.text("JobId"))[1])
        if worker is not None and name:
            sources.names[worker] = split_rank(name)[1]


def add_links(sources: Sources, path: Path, states: list[Record]) -> None:
    """Add the copies of link.parquet, moved from StarVZ's clock to that of the jobs."""
    starts = [job.number("StartTime") for job in sources.jobs if job.text("WorkerId")]
    # StarVZ counts from the start of the first task, unless its own table shows otherwise.
    shift = min((start or 0.0 for start in starts), default=0.0)
    shift -= min((state.number("Start") or 0.0 for state in states), default=0.0)
    links = []
    for row in read_rows(path, ("Origin", "Dest", "Start", "End")):
        source, target = memory_node(row.text("Origin")), memory_node(row.text("Dest"))
        start, end = row.number("Start"), row.number("End")
        if source is not None and target is not None and start is not None and end is not None:
            links.append(Link(source, target, row.integer("Size") or 0, start + shift, end + shift))
    sources.links = links
