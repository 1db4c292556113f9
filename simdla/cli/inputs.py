"""From parsed options to the library's graph, platform and settings."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from simdla import algorithms
from simdla.cli import options
from simdla.cli.options import Option, Values
from simdla.errors import SimdlaError
from simdla.formats.platform_toml import load_platform
from simdla.graph import Graph
from simdla.kernels.model import ELEMENT_BYTES
from simdla.platform.model import Platform
from simdla.schedulers.registry import resolve

#: Names that people try, and for which the nearest spelling would be the wrong advice.
_KNOWN_AS = {"cholesky": "potrf", "lu": "getrf_nopiv", "getrf": "getrf_nopiv", "qr": "geqrf"}


def algorithm(op: str) -> Callable[..., Graph]:
    """Return the algorithm called `op`, or raise `SimdlaError` with what to type instead."""
    name = op.lower()
    if name in algorithms.names():
        return algorithms.get(name)
    if name in _KNOWN_AS:
        raise SimdlaError(f"unknown algorithm {op!r}. Did you mean {_KNOWN_AS[name]!r}?")
    letter, rest = name[:1], _KNOWN_AS.get(name[1:], name[1:])
    if letter in ELEMENT_BYTES and rest in algorithms.names():
        raise SimdlaError(
            f"unknown algorithm {op!r}: names have no precision letter. "
            f"Write {rest} --precision {letter}."
        )
    return algorithms.get(op)


def defaults(build: Callable[..., Graph]) -> dict[Option, Any]:
    """Return the options that an algorithm may be given, with its default for each."""
    parameters = inspect.signature(build).parameters
    return {
        option: parameters[option.name].default
        for option in options.GRAPH
        if option.name in parameters and not option.required
    }


def graph(build: Callable[..., Graph], values: Values) -> Graph:
    """Build a graph. An option that the algorithm does not take raises `SimdlaError`."""
    arguments, taken = options.given(options.GRAPH, values), defaults(build)
    if unwanted := [
        option.flag
        for option in options.GRAPH
        if option.name in arguments and not option.required and option not in taken
    ]:
        raise SimdlaError(
            f"{build.__name__} does not take {', '.join(unwanted)}. Besides -n and -b, it takes "
            f"{', '.join(option.flag for option in taken)}."
        )
    return build(**arguments)


def platform(values: Values) -> Platform:
    """Load the platform, with the workers and the memory that were asked for."""
    return load_platform(values["platform"]).replace(**options.given(options.RESOURCES, values))


def settings(values: Values) -> dict[str, Any]:
    """Return the keywords for `simulate`."""
    keywords = options.given(options.RUNTIME, values)
    if "scheduler" in keywords:
        resolve(keywords["scheduler"])  # A typo should not wait for a large graph.
    return keywords
