"""`simdla show`: what a platform has, and what was measured on it."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import click

from simdla.cli import options, output, summary
from simdla.formats.platform_toml import load_platform
from simdla.platform.model import Platform, Route, Timing
from simdla.timing.table import DEVICES
from simdla.units import format_seconds


@click.command("show")
@click.argument("name", metavar="PLATFORM")
@options.json_option
def command(name: str, as_json: bool) -> None:
    """Show a machine's workers, routes and kernel timings.

    PLATFORM is a bundled machine ('simdla list platforms') or a platform's TOML file.
    """
    platform = load_platform(name)
    if as_json:
        output.print_json(_data(platform))
    else:
        tables = str(platform.roofline or ""), _route_table(platform), _timing_table(platform)
        output.print_sections(_overview(platform), *tables)
    for note in platform.machine().notes:
        output.notice("note", note)


def _data(platform: Platform) -> dict[str, Any]:
    plain = ("name", "description", "source", "cpus", "gpus", "gpu_model", "gpu_memory")
    tables: dict[str, Any] = {
        "cores": platform.cores,
        "gpu_devices": platform.gpu_devices,
        "links": platform.machine().links,
        "routes": _routes(platform),
        "timings": platform.calibration,
    }
    return {
        **{key: getattr(platform, key) for key in (*plain, "cpu_only", "cold", "home")},
        "network": asdict(platform.network),
        "runtime": asdict(platform.runtime),
        "roofline": platform.roofline.to_dict() if platform.roofline else None,
        **{key: [asdict(row) for row in rows] for key, rows in tables.items()},
    }


def _overview(platform: Platform) -> str:
    cores = (
        f"{each.count} {each.name}" if len(platform.cores) > 1 else str(each.count)
        for each in platform.cores
    )
    rows = [
        ("Platform", platform.name),
        ("Description", platform.description),
        ("Source", platform.source),
        ("Cores", ", ".join(cores)),
        ("Workers", summary.workers(platform)),
        ("CPU only", ", ".join(platform.cpu_only)),
        ("Defaults", " ".join(["--cold"] * platform.cold + ["--no-home"] * (not platform.home))),
    ]
    return output.table("<<", (row for row in rows if row[1]))


def _routes(platform: Platform) -> list[Route]:
    """The routes that a run uses, those that the platform only implies included."""
    machine = platform.machine()
    return [
        Route(
            machine.memories[path.source].name,
            machine.memories[path.destination].name,
            tuple(machine.links[index].name for index in path.links),
            path.expected_bandwidth,
            path.expected_latency,
        )
        for path in machine.paths
    ]


def _route_table(platform: Platform) -> str:
    rows = [
        (
            *(route.source, route.destination, f"{(route.expected_bandwidth or 0) / 1e9:.3g} GB/s"),
            *(format_seconds(route.expected_latency or 0), str(len(route.links))),
        )
        for route in _routes(platform)
    ]
    header = ("From", "To", "Bandwidth", "Latency", "Links")
    return output.table("<<>>>", [header, *rows]) if rows else ""


def _timing_table(platform: Platform) -> str:
    """One row per kernel and size; where GPUs or classes of core differ, their range."""
    if not platform.calibration:
        return "It has no kernel timings."
    times: dict[tuple[str, str, str], dict[str, list[float]]] = {}
    for row in sorted(platform.calibration, key=lambda row: (row.kernel, row.precision, row.shape)):
        kernel = f"{row.kernel}[{row.variant}]" if row.variant else row.kernel
        by_device = times.setdefault((kernel, row.precision or "any", _size(row)), {})
        by_device.setdefault(row.device, []).append(row.mean_s)
    rows = [
        (*key, *(_range(by_device.get(device, [])) for device in DEVICES))
        for key, by_device in times.items()
    ]
    return output.table("<<<>>", [("Kernel", "Precision", "Size", "On a CPU", "On a GPU"), *rows])


def _size(row: Timing) -> str:
    sizes = {name: getattr(row, name) for name in ("nb", *row.shape._fields)}
    return " ".join(f"{name}={size}" for name, size in sizes.items() if size) or "any"


def _range(seconds: list[float]) -> str:
    if not seconds:
        return "-"
    return " to ".join(dict.fromkeys(map(format_seconds, (min(seconds), max(seconds)))))
