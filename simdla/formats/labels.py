"""Kernels and runs as viewers show them: names that stay on one line, and colours."""

from __future__ import annotations

from simdla.graph import Graph


def kernel_colours(graph: Graph) -> dict[str, str]:
    """Each kernel's colour in the plots, as RRGGBB."""
    from simdla.results.plots import style  # it loads matplotlib

    flow = graph._flow
    names = [call.name for call in flow.calls]
    colours = style.kernel_colours([names[form] for form in flow.form if form >= 0])
    return {name: colour.removeprefix("#") for name, colour in colours.items()}


def printable(name: str) -> str:
    """Return a name with line breaks and other unprintable characters as Python's escapes."""
    if name.isprintable():
        return name
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in name)
