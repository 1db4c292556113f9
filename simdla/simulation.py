"""The SimPy face of the engine: the runtime as a process, and `simulate`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator
from functools import partial

import simpy

from simdla import _gc
from simdla.engine.calendar import NEVER
from simdla.engine.core import Engine
from simdla.engine.jobs import Form, Job
from simdla.engine.policy import Policy
from simdla.engine.record import Record
from simdla.engine.view import View
from simdla.errors import SimdlaError, SimdlaWarning
from simdla.graph import Graph
from simdla.platform.machine import Machine
from simdla.platform.model import Platform
from simdla.results.result import Result
from simdla.results.setup import Setup, make_setup
from simdla.schedulers.base import Scheduler, fresh_copy
from simdla.timing.stated import Extended

#: The most events in one burst, so that Ctrl-C is seen soon.
_BURST = 100_000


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

    Raises `SimdlaError` before the run if some task could not run. Warns with `SimdlaWarning` if
    a time is extrapolated or estimated.
    """
    result = run(
        make_setup(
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
    )
    for warning in result.warnings:
        warnings.warn(warning, SimdlaWarning, stacklevel=2)
    return result


def run(setup: Setup) -> Result:
    """`simulate`, for arguments that are already checked. It issues no warning."""
    record, policy = _run(setup)
    return Result(setup, record, policy, partial(_makespan, setup))


class _Runtime:
    """The engine as a SimPy process, which advances it in bursts up to the next SimPy event."""

    def __init__(
        self, env: simpy.Environment, machine: Machine, make_policy: Callable[[View], Policy]
    ) -> None:
        self.env = env
        self.engine = Engine(machine, make_policy)
        self._endings: dict[Job, simpy.Event] = {}
        self._called = env.event()
        env.process(self._serve())

    def submit(self, setup: Setup, figure: str) -> simpy.Event:
        """Submit a graph now. The event's value is its `Record`."""
        graph, forms = setup.plan.graph, _forms(setup, figure)
        job = self.engine.submit(graph, forms, setup.luck(), setup.home, float(self.env.now))
        self._endings[job] = self.env.event()
        if not self._called.triggered:
            self._called.succeed()
        return self._endings[job]

    def _serve(self) -> Generator[simpy.Event, object, None]:
        env, calendar = self.env, self.engine.calendar
        while True:
            self._called = env.event()
            done = self.engine.advance(float(env.peek()), _BURST)
            # Nobody may observe the run before SimPy's clock has caught up with the engine's.
            if calendar.now > env.now:
                yield env.timeout(calendar.now - env.now)
            for job in done:
                self._endings.pop(job).succeed(Record(job))
            if calendar.next_due == NEVER:
                yield self._called
            elif calendar.next_due > env.peek():
                yield self._called | env.timeout(calendar.next_due - env.now)
            elif done:
                yield env.timeout(0)


def _run(setup: Setup, figure: str = "seconds") -> tuple[Record, Scheduler]:
    """Run alone in an environment, taking that `figure` of each duration."""
    policy = fresh_copy(setup.scheduler)
    with _gc.paused():
        env = simpy.Environment()
        runtime = _Runtime(env, setup.plan.machine, partial(policy._attach, seed=setup.seed))
        ending = runtime.submit(setup, figure)
        job = runtime.engine.running[0]
        try:
            record = env.run(ending)
        except SimdlaError as copy:
            # SimPy raises a copy, whose cause is the error itself.
            raise (copy.__cause__ or copy) from (copy.__cause__ or copy).__cause__
        runtime.engine.discard(job)
    policy._detach()
    assert isinstance(record, Record)
    return record, policy


def _makespan(setup: Setup, figure: str) -> float:
    record, _ = _run(setup, figure)
    return record.ended - record.began


def _forms(setup: Setup, figure: str) -> list[Form]:
    plan = setup.plan
    flow = plan.graph._flow
    memories = [worker.memory for worker in plan.machine.workers]
    forms = []
    for call, modes, *rows in zip(
        flow.calls, flow.modes, plan.durations, plan.forecasts, setup.spreads, strict=True
    ):
        form = Form(call.name, modes)
        for memory, duration, forecast, spread in zip(memories, *rows, strict=True):
            if duration is None:
                form.add_worker(memory, NEVER, NEVER, 0.0, 0.0)
                continue
            seconds = getattr(duration, figure)
            first_call = duration.first_call if setup.cold else None
            extra = 0.0 if first_call is None else first_call - duration.seconds
            form.add_worker(memory, getattr(forecast, figure), seconds, spread, extra)
        forms.append(form)
    return forms
