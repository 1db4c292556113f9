"""Calibrate this machine, then run potrf, getrf_nopiv and geqrf for real beside their predictions.

Exits with 1 if the median error is above 5 %, or a result is wrong. Run it on a quiet machine.
"""

import argparse
import itertools
import statistics
import sys
import warnings

import simdla
from simdla import algorithms

OPS = ("potrf", "getrf_nopiv", "geqrf")
TARGET = 0.05
#: With fewer tiles a side there would be little to schedule.
FEWEST_TILES = 6


def lasting(op, nb, platform, seconds):
    """The smallest graph of whole tiles that is predicted to take that long."""
    for tiles in itertools.count(FEWEST_TILES):
        graph = algorithms.get(op)(tiles * nb, nb)
        if simdla.simulate(graph, platform).makespan >= seconds:
            return graph


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nb", type=int, default=480, help="tile size")
    parser.add_argument("--cpus", type=int, help="workers; by default one for each core")
    parser.add_argument("--calibration", type=float, default=60, help="its budget, in seconds")
    parser.add_argument("--seconds", type=float, default=3, help="least length of each run")
    parser.add_argument("--repeats", type=int, default=5, help="real runs of each algorithm")
    parser.add_argument("--kernels", action="store_true", help="also print each kernel's error")
    given = parser.parse_args()
    warnings.simplefilter("always", simdla.SimdlaWarning)
    warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)

    small = (algorithms.get(op)(FEWEST_TILES, 1) for op in OPS)
    kernels = sorted({call.name for graph in small for call in graph.calls})
    platform = simdla.calibrate(
        nb=[given.nb], kernels=kernels, cpus=given.cpus, seconds=given.calibration
    )
    print(f"{platform.description}: {platform.cpus} workers, lws, double, nb={given.nb}\n")
    print("| Algorithm | n | Tasks | Measured (s) | Range (s) | Predicted (s) | Error | Residual |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    found = []
    for op in OPS:
        graph = lasting(op, given.nb, platform, given.seconds)
        each = simdla.validate(graph, platform, repeats=given.repeats)
        found.append(each)
        print(
            f"| {op} | {graph.parameters['n']} | {len(graph):,} | {each.measured:.3f} "
            f"| {min(each.runs):.3f} to {max(each.runs):.3f} | {each.makespan:.3f} "
            f"| {each.error:+.1%} | {each.residual:.2g} |",
            flush=True,
        )
    if given.kernels:
        for op, each in zip(OPS, found, strict=True):
            print(f"\n{op}\n{each}")
    median = statistics.median(abs(each.error) for each in found)
    print(f"\nMedian error: {median:.1%} (target: at most {TARGET:.0%})")
    wrong = [op for op, each in zip(OPS, found, strict=True) if not each.passed]
    if wrong:
        print(f"Wrong results: {', '.join(wrong)}")
    return 0 if median <= TARGET and not wrong else 1


if __name__ == "__main__":
    sys.exit(main())
