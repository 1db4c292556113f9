"""Which workers may run each of a graph's calls, and for how long: settled before a run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from simdla import kernels
from simdla.errors import SimdlaError, flag, unknown_name
from simdla.graph import Graph
from simdla.graph.flow import Flow
from simdla.kernels import Call
from simdla.platform.machine import Machine, Worker
from simdla.platform.model import Platform
from simdla.platform.parts import gpu_name
from simdla.timing.merge import blended
from simdla.timing.model import Duration, TimingModel
from simdla.timing.table import Timing
from simdla.units import format_bytes


@dataclass(frozen=True)
class Plan:
    """A graph on a platform, with the options that decide where its tasks may go."""

    graph: Graph
    platform: Platform
    machine: Machine
    forcegpu: bool
    #: The graph's kernels for which the platform's `cpu_only` is lifted.
    extended: tuple[str, ...]
    #: Per form of the graph's flow, then per worker; None where the worker may not run it.
    durations: tuple[tuple[Duration | None, ...], ...]
    #: The same, as schedulers expect them.
    forecasts: tuple[tuple[Duration | None, ...], ...]
    #: Sentences on what the options came to.
    notes: tuple[str, ...]


def make_plan(
    graph: Graph, platform: Platform, *, forcegpu: bool, extended: str | Iterable[str] | None
) -> Plan:
    """Return the plan, or raise one `SimdlaError` that names every kernel that cannot run."""
    _check_type("graph", graph, Graph, "simdla.algorithms or GraphBuilder.build()")
    _check_type("platform", platform, Platform, "simdla.load_platform()")
    forcegpu = flag("forcegpu", forcegpu)
    machine = platform.machine()
    if forcegpu and platform.gpus == 0:
        raise SimdlaError(
            f"forcegpu needs a GPU, and this run on {platform.name} has no GPU. "
            "Ask for at least one, or leave forcegpu out."
        )
    model = timing_model(platform)
    lifted, notes = _extended_kernels(graph, platform, machine, model, extended)
    barred = set(platform.cpu_only).difference(lifted)

    def by_form(times: TimingModel) -> tuple[tuple[Duration | None, ...], ...]:
        return tuple(
            _durations(call, machine.workers, times, call.name in barred, forcegpu)
            for call in graph._flow.calls
        )

    durations = forecasts = by_form(model)
    if platform.runtime.blended_forecasts:
        forecasts = by_form(timing_model(platform, blended(platform.calibration)))
    plan = Plan(
        graph, platform, machine, forcegpu, lifted, durations, forecasts, (*machine.notes, *notes)
    )
    if problems := [*_unrunnable(plan, model), *_oversized(plan)]:
        raise SimdlaError(" ".join(problems))
    return plan


def timing_model(platform: Platform, rows: Iterable[Timing] | None = None) -> TimingModel:
    """Return the model that gives a run on this platform its times."""
    models = {gpu_name(index): gpu.model for index, gpu in enumerate(platform.gpu_devices)}
    return TimingModel(platform.calibration if rows is None else rows, models)


def _check_type(what: str, value: object, kind: type, maker: str) -> None:
    if not isinstance(value, kind):
        raise SimdlaError(f"{what} must be a {kind.__name__}, not {value!r}. Get one from {maker}.")


def _durations(
    call: Call, workers: tuple[Worker, ...], model: TimingModel, cpu_only: bool, forcegpu: bool
) -> tuple[Duration | None, ...]:
    by_unit: dict[tuple[str, str], Duration | None] = {}
    on_gpu = False
    for device, unit in dict.fromkeys((worker.device, worker.unit) for worker in workers):
        barred = cpu_only if device == "gpu" else forcegpu and on_gpu
        by_unit[device, unit] = None if barred else model.duration(call, device, unit)
        on_gpu = on_gpu or (device == "gpu" and by_unit[device, unit] is not None)
    return tuple(by_unit[worker.device, worker.unit] for worker in workers)


def _extended_kernels(
    graph: Graph,
    platform: Platform,
    machine: Machine,
    model: TimingModel,
    extended: str | Iterable[str] | None,
) -> tuple[tuple[str, ...], list[str]]:
    """Return the graph's kernels that `extended` lets onto the GPUs, and notes on the others."""
    asked = _names(extended)
    if not asked:
        return (), []
    calls = {call.name: call for call in graph.calls}
    known = {*calls, *kernels.names(), *(row.kernel for row in platform.calibration)}
    for name in asked:
        if name != "all" and name not in known:
            raise unknown_name("kernel to extend", name, [*calls, "all"])
    if platform.gpus == 0:
        return (), ["extended changes nothing, since no GPU is in use."]
    notes = []
    if absent := [name for name in asked if name != "all" and name not in calls]:
        notes.append(f"extended: {graph.name} has no {', '.join(absent)} task.")
    wanted = [name for name in calls if name in asked or "all" in asked]
    unit = machine.workers[0].unit
    untimed = [name for name in wanted if model.duration(calls[name], "gpu", unit) is None]
    if named := [name for name in untimed if name in asked]:
        raise SimdlaError(
            f"extended: {platform.name} has no GPU timing of {', '.join(named)}. "
            "Add one to its calibration, or use a platform that has one."
        )
    if untimed:
        notes.append(f"extended: with no GPU timing, {', '.join(untimed)} stayed on the CPUs.")
    return tuple(name for name in wanted if name not in untimed), notes


def _names(extended: str | Iterable[str] | None) -> list[str]:
    if extended is None:
        return []
    if isinstance(extended, str):
        extended = extended.split(",")
    names = list(extended) if isinstance(extended, Iterable) else [extended]
    if not all(isinstance(name, str) for name in names):
        raise SimdlaError(f'extended must be kernel names or "all", not {extended!r}.')
    return [name.strip() for name in names if name.strip()]


def _unrunnable(plan: Plan, model: TimingModel) -> list[str]:
    """One sentence for each reason why some kernels have no worker."""
    platform = plan.platform
    reasons: dict[str, dict[str, None]] = {}
    for call, durations in zip(plan.graph._flow.calls, plan.durations, strict=True):
        if any(durations):
            continue
        timed = {device for device in ("cpu", "gpu") if model.duration(call, device, "")}
        if not timed:
            reason = (
                f"{platform.name} has no timing in precision {call.precision}. "
                "Add some to its calibration, or use another platform or precision"
            )
        elif "cpu" in timed:
            reason = "only CPUs may run these, and there is no CPU worker. Ask for at least one"
        elif platform.gpus == 0:
            reason = "only GPUs are timed, and no GPU is in use. Ask for at least one"
        else:
            reason = "only GPUs are timed, but cpu_only bars them. Name these in extended"
        reasons.setdefault(reason, {})[call.name] = None
    return [f"No worker can run {', '.join(names)}: {why}." for why, names in reasons.items()]


def _oversized(plan: Plan) -> list[str]:
    """A sentence on the kernels whose operands do not fit a GPU that may be given them."""
    flow, machine = plan.graph._flow, plan.machine
    capacities = [machine.memories[worker.memory].capacity for worker in machine.workers]
    limited = [(i, capacity) for i, capacity in enumerate(capacities) if capacity is not None]
    largest = max(flow.tile_bytes, default=0) * max(map(len, flow.modes), default=0)
    if all(largest <= capacity for _, capacity in limited):
        return []
    needs: dict[str, int] = {}
    for form, need in _largest_operands(flow).items():
        if any(plan.durations[form][i] and need > capacity for i, capacity in limited):
            name = flow.calls[form].name
            needs[name] = max(need, needs.get(name, 0))
    if not needs:
        return []
    listed = ", ".join(f"{name} ({format_bytes(need)})" for name, need in needs.items())
    least = format_bytes(min(capacity for _, capacity in limited))
    return [
        f"The tiles of one task do not fit in a GPU memory of {least}: {listed}. "
        "Use smaller tiles, more GPU memory or no GPU."
    ]


def _largest_operands(flow: Flow) -> dict[int, int]:
    """Per form, the most bytes that one of its tasks needs at once."""
    needs: dict[int, int] = {}
    for step in flow.step_of_task:
        need = sum(flow.tile_bytes[tile] for tile in set(flow.tiles_of(step)))
        needs[flow.form[step]] = max(need, needs.get(flow.form[step], 0))
    return needs
