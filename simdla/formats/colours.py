"""The colours that exported files give to kernels."""

from __future__ import annotations

from simdla.graph import Graph


def kernel_colours(graph: Graph) -> dict[str, str]:
    """Each kernel's colour in the plots, as RRGGBB."""
    from simdla.results.plots import style  # it loads matplotlib

    flow = graph._flow
    names = [call.name for call in flow.calls]
    colours = style.kernel_colours([names[form] for form in flow.form if form >= 0])
    return {name: colour.removeprefix("#") for name, colour in colours.items()}
