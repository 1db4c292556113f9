"""Transfers as fluid flows that share links by weighted max-min fairness, as in SimGrid."""

from __future__ import annotations

from typing import Final

from mypy_extensions import i64

from simdla.engine.calendar import NEVER, Actor, Calendar, Thread
from simdla.engine.rows import TransferRow
from simdla.platform.machine import HOST, Machine, Path

# Shares are inverse to latency, so a route with none would take a whole link from the others.
LEAST_PENALTY_S: Final = 1e-6
MOST_SHARINGS_KEPT: Final = 4096


class Lane:
    """One path, with the figures that flows on it need. It carries one flow at a time."""

    def __init__(self, index: int, path: Path, machine: Machine) -> None:
        network = machine.network
        links = [machine.links[i] for i in path.links]
        latency: float = sum([link.latency for link in links], 0.0)
        self.index = index
        self.source: i64 = path.source
        self.destination: i64 = path.destination
        self.is_peer = path.source != HOST and path.destination != HOST
        self.latency: float = latency * network.latency_factor
        self.penalty: float = max(
            latency + sum([network.weight_s / link.bandwidth for link in links], 0.0),
            LEAST_PENALTY_S,
        )
        self.top_rate = NEVER
        if network.tcp_gamma > 0 and latency > 0:
            self.top_rate = network.tcp_gamma / (2 * latency)
        # How much of each link one byte per second on this lane takes.
        self.loads: dict[int, float] = {}
        for i in path.links:
            self.loads[i] = self.loads.get(i, 0.0) + 1.0
        for back in machine.paths:
            is_reverse = back.source == path.destination and back.destination == path.source
            if is_reverse and network.crosstraffic > 0:
                for i in back.links:
                    self.loads[i] = self.loads.get(i, 0.0) + network.crosstraffic

    def waits_for(self, earlier: Lane) -> bool:
        """Whether a transfer here starts only after one queued earlier on that lane has ended."""
        return (
            earlier is self
            or (self.is_peer and self._touches(earlier.destination))
            or (earlier.is_peer and earlier._touches(self.destination))
        )

    def _touches(self, memory: i64) -> bool:
        return memory == self.source or memory == self.destination


class Transfer:
    """One copy of a tile between two memories, while it is under way."""

    def __init__(self, lane: Lane, tile: int, size: int, driver: Thread) -> None:
        self.lane = lane
        self.row = TransferRow(tile, lane.index)
        self.driver = driver  # the thread to wake when it ends
        self.queued = NEVER
        self.start = NEVER
        self.end = NEVER
        self.blockers: i64 = 0  # the earlier transfers that it still waits for
        self.flows_at = NEVER  # when its latency is over
        self.left = float(size)
        self.rate = 0.0
        self.arrives = NEVER  # when it ends, if its rate stays


class Network(Actor):
    """All transfers under way."""

    def __init__(self, calendar: Calendar, machine: Machine) -> None:
        super().__init__(calendar)
        self.lanes = [Lane(i, path, machine) for i, path in enumerate(machine.paths)]
        self.unfinished: list[Transfer] = []  # oldest first
        self._capacities: list[float] = [
            link.bandwidth * machine.network.bandwidth_factor for link in machine.links
        ]
        self._flowing: list[Transfer] = []
        self._settled = 0.0  # the time at which each flow's `left` holds
        self._busy_lanes = 0  # a bit for each lane with a flow
        self._sharings: dict[int, list[float]] = {}  # each lane's rate, by `_busy_lanes`

    def send(self, transfer: Transfer) -> None:
        transfer.queued = transfer.row.queued = self.calendar.now
        for earlier in self.unfinished:
            if transfer.lane.waits_for(earlier.lane):
                transfer.blockers += 1
        self.unfinished.append(transfer)
        if transfer.blockers == 0:
            self._start(transfer)
            self.calendar.hasten(self, transfer.flows_at)

    def set_capacity(self, link: int, capacity: float) -> None:
        """Change a link's bytes per second from now on, for transfers under way too."""
        self._capacities[link] = capacity
        self._sharings.clear()
        self.calendar.hasten(self, self.calendar.now)

    def resume(self) -> float:
        now = self.calendar.now
        flowing = self._flowing
        position: i64 = 0
        while position < len(flowing):
            transfer = flowing[position]
            transfer.left -= transfer.rate * (now - self._settled)
            if transfer.arrives <= now:
                flowing.pop(position)
                self._end(transfer)
            else:
                position += 1
        self._settled = now
        due = NEVER
        for transfer in self.unfinished:
            if transfer.flows_at <= now:
                transfer.flows_at = NEVER
                flowing.append(transfer)
                self._busy_lanes ^= 1 << transfer.lane.index
            elif transfer.flows_at < due:
                due = transfer.flows_at
        if len(flowing) > 0:
            rates = self._rates()
            for transfer in flowing:
                transfer.rate = rates[transfer.lane.index]
                transfer.arrives = now + max(transfer.left, 0.0) / transfer.rate
                due = min(due, transfer.arrives)
        return due

    def _start(self, transfer: Transfer) -> None:
        transfer.start = transfer.row.start = self.calendar.now
        transfer.flows_at = transfer.start + transfer.lane.latency

    def _end(self, transfer: Transfer) -> None:
        transfer.end = transfer.row.end = self.calendar.now
        self._busy_lanes ^= 1 << transfer.lane.index
        unfinished = self.unfinished
        position: i64 = 0
        while unfinished[position] is not transfer:
            position += 1
        unfinished.pop(position)
        for i in range(position, len(unfinished)):
            later = unfinished[i]
            if later.lane.waits_for(transfer.lane):
                later.blockers -= 1
                if later.blockers == 0:
                    self._start(later)
        transfer.driver.wake()

    def _rates(self) -> list[float]:
        rates = self._sharings.get(self._busy_lanes)
        if rates is None:
            if len(self._sharings) >= MOST_SHARINGS_KEPT:
                self._sharings.clear()
            busy = [lane for lane in self.lanes if (self._busy_lanes >> lane.index) & 1]
            rates = [0.0] * len(self.lanes)
            share(busy, self._capacities, rates)
            self._sharings[self._busy_lanes] = rates
        return rates


def share(lanes: list[Lane], capacities: list[float], rates: list[float]) -> None:
    """Fill in the rate of one flow on each lane.

    A level rises from 0, and each flow gets the level over its penalty. A flow stops rising
    when one of its links is full, or at its own top rate.
    """
    left = list(capacities)
    while len(lanes) > 0:
        demands: dict[int, float] = {}
        level = NEVER
        for lane in lanes:
            level = min(level, lane.top_rate * lane.penalty)
            for link, load in lane.loads.items():
                demands[link] = demands.get(link, 0.0) + load / lane.penalty
        for link, demand in demands.items():
            level = min(level, left[link] / demand)
        reach = level * (1 + 1e-12)
        full = {link for link, demand in demands.items() if left[link] / demand <= reach}
        rising: list[Lane] = []
        for lane in lanes:
            if lane.top_rate * lane.penalty <= reach or not full.isdisjoint(lane.loads):
                rates[lane.index] = level / lane.penalty
                for link, load in lane.loads.items():
                    left[link] -= load * rates[lane.index]
            else:
                rising.append(lane)
        lanes = rising
