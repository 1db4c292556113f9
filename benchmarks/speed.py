"""Time simdla against a bare SimPy loop in the same process, in CPU seconds.

Exits with 1 if a target is missed. Goals are printed and not judged. Run it on an installed,
compiled build, on Linux or macOS.
"""

import argparse
import gc
import resource
import statistics
import sys
import time
from functools import partial

import simpy

import simdla
from simdla import algorithms, schedulers

YARDSTICK_PROCESSES = 32
YARDSTICK_ROUNDS = 1000

# Matrices are this many tiles of 1600 wide.
STANDARD_TILES = 40
LARGE_TILES = 100
MILLION_TASK_TILES = 181
GROWTH_TILES = {"potrf": (40, 70, 100), "gemm": (22, 39, 55), "geqrf": (30, 52, 75)}


class Greedy(simdla.Scheduler):
    """The example of `simdla.Scheduler`: two questions for each worker and task."""

    patience = 1.0

    def place(self, task):
        view = self.view

        def cost(worker):
            wait = view.transfer_time(task, worker)
            return view.end_time(task, worker) + self.patience * wait

        return min(view.capable(task), key=cost)


def yardstick():
    """Each process gets from its own store, waits, and puts to the next: one task a round."""
    env = simpy.Environment()
    stores = [simpy.Store(env) for _ in range(YARDSTICK_PROCESSES)]

    def process(own, following):
        for _ in range(YARDSTICK_ROUNDS):
            token = yield own.get()
            yield env.timeout(1.0)
            yield following.put(token)

    for index, store in enumerate(stores):
        store.put(index)
        env.process(process(store, stores[(index + 1) % len(stores)]))
    env.run()
    return YARDSTICK_PROCESSES * YARDSTICK_ROUNDS


def case(platform, scheduler="dmdas", tiles=STANDARD_TILES, op="potrf"):
    """From building the graph to having the makespan. By default, the standard case."""
    graph = algorithms.get(op)(n=1600 * tiles, nb=1600, precision="d")
    if simdla.simulate(graph, platform, scheduler).makespan <= 0:
        raise RuntimeError(f"{op} took no time")
    return len(graph)


def rate(work):
    """Tasks per CPU second."""
    gc.collect()
    began = time.process_time()
    tasks = work()
    return tasks / (time.process_time() - began)


def compare(first, second, repeats):
    """The median rate of each, and the median ratio of the first's to the second's."""
    # Pairs taken in turn share whatever else the machine is doing.
    pairs = [(rate(first), rate(second)) for _ in range(repeats)]
    ratio = statistics.median(a / b for a, b in pairs)
    return *map(statistics.median, zip(*pairs, strict=True)), ratio


def meets_ratio(name, work, repeats, target, goal=None):
    ours, bare, ratio = compare(work, yardstick, repeats)
    aims = f"target: at least {target:g}" + ("" if goal is None else f"; goal: {goal:g}")
    print(f"{name}: {ours:,.0f} tasks/s, yardstick {bare:,.0f} tasks/s, ratio {ratio:.2f} ({aims})")
    return ratio >= target


def print_scaling(standard):
    small, large, ratio = compare(standard, partial(standard, tiles=LARGE_TILES), 3)
    print(
        f"{LARGE_TILES} x {LARGE_TILES} tiles: {1e6 / large:.1f} us a task against "
        f"{1e6 / small:.1f}, ratio {ratio:.2f} (goal: at most 2)"
    )


def meets_memory(standard, target_mb):
    """Judges the whole process's peak, so nothing larger may have run before."""
    gc.collect()
    tasks = standard(tiles=MILLION_TASK_TILES)
    unit = 1 if sys.platform == "darwin" else 1024
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    print(f"{tasks:,} tasks: {peak_mb:.0f} MB at the peak (target: at most {target_mb})")
    return peak_mb <= target_mb


def print_growth(standard):
    print("us a task at about 10,000, 60,000 and 170,000 tasks (goal: no growth):")
    runs = [("potrf", name) for name in schedulers.names()]
    for op, name in [*runs, ("gemm", "dmdas"), ("geqrf", "dmdas")]:
        rates = [rate(partial(standard, name, tiles, op)) for tiles in GROWTH_TILES[op]]
        print(f"  {op:6} {name:11}" + "".join(f"{1e6 / each:7.1f}" for each in rates))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=15, help="pairs against the yardstick")
    parser.add_argument("--quick", action="store_true", help="leave out the large cases")
    parser.add_argument("--growth", action="store_true", help="time each scheduler at three sizes")
    options = parser.parse_args()
    standard = partial(case, simdla.load_platform("sirocco-v100").replace(cpus=38, gpus=2))
    met = [
        meets_ratio("standard case", standard, options.repeats, target=1.0, goal=3.0),
        meets_ratio("policy in Python", partial(standard, Greedy), options.repeats, target=0.15),
    ]
    if not options.quick:
        print_scaling(standard)
        met.append(meets_memory(standard, target_mb=800))
    if options.growth:
        print_growth(standard)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
