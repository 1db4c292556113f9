"""Replay four real traces, and predict the real runs in real_runs.csv from one trace each.

TRACES is a folder that holds one traced run per machine and routine, such as xeon24-dpotrf.
Exits with 1 if a target is missed.
"""

import argparse
import sys
import warnings
from pathlib import Path

import pandas as pd

import simdla
from simdla import algorithms

RUNS = pd.read_csv(Path(__file__).with_name("real_runs.csv"), comment="#")
RUNS["trace"] = RUNS.machine + "-" + RUNS.precision + RUNS.op
#: A trace cannot tell this.
GPU_MEMORY = {"rtx4070": 12 * 2**30}


def replays(traces):
    rows = []
    for name in RUNS.trace.unique():
        replay = simdla.replay(traces / name)
        rows.append((name, replay.measured, replay.result.makespan))
    table = pd.DataFrame(rows, columns=["trace", "real_s", "simdla_s"])
    return table.assign(error=100 * (table.simdla_s / table.real_s - 1))


def predictions(traces, runs=RUNS):
    platforms = {name: simdla.import_platform(traces / name) for name in runs.trace.unique()}
    predicted = []
    for run in runs.itertuples():
        platform = platforms[run.trace].replace(cpus=run.cpus, gpus=run.gpus)
        if run.gpus:
            usable = platform.runtime.usable_gpu_memory * GPU_MEMORY[run.machine]
            platform = platform.replace(gpu_memory=int(usable))
        options = {"uplo": "upper"} if run.op == "potrf" else {}
        graph = algorithms.get(run.op)(n=run.n, nb=run.nb, precision=run.precision, **options)
        predicted.append(simdla.simulate(graph, platform, run.scheduler).makespan)
    table = runs[["trace", "n", "scheduler"]].assign(real_s=runs.median_s, simdla_s=predicted)
    return table.assign(error=100 * (table.simdla_s / table.real_s - 1))


def verdicts(replayed, predicted):
    """Each figure and the most that is accepted of it, in percent."""
    errors = predicted.set_index("trace").error.abs()
    on_gpu = errors.index.str.startswith("rtx4070")
    return {
        "worst replay": (replayed.error.abs().max(), 5),
        "worst xeon24 run": (errors[~on_gpu].max(), 6),
        "rtx4070 dpotrf": (errors["rtx4070-dpotrf"], 5),
        "median of the rtx4070 runs": (errors[on_gpu].median(), 10),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    traces = parser.parse_args().traces
    warnings.simplefilter("ignore", simdla.SimdlaWarning)
    tables = replays(traces), predictions(traces)
    for table in tables:
        print(
            table.round({"real_s": 3, "simdla_s": 3, "error": 1}).to_string(index=False), end="\n\n"
        )
    figures = verdicts(*tables)
    for name, (figure, target) in figures.items():
        print(f"{name}: {figure:.1f} % (target: at most {target} %)")
    return 0 if all(figure <= target for figure, target in figures.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
