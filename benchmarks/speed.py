"""Time simdla against a bare SimPy loop in the same process, in CPU seconds.

Exits with 1 if a target is missed. Run it on an installed, compiled build.
"""

import argparse
import gc
import statistics
import sys
import time

import simpy

import simdla
from simdla import algorithms

YARDSTICK_PROCESSES = 32
YARDSTICK_ROUNDS = 1000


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


def standard_case(platform, scheduler):
    """From building the graph to having the makespan."""
    graph = algorithms.potrf(n=64000, nb=1600, precision="d", uplo="lower")
    if simdla.simulate(graph, platform, scheduler).makespan <= 0:
        raise RuntimeError("the standard case took no time")
    return len(graph)


def rate(work):
    """Tasks per CPU second."""
    gc.collect()
    began = time.process_time()
    tasks = work()
    return tasks / (time.process_time() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=15)
    repeats = parser.parse_args().repeats
    platform = simdla.load_platform("sirocco-v100").replace(cpus=38, gpus=2)
    # name: (work, the least ratio to the yardstick that is accepted)
    cases = {"standard case": (lambda: standard_case(platform, "dmdas"), 1.0)}
    met = True
    for name, (work, target) in cases.items():
        # Pairs taken in turn share whatever else the machine is doing.
        pairs = [(rate(work), rate(yardstick)) for _ in range(repeats)]
        ratio = statistics.median(ours / bare for ours, bare in pairs)
        ours, bare = map(statistics.median, zip(*pairs, strict=True))
        print(
            f"{name}: {ours:,.0f} tasks/s, yardstick {bare:,.0f} tasks/s, "
            f"ratio {ratio:.2f} (target: at least {target:g})"
        )
        met = met and ratio >= target
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
