"""`simdla run`: one simulation."""

from __future__ import annotations

from typing import Any

import click

from simdla.cli import inputs, options, report
from simdla.simulation import simulate


@click.command("run")
@click.argument("op")
@options.with_options(options.PLATFORM, *options.GRAPH, *options.RESOURCES, *options.RUNTIME)
@report.profile_option
@options.json_option
def command(op: str, with_profile: bool, as_json: bool, **values: Any) -> None:
    """Simulate one algorithm on one machine.

    OP is an algorithm, such as potrf, geqrf or gemm. 'simdla list' names them all, with the
    options that each takes and their defaults, and also the machines and the schedulers.

    \b
    Example:
      simdla run potrf -n 32000 -b 1600 -p sirocco-v100 --profile
    """
    build = inputs.algorithm(op)
    platform, settings = inputs.platform(values), inputs.settings(values)
    result = simulate(inputs.graph(build, values), platform, **settings)
    report.print_result(result, as_json=as_json, with_profile=with_profile)
