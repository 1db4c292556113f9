"""Measuring this machine's kernels, into a new platform or one that exists."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from simdla.errors import (
    SimdlaError,
    SimdlaWarning,
    check_progress,
    flag,
    real_number,
    whole_number,
)
from simdla.formats.files import PathLike
from simdla.formats.platform_toml import load_platform
from simdla.formats.platform_update import table_of, update_platform
from simdla.kernels.model import checked_precision
from simdla.measure import host as hosts
from simdla.measure import preparation
from simdla.measure.cases import Case, cases
from simdla.measure.counters.comparison import FlopCheck, doubts
from simdla.measure.crew import Crew
from simdla.measure.estimates import TOLERANCE, Estimate
from simdla.measure.provenance import Conditions, blank_timing, conditions_of, timing_of
from simdla.measure.sampling import Subject, sample
from simdla.platform.model import Platform
from simdla.platform.parts import ONE_CLASS
from simdla.timing.merge import merged
from simdla.timing.table import Timing

if TYPE_CHECKING:
    from simdla.measure.gpu import Device


class Measurement(NamedTuple):
    """One row as this run measured it, before any pooling."""

    timing: Timing
    estimate: Estimate
    flops: float


@dataclass(frozen=True)
class Outcome:
    """All that one run of the calibration found."""

    platform: Platform
    measurements: tuple[Measurement, ...]
    #: The CPU workers that were loaded, and the GPUs that were measured.
    cpus: int
    gpus: tuple[Device, ...]
    #: The kernels asked for that have no routine on a GPU.
    left_out: tuple[str, ...]
    #: The CSV that was written, if any.
    table: Path | None
    seconds: float
    #: One call of each CPU kernel as the hardware counted it, if that was asked for.
    checks: tuple[FlopCheck, ...] = ()


class _Kernel(Subject, Protocol):
    first_call: dict[str, float]


class _Job(NamedTuple):
    case: Case
    device: str
    conditions: Conditions
    subject: _Kernel


def calibrate(
    nb: int | Iterable[int],
    *,
    precision: str | Iterable[str] = "d",
    kernels: str | Iterable[str] | None = None,
    ib: int = 48,
    cpus: int | None = None,
    gpu: bool = False,
    counters: bool = False,
    seconds: float = 60,
    platform: Platform | PathLike | None = None,
    path: PathLike | None = None,
    replace: bool = False,
    force: bool = False,
    progress: Callable[[int, int], object] | None = None,
) -> Platform:
    """Time this machine's kernels at the tile sizes `nb`, and return it as a platform.

    By default these are all the kernels that the algorithms call, on one worker for each usable
    core, and with `gpu` on each GPU too. It takes at most about `seconds`, unless one call of
    each kernel takes longer, and warns of the timings that were not stable by then.

    The timings are added to `platform`, or else to the one in `path` if that file exists. A row
    that is already there is pooled with the new one, unless `replace`. `path` is saved after
    every kernel. `progress(done, total)` is called as often, with the budget's milliseconds.
    With `counters`, each CPU kernel's flops are then counted, with a warning where they are not
    the declared ones.

    Raises `SimdlaError` for a kernel whose result is wrong, for a platform that was not measured
    on this kind of machine (unless `force`), and for rows measured under another load (unless
    `replace`).
    """
    return measure(**locals()).platform


def measure(
    nb: int | Iterable[int],
    *,
    precision: str | Iterable[str] = "d",
    kernels: str | Iterable[str] | None = None,
    ib: int = 48,
    cpus: int | None = None,
    gpu: bool = False,
    counters: bool = False,
    seconds: float = 60,
    platform: Platform | PathLike | None = None,
    path: PathLike | None = None,
    replace: bool = False,
    force: bool = False,
    progress: Callable[[int, int], object] | None = None,
) -> Outcome:
    """Do what `calibrate` does, and return the details too."""
    began = time.perf_counter()
    seconds = real_number("seconds", seconds, positive=True)
    gpu, replace, force = flag("gpu", gpu), flag("replace", replace), flag("force", force)
    counters = flag("counters", counters)
    check_progress(progress)
    wanted = cases(
        [whole_number("nb", size, 1) for size in preparation.several("nb", nb)],
        [checked_precision(letter) for letter in preparation.several("precision", precision)],
        whole_number("ib", ib, 1),
        None
        if kernels is None
        else [str(name).lower() for name in preparation.several("kernels", kernels)],
    )
    target = None if path is None else preparation.checked_target(path)
    stored = load_platform(target) if target and os.path.exists(target) else None  # noqa: PTH110
    table = table_of(target) if target else None
    base = preparation.base_platform(platform, stored, target)
    host = hosts.describe()
    if base is not None and not force:
        preparation.check_machine(base, host)
    workers = (
        preparation.usual_load(base, host)
        if cpus is None
        else whole_number("cpus", cpus, int(not gpu))
    )
    seats = host.seats(workers)
    base = base or preparation.new_platform(host, workers, target)
    with contextlib.ExitStack() as stack:
        devices: list[Device] = []
        left_out: tuple[str, ...] = ()
        if gpu:
            from simdla.measure import gpu as gpus

            devices = gpus.survey()
            base = gpus.equipped(base, devices)
            left_out = gpus.left_out(wanted, devices)
        crew = stack.enter_context(Crew(seats))
        jobs = _jobs(wanted, host, crew, devices)
        kept = _poolable(base, jobs, replace=replace, force=force)
        found: dict[object, Measurement] = {}
        result, total = base, math.ceil(1000 * min(seconds, sys.maxsize))
        for index, estimates in sample([j.subject for j in jobs], seconds - _since(began)):
            for unit, estimate in estimates.items():
                row = _row(jobs[index], unit, estimate, base)
                found[row._key] = Measurement(row, estimate, jobs[index].case.call.flops)
            rows = merged(kept, (each.timing for each in found.values()))
            rows = tuple(row for row in rows if row._key in found)
            result = base.replace(calibration=merged(base.calibration, rows, replace=True))
            if target and table:
                update_platform(stored, result, target, table)
                stored = result
            if progress:
                progress(min(math.ceil(1000 * _since(began)), total - 1), total)
        checks = _count(jobs) if counters else ()
    if progress:
        progress(total, total)
    measurements = tuple(found.values())
    _warn(measurements, result, crew, doubts(checks) if counters else [])
    return Outcome(
        result, measurements, workers, tuple(devices), left_out, table, _since(began), checks
    )


def _count(jobs: list[_Job]) -> tuple[FlopCheck, ...]:
    from simdla.measure.cpu import CpuKernel

    return tuple(
        FlopCheck(str(case.call), case.call.precision, case.nb, subject.count())
        for case, _, _, subject in jobs
        if isinstance(subject, CpuKernel) and case.call.flops
    )


def _since(began: float) -> float:
    return time.perf_counter() - began


def _jobs(wanted: list[Case], host: hosts.Host, crew: Crew, devices: list[Device]) -> list[_Job]:
    from simdla.measure import cpu
    from simdla.measure.specimens import Specimens

    workers = len(crew.seats)
    size = cpu.arena_bytes(wanted, host, max(workers, 1))
    arenas = cpu.make_arenas(crew, size)
    specimens = {key: Specimens(*key) for key in {(c.nb, c.call.precision) for c in wanted}}
    jobs = []
    for case in wanted:
        own = specimens[case.nb, case.call.precision]
        if workers:
            subject = cpu.CpuKernel(case, own, crew, arenas)
            jobs.append(_Job(case, "cpu", Conditions(host.identity, workers), subject))
        for device in devices:
            if kernel := device.kernel(case, own):
                jobs.append(_Job(case, "gpu", Conditions(device.title, 1), kernel))
    if not jobs:
        raise SimdlaError("none of those kernels has a GPU routine. Leave cpus out to time them.")
    return jobs


def _poolable(base: Platform, jobs: list[_Job], *, replace: bool, force: bool) -> list[Timing]:
    """Return the rows that new ones may be pooled with. The others give way to new ones."""
    if replace:
        return []
    planned: dict[object, set[Conditions]] = {}
    for job in jobs:
        row = blank_timing(job.case.call, job.device)
        planned.setdefault((*row._key[:4], row.shape), set()).add(job.conditions)
    kept = []
    for row in base.calibration:
        now = planned.get((*row._key[:4], row.shape))
        if now and conditions_of(row) in now:
            kept.append(row)
        elif now and not force:
            raise SimdlaError(
                f"{base.name} has {row} from other conditions ({row.source or 'no source'}) "
                f"than these ({min(now).device}; {min(now).workers} at once), so the two cannot "
                "be pooled. Replace it (--replace), or calibrate into a new file."
            )
    return kept


def _row(job: _Job, unit: str, estimate: Estimate, platform: Platform) -> Timing:
    if job.device == "cpu" and unit != ONE_CLASS and unit not in [c.name for c in platform.cores]:
        raise SimdlaError(
            f"this machine has {unit} cores, but {platform.name} has no class of that name. "
            "Add it to the platform's cores, or calibrate into a new file."
        )
    first, unit = job.subject.first_call[unit], "" if unit == ONE_CLASS else unit
    return timing_of(job.case.call, job.device, unit, job.conditions, estimate, first)


def _warn(
    measurements: Sequence[Measurement], platform: Platform, crew: Crew, others: list[str]
) -> None:
    messages, workers = list(others), len(crew.seats)
    # Steady competition makes times that are stable, and yet too long.
    if crew.kept_off > preparation.MOST_KEPT_OFF:
        messages.append(
            f"the workers spent {crew.kept_off:.0%} of the time waiting, for other programs or "
            "for each other, and the CPU timings include that. Calibrate again with --replace on "
            "an idle machine, or use larger tiles."
        )
    if loose := [each.timing.kernel for each in measurements if not each.estimate.stable]:
        messages.append(
            f"{len(loose)} of {len(measurements)} timings were not known to {TOLERANCE:.0%} when "
            f"the time ran out ({', '.join(dict.fromkeys(loose))}). Allow more seconds, or "
            "calibrate while the machine is otherwise idle."
        )
    if workers and not platform.cpus <= workers <= platform.cpus + platform.gpus:
        messages.append(
            f"the kernels were timed on {workers} at once, but {platform.name} uses "
            f"{platform.cpus} CPU workers by default. Set its cpus to match."
        )
    for message in messages:
        warnings.warn(message, SimdlaWarning, stacklevel=4)
