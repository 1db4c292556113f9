"""Time a 500-case sweep on two cores against the same on one, through the command line.

Exits with 1 if the ratio misses its target, or if the two tables differ. Run it on an installed,
compiled build, on a machine with two idle cores.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET = 0.65
#: Five sizes, two GPU counts and five schedulers, each with `--seeds` draws of the noise.
CASES = (
    "potrf -n 35200:41600:1600 -b 1600 -p sirocco-v100 -g 1,2 -s dmda,dmdar,dmdas,lws,heft --noise"
)


def timed(jobs, seeds, path):
    """Return the wall-clock seconds of the whole command, its start and its workers' included."""
    options = ["--seed", f"1:{seeds}", "--jobs", str(jobs), "-o", path.name]
    began = time.perf_counter()
    command = [sys.executable, "-m", "simdla", "sweep", *CASES.split(), *options]
    subprocess.run(command, check=True, cwd=path.parent, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="50 cases each (default: 10)")
    seeds = parser.parse_args().seeds
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("one.csv", "two.csv")]
        one, two = timed(1, seeds, paths[0]), timed(2, seeds, paths[1])
        tables = [path.read_bytes() for path in paths]
    cases, same = tables[0].count(b"\n") - 1, tables[0] == tables[1]
    print(f"{cases} cases: {one:.1f} s on one core, {two:.1f} s on two")
    print(f"Ratio {two / one:.2f}, target {TARGET} or less")
    print("The tables are identical" if same else "The tables DIFFER")
    return 0 if same and two / one <= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
