"""`simulate`: one graph, with the runtime alone in a SimPy environment."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial

import simpy

from simdla import _gc
from simdla.engine.jobs import Job
from simdla.engine.record import Record
from simdla.errors import SimdlaError, SimdlaWarning, check_progress
from simdla.graph import Graph
from simdla.platform.model import Platform
from simdla.results.result import Result
from simdla.results.setup import Setup, make_setup
from simdla.scenarios.process import EngineProcess
from simdla.schedulers.base import Scheduler, fresh_copy
from simdla.timing.stated import Extended


def simulate(
    graph: Graph,
    platform: Platform,
    scheduler: str | Scheduler | type[Scheduler] | None = None,
    *,
    forcegpu: bool = False,
    extended: Extended = None,
    cold: bool | None = None,
    home: bool | None = None,
    noise: bool = False,
    seed: int = 0,
    progress: Callable[[int, int], object] | None = None,
) -> Result:
    """Run a graph on a platform and return what happened. The same inputs give the same result.

    - `scheduler` is a `Scheduler` or one of `simdla.schedulers.names()`: by default dmdas with
      GPUs, else lws.
    - `forcegpu` keeps kernels that can run on a GPU off the CPUs.
    - `extended` names kernels, or is "all", that may run on GPUs although they are `cpu_only` or
      have no timing there, which is then estimated. A mapping states their speeds instead:
      `{"potrf": Stated(seconds=2e-3), "trtri": None}`.
    - `cold` charges first-call times, and `home=False` leaves tiles with no home to be flushed
      to. The platform gives the default of both.
    - `noise` draws each task's time from its timing's spread. Schedulers still expect the mean.
    - `seed` decides those draws, which depend on nothing but it and the task, and the scheduler's.
    - `progress(done, total)` is told the count of tasks a few times a second, and at the end.

    Raises `SimdlaError` before the run if some task could not run. Warns with `SimdlaWarning` if
    a time is extrapolated or estimated.
    """
    check_progress(progress)
    setup = make_setup(
        graph,
        platform,
        scheduler,
        forcegpu=forcegpu,
        extended=extended,
        cold=cold,
        home=home,
        noise=noise,
        seed=seed,
    )
    result = run(setup, progress)
    for warning in result.warnings:
        warnings.warn(warning, SimdlaWarning, stacklevel=2)
    return result


def run(setup: Setup, progress: Callable[[int, int], object] | None = None) -> Result:
    """`simulate`, for arguments that are already checked. It issues no warning."""
    record, policy = _run(setup, progress=progress)
    return Result(setup, record, policy, partial(_makespan, setup))


def _run(
    setup: Setup, figure: str = "seconds", progress: Callable[[int, int], object] | None = None
) -> tuple[Record, Scheduler]:
    """Run alone in an environment, taking that `figure` of each duration."""
    policy = fresh_copy(setup.scheduler)
    with _gc.paused():
        env = simpy.Environment()
        process = EngineProcess(env, setup.plan.machine, partial(policy._attach, seed=setup.seed))
        ending = env.event()
        job = process.submit(setup, lambda done: ending.succeed(Record(done)), figure=figure)
        if progress is not None:
            process.after_burst = partial(_report, job, progress)
        try:
            record = env.run(ending)
        except SimdlaError as copy:
            # SimPy raises a copy, whose cause is the error itself.
            raise (copy.__cause__ or copy) from (copy.__cause__ or copy).__cause__
        process.close(job)
        policy._detach()
        del process, job  # Now, so that the collector need not go through them first.
    assert isinstance(record, Record)
    return record, policy


def _report(job: Job, progress: Callable[[int, int], object]) -> None:
    progress(job.size - job.unfinished, job.size)


def _makespan(setup: Setup, figure: str) -> float:
    record, _ = _run(setup, figure)
    return record.ended - record.began
