"""`simdla run`: one simulation, or the same one many times under noise."""

from __future__ import annotations

from typing import Any

import click

from simdla.cli import inputs, options, output, policies, progress, report, targets
from simdla.errors import SimdlaError
from simdla.graph import Graph
from simdla.platform.model import Platform
from simdla.results.result import Result
from simdla.results.setup import default_scheduler
from simdla.schedulers import Random, Scheduler
from simdla.simulation import simulate
from simdla.studies.repetition import Repetition, repeat
from simdla.units import parse_rate

#: From so many tasks, a single run has a progress bar.
_LONG_RUN = 20_000


@click.command("run")
@click.argument("op")
@options.with_options(options.PLATFORM, *options.GRAPH, *options.RESOURCES, options.SCHEDULER)
@options.with_options(*options.POLICY, *options.RUNTIME, options.NOISE, options.RUNS)
@options.with_options(options.LINK, *options.PRICES)
@report.with_options
def command(op: str, **values: Any) -> None:
    """Simulate one algorithm on one machine.

    OP is an algorithm, such as potrf, geqrf or gemm, which needs -n and -b. 'simdla list' names
    them all, with the options that each takes and their defaults, and also the machines and the
    schedulers. OP may instead be a graph saved as FILE.json.

    \b
    Examples:
      simdla run potrf -n 32000 -b 1600 -p sirocco-v100 --explain --plot run.png
      simdla run potrf -n 32000 -b 1600 -p sirocco-v100 -s mine.py --noise --runs 30
    """
    with output.data_only():
        build, platform = inputs.source(op, values), inputs.platform(values)
        word = default_scheduler(platform) if values["scheduler"] is None else values["scheduler"]
        (recipe,) = policies.recipes([word], values)
        check_runs(recipe[0], values)
        targets.check(report.checked_outputs(values), inputs=inputs.files(op, [word], values))
        graph = inputs.prioritised(build(), platform, values)
        policy = policies.make(recipe, values, graph, platform)
        ran = outcome(graph, platform, policy, values)
        echoed: dict[str, Any] = inputs.echoed(op, values)
        if (rate := values["link_bandwidth"]) is not None:
            echoed["link_bandwidth"] = parse_rate(rate) if values["as_json"] else rate
        answer = report.prepare(ran, values, echoed)
    answer.deliver(inputs.notes([policy], values))


def outcome(
    graph: Graph, platform: Platform, policy: Scheduler, values: options.Values
) -> Result | Repetition:
    """Simulate once, or as often as --runs says."""
    settings = options.given((*options.RUNTIME, options.NOISE, options.RUNS), values)
    if "runs" not in settings:
        with progress.bar("tasks") as update:
            shown = update if len(graph) >= _LONG_RUN else None
            return simulate(graph, platform, policy, progress=shown, **settings)
    with progress.bar() as update:
        settings.setdefault("noise", False)
        return repeat(graph, platform, policy, progress=update, **settings)


def check_runs(kind: type[Scheduler], values: options.Values) -> None:
    """Whether a user's policy draws at random is unknown; `repeat` warns if it does not."""
    runs = values["runs"] or 1
    if runs > 1 and not values["noise"] and policies.is_built_in(kind) and kind is not Random:
        raise SimdlaError(
            f"--runs {runs} would repeat one answer, since nothing varies under {kind.name} "
            "without noise. Add --noise."
        )
