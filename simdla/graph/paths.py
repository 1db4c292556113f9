"""Longest paths through a flow (compiled)."""

from __future__ import annotations

from simdla.graph.flow import COMMUTES, SCRATCH, WRITES, Flow


def upward_ranks(flow: Flow, seconds: list[float], seconds_per_byte: float) -> list[float]:
    """Per step, the longest way from its start to the end, given the `seconds` of each form.

    What a task writes takes `seconds_per_byte` to reach its successors. Commuting tasks run one
    at a time, so they count as a chain in submission order.
    """
    ranks = [0.0] * len(flow.form)
    next_commuting = [0.0] * len(flow.tile_bytes)  # per tile, that task's rank
    for step in range(len(ranks) - 1, -1, -1):
        after = 0.0
        for successor in flow.successors_of(step):
            after = max(after, ranks[successor])
        form = flow.form[step]
        if form < 0:
            ranks[step] = after
            continue
        modes = flow.modes[form]
        tiles = flow.tiles_of(step)
        written = 0
        for i, tile in enumerate(tiles):
            if modes[i] & WRITES:
                written += flow.tile_bytes[tile]
            if modes[i] & COMMUTES:
                after = max(after, next_commuting[tile])
        ranks[step] = seconds[form] + (after + written * seconds_per_byte if after > 0 else 0.0)
        for i, tile in enumerate(tiles):
            if modes[i] != SCRATCH:
                next_commuting[tile] = ranks[step] if modes[i] & COMMUTES else 0.0
    return ranks
