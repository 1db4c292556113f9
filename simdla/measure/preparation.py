"""What `calibrate` and `bench` settle before they measure: the platform, its file and the load."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from simdla.errors import SimdlaError
from simdla.formats.files import PathLike, as_path
from simdla.formats.platform_toml import load_platform
from simdla.measure import host as hosts
from simdla.measure.provenance import conditions_of
from simdla.platform.model import Cores, Platform, RuntimeSettings

#: The share of their time that workers may spend waiting before the timings are doubted.
MOST_KEPT_OFF = 0.1


def several(what: str, given: object) -> list[Any]:
    if isinstance(given, str):
        values: list[Any] = [word.strip() for word in given.split(",") if word.strip()]
    elif isinstance(given, Iterable) and getattr(given, "ndim", None) != 0:
        values = list(given)
    else:
        values = [given]
    if not values:
        raise SimdlaError(f"{what} is empty. Give at least one.")
    return values


def checked_target(path: PathLike) -> Path:
    target = as_path(path)
    if target.suffix.lower() != ".toml":
        raise SimdlaError(f"a platform goes in a .toml file, such as mybox.toml, not {target}.")
    if not os.access(target.parent, os.W_OK):
        raise SimdlaError(
            f"cannot write {target}: its folder is missing or read-only. Choose another path."
        )
    return target


def base_platform(
    given: Platform | PathLike | None, stored: Platform | None, target: Path | None
) -> Platform | None:
    """Return the platform to add to."""
    if given is None:
        return stored
    base = given if isinstance(given, Platform) else load_platform(given)
    if stored and not {row._key for row in stored.calibration} <= {
        r._key for r in base.calibration
    }:
        raise SimdlaError(
            f"{target} has timings that the platform given lacks, and they would be lost. "
            "Leave the platform out to add to that file, or choose another path."
        )
    return base


def check_machine(platform: Platform, host: hosts.Host) -> None:
    rows = [row for row in platform.calibration if row.device == "cpu"]
    machines = {each.device for each in map(conditions_of, rows) if each}
    if rows and host.identity not in machines:
        origin = f"on {min(machines)}" if machines else "by something other than calibrate"
        raise SimdlaError(
            f"{platform.name} was timed {origin}, and this machine is {host.identity}. "
            "Calibrate into a new file, or force it (--force) if they are the same machine."
        )


def usual_load(platform: Platform | None, host: hosts.Host) -> int:
    """Return the load of the platform's earlier timings here, or else the usable cores."""
    rows = platform.calibration if platform else ()
    known = (conditions_of(row) for row in rows if row.device == "cpu")
    loads = Counter(each.workers for each in known if each and each.device == host.identity)
    return loads.most_common(1)[0][0] if loads else host.cores


def new_platform(host: hosts.Host, workers: int, target: Path | None) -> Platform:
    classes = Counter(seat.unit for seat in host.threads[: max(workers, host.cores)])
    return Platform(
        name=target.stem if target else "this-machine",
        description=host.identity,
        source="simdla calibrate",
        cores=tuple(Cores(name, count) for name, count in classes.items()),
        runtime=RuntimeSettings(placement_race_s=0),  # Real cores do not run in step.
        _use_cpus=workers if 0 < workers < host.cores else None,
    )
