"""Prints a result, for every command that ends in one."""

from __future__ import annotations

import click

from simdla.cli import output, profile, summary
from simdla.results.result import Result

profile_option = click.option(
    "--profile", "with_profile", is_flag=True, help="Add tables per kernel, worker and link."
)


def print_result(result: Result, *, as_json: bool, with_profile: bool) -> None:
    """Print the result on standard output, and its notes on standard error."""
    if as_json:
        extra = {"profile": profile.data(result)} if with_profile else {}
        output.print_json(result.summary() | extra)
    else:
        tables = profile.sections(result) if with_profile else []
        output.print_sections(*summary.sections(result), *tables)
    for note in dict.fromkeys(result.notes):
        output.notice("note", note)
