"""Write docs/api.md from the public signatures and docstrings: `python scripts/write_api.py`."""

import enum
import inspect
import re
from pathlib import Path
from typing import Any

import simdla

DOCS = Path(__file__).resolve().parent.parent / "docs"
MODULES = (simdla, simdla.algorithms, simdla.kernels, simdla.schedulers)

INTRODUCTION = """\
# API reference

These are all the [public names](architecture.md#what-is-public), under the page that describes
them. `help(NAME)` gives the full contract, with types, attributes and methods. Units are seconds,
bytes and flops. Classes shown without arguments are only returned or raised by simdla.

`python scripts/write_api.py` writes this page from the code.
"""

# The names of `simdla` that each page describes. A new public name needs a place here.
PAGES = {
    "results": "simulate Result SimdlaError SimdlaWarning",
    "graphs": "Graph GraphBuilder Tile Access algorithms",
    "kernels": "Kernel Traffic count Counts kernels",
    "platforms": "load_platform save_platform bundled_platforms Platform Cores Gpu Link Route "
    "Network RuntimeSettings Timing",
    "schedulers": "upward_ranks schedulers",
    "own-scheduler": "Scheduler",
    "bounds": "bounds Bounds Explanation",
    "noise": "repeat Repetition compare Comparison",
    "sweeps": "sweep plot_scaling plot_heatmap",
    "planning": "plan Problem MachineChoice Candidate",
    "energy": "load_prices",
    "extended": "estimate Estimate Stated gpu_models gpu_spec GpuSpec",
    "ports": "ports Ports Port",
    "scenarios": "Runtime Job JobResult JobFailed Stream Arrival poisson_arrivals load_arrivals "
    "highest_rate HighestRate",
    "plots": "plot_graph",
    "exports": "save_trace save_transfers save_graph load_graph",
    "calibration": "calibrate time_kernel add_timings",
    "bench": "bench Bench Roofline",
    "counters": "read_counters Region Counters",
    "import": "import_platform",
    "traces": "replay Replay",
    "audit": "audit Audit",
    "validation": "validate Validation",
}
# Users never call these, and their constructors take internal objects.
RETURNED = (
    "Result Graph Tile Counts Bounds Explanation Repetition Comparison MachineChoice Candidate "
    "Estimate Ports Port "
    "Job JobResult HighestRate Bench Region Replay Audit Validation View Operand "
    "Call Attributes"
)


def entry(name: str, value: Any) -> str:
    """Return a list item: the call, and the first sentence of the docstring."""
    paragraph = " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())
    sentence = re.split(r"(?<=[.?]) (?=[A-Z`])", paragraph)[0]
    if inspect.ismodule(value):
        return f"- `{name}`, a module: {sentence}"
    if isinstance(value, enum.EnumMeta):
        return f"- `{name}`, one of {', '.join(f'`{n}`' for n in value.__members__)}: {sentence}"
    raised = inspect.isclass(value) and issubclass(value, BaseException)
    call = name if raised or name in RETURNED.split() else name + arguments(value)
    return f"- `{call}`: {sentence}"


def arguments(value: Any) -> str:
    """Return the signature without its types, which Python versions print differently."""
    if inspect.isclass(value) and issubclass(value, simdla.Scheduler):
        # A policy takes its parameters as `**keywords`, so only an instance can name them.
        if value is simdla.Scheduler:
            return "(**parameters)"
        if value is simdla.schedulers.Fixed:
            return "(placement)"
        pairs = ", ".join(f"{key}={default!r}" for key, default in value().parameters.items())
        return f"(*, {pairs})" if pairs else "()"
    parts = []
    for parameter in inspect.signature(value).parameters.values():
        if parameter.name.startswith("_"):
            continue
        bare = parameter.replace(annotation=parameter.empty)
        plain = isinstance(bare.default, (str, int, float, tuple, type(None)))
        parts.append(bare if plain or bare.default is bare.empty else bare.replace(default=...))
    return str(inspect.Signature(parts)).replace("=Ellipsis", "=...").replace("'", '"')


def link(page: str) -> str:
    title = (DOCS / f"{page}.md").read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
    return f"[{title}]({page}.md)"


def text() -> str:
    """Return the whole page."""
    placed = {name for names in PAGES.values() for name in names.split()}
    if odd := placed ^ set(simdla.__all__):
        raise SystemExit(f"PAGES in {__file__} and simdla.__all__ differ in {sorted(odd)}.")
    parts = [INTRODUCTION, "## simdla\n"]
    for page, names in PAGES.items():
        entries = "\n".join(entry(name, getattr(simdla, name)) for name in names.split())
        parts.append(f"### {link(page)}\n\n{entries}\n")
    pages = (["graphs"], ["kernels"], ["schedulers", "own-scheduler"])
    for module, described in zip(MODULES[1:], pages, strict=True):
        entries = "\n".join(entry(name, getattr(module, name)) for name in module.__all__)
        see = " and ".join(link(page) for page in described)
        parts.append(f"## {module.__name__}\n\nSee {see}.\n\n{entries}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    (DOCS / "api.md").write_text(text(), encoding="utf-8")
