"""The GPU catalogue: datasheet figures under short names."""

from __future__ import annotations

import functools
import tomllib
from dataclasses import dataclass

from simdla import _bundled
from simdla.errors import unknown_name
from simdla.units import parse_rate, parse_size

FILE_NAME = "gpus.toml"


@dataclass(frozen=True, kw_only=True)
class GpuSpec:
    """Nominal figures of one device, as a runtime sees it. None is a figure that is not known."""

    #: The short name that platforms use.
    name: str
    #: The maker's name for it.
    title: str
    #: Peak flops per second, without and with matrix units.
    fp64_flops: float
    fp64_tensor_flops: float | None
    fp32_flops: float
    #: Bytes.
    memory: int
    #: Bytes per second.
    memory_bandwidth: float
    #: Watts.
    tdp: float
    host_link: str
    #: Bytes per second in each direction.
    host_bandwidth: float | None
    #: How many such devices one module holds.
    devices_per_module: int
    source: str
    notes: str


def gpu_names() -> tuple[str, ...]:
    """Return the catalogue's short names."""
    return tuple(_catalogue())


def gpu_spec(name: str) -> GpuSpec:
    """Return a GPU's datasheet, or raise `SimdlaError` with the nearest name."""
    spec = _catalogue().get(str(name).strip().lower())
    if spec is None:
        raise unknown_name("GPU model", name, gpu_names())
    return spec


@functools.cache
def _catalogue() -> dict[str, GpuSpec]:
    text = (_bundled.folder("platforms") / FILE_NAME).read_text(encoding="utf-8")
    specs = {}
    for name, entry in tomllib.loads(text)["gpus"].items():
        tensor = entry.get("fp64_tensor_tflops")
        link = entry.get("host_bandwidth")
        specs[name] = GpuSpec(
            name=name,
            title=entry["title"],
            fp64_flops=_flops(entry["fp64_tflops"]),
            fp64_tensor_flops=None if tensor is None else _flops(tensor),
            fp32_flops=_flops(entry["fp32_tflops"]),
            memory=parse_size(entry["memory"]),
            memory_bandwidth=parse_rate(entry["memory_bandwidth"]),
            tdp=float(entry["tdp_w"]),
            host_link=entry.get("host_link", ""),
            host_bandwidth=None if link is None else parse_rate(link),
            devices_per_module=entry.get("devices_per_module", 1),
            source=entry["source"],
            notes=entry.get("notes", ""),
        )
    return specs


def _flops(tflops: float) -> float:
    return float(round(tflops * 1e12))
