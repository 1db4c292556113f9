"""The SimPy face of the engine: the runtime as a process, and `simulate`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator, Iterable
from functools import partial

import simpy

from simdla import _gc
from simdla.engine.calendar import NEVER
from simdla.engine.core import Engine
from simdla.engine.jobs import Form, Job
from simdla.engine.policy import Policy
from simdla.engine.record import Record
from simdla.engine.view import View
from simdla.errors import SimdlaError, SimdlaWarning, whole_number
from simdla.graph import Graph
from simdla.platform.machine import Machine
from simdla.platform.model import Platform
from simdla.results.result import Result
from simdla.results.setup import Setup
from simdla.schedulers import registry
from simdla.timing.plan import make_plan

#: The most events in one burst, so that Ctrl-C is seen soon.
_BURST = 100_000


def simulate(
    graph: Graph,
    platform: Platform,
    scheduler: str | None = None,
    *,
    forcegpu: bool = False,
    extended: str | Iterable[str] | None = None,
    cold: bool | None = None,
    home: bool | None = None,
    seed: int = 0,
) -> Result:
    """Run a graph on a platform and return what happened. The same inputs give the same result.

    - `scheduler` is one of `simdla.schedulers.names()`: by default dmdas with GPUs, else lws.
    - `forcegpu` keeps kernels that can run on a GPU off the CPUs.
    - `extended` names kernels, or is "all", that may run on GPUs despite the platform's `cpu_only`.
    - `cold` charges first-call times, and `home=False` leaves tiles with no home to be flushed
      to. The platform gives the default of both.
    - `seed` decides the `random` scheduler's draws.

    Raises `SimdlaError` before the run if some task could not run. Warns with `SimdlaWarning` if
    a time is extrapolated or estimated.
    """
    _check_type("graph", graph, Graph, "simdla.algorithms or GraphBuilder.build()")
    _check_type("platform", platform, Platform, "simdla.load_platform()")
    if scheduler is None:
        scheduler = "dmdas" if platform.gpus else "lws"
    setup = Setup(
        scheduler=registry.checked_name(scheduler),
        plan=make_plan(graph, platform, forcegpu=_flag("forcegpu", forcegpu), extended=extended),
        cold=platform.cold if cold is None else _flag("cold", cold),
        home=platform.home if home is None else _flag("home", home),
        seed=whole_number("seed", seed, 0),
    )
    result = Result(setup, _run(setup), partial(_run, setup))
    for warning in result.warnings:
        warnings.warn(warning, SimdlaWarning, stacklevel=2)
    return result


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
        flow = setup.plan.graph._flow
        job = self.engine.submit(flow, _forms(setup, figure), setup.home, float(self.env.now))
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


def _run(setup: Setup, figure: str = "seconds") -> Record:
    """Run alone in an environment, taking that `figure` of each duration."""
    with _gc.paused():
        env = simpy.Environment()
        runtime = _Runtime(env, setup.plan.machine, registry.factory(setup.scheduler, setup.seed))
        ending = runtime.submit(setup, figure)
        job = runtime.engine.running[0]
        record = env.run(ending)
        runtime.engine.discard(job)
    assert isinstance(record, Record)
    return record


def _forms(setup: Setup, figure: str) -> list[Form]:
    plan = setup.plan
    flow = plan.graph._flow
    memories = [worker.memory for worker in plan.machine.workers]
    forms = []
    for call, modes, durations in zip(flow.calls, flow.modes, plan.durations, strict=True):
        form = Form(call.name, modes)
        for memory, duration in zip(memories, durations, strict=True):
            if duration is None:
                form.add_worker(memory, NEVER, NEVER, 0.0, 0.0)
                continue
            seconds = getattr(duration, figure)
            first_call = duration.first_call if setup.cold else None
            extra = 0.0 if first_call is None else first_call - duration.seconds
            form.add_worker(memory, seconds, seconds, 0.0, extra)
        forms.append(form)
    return forms


def _check_type(what: str, value: object, kind: type, maker: str) -> None:
    if not isinstance(value, kind):
        raise SimdlaError(f"{what} must be a {kind.__name__}, not {value!r}. Get one from {maker}.")


def _flag(what: str, value: object) -> bool:
    if value not in (True, False):
        raise SimdlaError(f"{what} must be True or False, not {value!r}.")
    return bool(value)
