"""Kernels and runs as viewers show them: names that stay on one line, and colours."""

from __future__ import annotations

import itertools

from simdla.graph import Graph

#: Okabe and Ito's colours, which the colour-blind can tell apart, with grey in place of black.
_PALETTE = ("E69F00", "56B4E9", "009E73", "F0E442", "0072B2", "D55E00", "CC79A7", "999999")


def kernel_colours(graph: Graph) -> dict[str, str]:
    """Each kernel's colour as RRGGBB, in order of first use."""
    names = dict.fromkeys(call.name for call in graph.calls)
    return dict(zip(names, itertools.cycle(_PALETTE)))


def printable(name: str) -> str:
    """Return a name with line breaks and other unprintable characters as Python's escapes."""
    if name.isprintable():
        return name
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in name)
