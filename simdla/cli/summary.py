"""A run's headline figures as text. They need no pandas, so that a plain run starts quickly."""

from __future__ import annotations

from typing import Any

from simdla.cli.output import counted, figure, table
from simdla.platform.model import Platform
from simdla.results.result import Result
from simdla.units import format_bytes, format_seconds

_DIRECTIONS = {"bytes_h2d": "to GPUs", "bytes_d2h": "to the host", "bytes_d2d": "between GPUs"}


def sections(result: Result) -> list[str]:
    """Return what was run, what came of it, and where the tasks ran."""
    data = result.summary()
    parameters = (f"{key}={value}" for key, value in result.graph.parameters.items() if key != "op")
    inputs = [
        ("Graph", " ".join([result.graph.name, *parameters])),
        ("Platform", f"{result.platform.name}: {workers(result.platform)}"),
        ("Scheduler", ", ".join(_settings(data))),
    ]
    outcome = [
        ("Makespan", _makespan(data)),
        ("Rate", f"{figure(data['gflops'])} Gflop/s"),
        ("Moved", _moved(data)),
        ("Timings", _origins(data)),
    ]
    return [table("<<", [*inputs, ("", ""), *outcome]), _tasks(data)]


def workers(platform: Platform) -> str:
    """Return "38 CPU workers, 2 GPUs (v100, 14.2 GiB usable)"."""
    text = f"{counted(platform.cpus, 'CPU worker')}, {counted(platform.gpus, 'GPU')}"
    if platform.gpu_memory is None:
        return text
    details = (platform.gpu_model, f"{format_bytes(platform.gpu_memory)} usable")
    return f"{text} ({', '.join(filter(None, details))})"


def _settings(data: dict[str, Any]) -> list[str]:
    mentioned = {
        data["scheduler"]: True,
        f"seed {data['seed']}": data["seed"] or data["scheduler"] == "random",
        "forcegpu": data["forcegpu"],
        f"extended to {' '.join(data['extended'])}": data["extended"],
        "cold": data["cold"],
        "no home": not data["home"],
    }
    return [text for text, applies in mentioned.items() if applies]


def _makespan(data: dict[str, Any]) -> str:
    value, low, high = (data[f"makespan{end}_s"] for end in ("", "_low", "_high"))
    spread = "" if low == high else f" ({format_seconds(low)} to {format_seconds(high)})"
    return format_seconds(value) + spread


def _moved(data: dict[str, Any]) -> str:
    if not data["bytes_moved"]:
        return "nothing"
    parts = (f"{format_bytes(data[key])} {way}" for key, way in _DIRECTIONS.items() if data[key])
    return f"{format_bytes(data['bytes_moved'])}: {', '.join(parts)}"


def _origins(data: dict[str, Any]) -> str:
    unmeasured = [
        f"{origin} for {', '.join(data[origin])}"
        for origin in ("interpolated", "extrapolated", "estimated")
        if data[origin]
    ]
    return "; ".join(unmeasured) or "all measured"


def _tasks(data: dict[str, Any]) -> str:
    counts = [(name, each["cpu"], each["gpu"]) for name, each in data["kernels"].items()]
    counts.append(("all", data["tasks"] - data["tasks_gpu"], data["tasks_gpu"]))
    rows = [(name, f"{cpu + gpu:,}", f"{cpu:,}", f"{gpu:,}") for name, cpu, gpu in counts]
    return table("<>>>", [("Kernel", "Tasks", "On CPUs", "On GPUs"), *rows])
