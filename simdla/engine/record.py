"""What happened to one job, as plain columns that outlive the engine."""

from __future__ import annotations

from mypy_extensions import mypyc_attr

from simdla.engine.jobs import Job


@mypyc_attr(serializable=True)
class Record:
    """Times are on the engine's clock. Transfers that had not ended with the job are left out."""

    def __init__(self, job: Job) -> None:
        self.began = job.start
        self.ended = job.end
        # Per task.
        tasks = job.tasks
        self.worker = [task.worker for task in tasks]
        self.submitted = [task.submitted for task in tasks]
        self.ready = [task.ready for task in tasks]
        self.released_by = [_own(job, task.released_by) for task in tasks]
        self.sought = [task.sought for task in tasks]
        self.taken = [task.taken for task in tasks]
        self.fetched = [task.fetched for task in tasks]
        self.start = [task.start for task in tasks]
        self.end = [task.end for task in tasks]
        self.cleared = [min(task.cleared, job.end) for task in tasks]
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


def _own(job: Job, task: int) -> int:
    """A task's number in its graph, given its id in the engine; -1 stays -1."""
    return -1 if task < 0 else task - job.first_id
