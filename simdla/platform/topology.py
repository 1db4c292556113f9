"""Links and routes: checking them, deriving a GPU's own, and cloning them for added GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from simdla.errors import SimdlaError, unknown_name
from simdla.platform.machine import Link, Path
from simdla.platform.parts import HOST_NAME, Gpu, Route, gpu_name

#: For a GPU known only by its model: the share of its link's nominal rate that copies reach,
#: which is about what the bundled machines measure, and their usual latency.
NOMINAL_SHARE = 0.75
DEFAULT_LATENCY = 10e-6
#: What importers assume of a GPU about which their files say nothing.
DEFAULT_BANDWIDTH = 12e9
DEFAULT_GPU_MEMORY = 16 * 2**30


class Topology:
    """A platform's links and routes, checked, with a way to and from the host for every GPU."""

    def __init__(self, gpus: Sequence[Gpu], links: Sequence[Link], routes: Sequence[Route]) -> None:
        self._gpus = [gpu_name(index) for index in range(len(gpus))]
        self._links: dict[str, Link] = {}
        self._routes: dict[tuple[str, str], Route] = {}
        #: For cloning: the GPUs that every route over a link has as an end, and the copies made.
        self._owners: dict[str, set[str]] = {}
        self._copies: dict[tuple[str, tuple[str, ...]], str] = {}
        #: The GPUs whose host link is assumed from the catalogue, by index.
        self.assumed: dict[int, Link] = {}
        for link in links:
            if link.name in self._links:
                raise SimdlaError(f"two links are called {link.name!r}. Rename one.")
            self._links[link.name] = link
        for route in routes:
            self._add_given(route)
        for index, gpu in enumerate(gpus):
            self._connect(index, gpu)

    def resolve(self, gpus: int) -> tuple[tuple[Link, ...], tuple[Path, ...]]:
        """Return the links and paths of the first `gpus` GPUs, cloning the last one if need be."""
        if gpus > len(self._gpus):
            self._grow(gpus)
        memories = {HOST_NAME: 0} | {gpu_name(index): index + 1 for index in range(gpus)}
        routes = [r for ends, r in self._routes.items() if all(end in memories for end in ends)]
        routes.sort(key=lambda route: (memories[route.source], memories[route.destination]))
        used = {name for route in routes for name in route.links}
        links = tuple(link for name, link in self._links.items() if name in used)
        indices = {link.name: index for index, link in enumerate(links)}
        paths = []
        for route in routes:
            crossed = [self._links[name] for name in route.links]
            latency = route.expected_latency
            paths.append(
                Path(
                    memories[route.source],
                    memories[route.destination],
                    tuple(indices[name] for name in route.links),
                    route.expected_bandwidth or min(link.bandwidth for link in crossed),
                    sum(link.latency for link in crossed) if latency is None else latency,
                )
            )
        return links, tuple(paths)

    def _add_given(self, route: Route) -> None:
        memories = [HOST_NAME, *self._gpus]
        for end in (route.source, route.destination):
            if end not in memories:
                raise SimdlaError(f"{route}: {unknown_name('memory', end, memories)}")
        for name in route.links:
            if name not in self._links:
                raise SimdlaError(f"{route}: {unknown_name('link', name, self._links)}")
        if (route.source, route.destination) in self._routes:
            raise SimdlaError(f"{route} is given twice. Remove one.")
        self._routes[route.source, route.destination] = route

    def _connect(self, index: int, gpu: Gpu) -> None:
        name = gpu_name(index)
        ways = [(HOST_NAME, name), (name, HOST_NAME)]
        missing = [way for way in ways if way not in self._routes]
        if len(missing) == 1:
            source, destination = missing[0]
            raise SimdlaError(
                f"there is a route from {destination} to {source}, but none back. Add it."
            )
        if not missing:
            if gpu.bandwidth is not None or gpu.latency is not None:
                raise SimdlaError(
                    f"{name} has both routes to the host and a bandwidth or latency of its own. "
                    "Keep one or the other."
                )
            return
        bandwidth = gpu.bandwidth
        if bandwidth is None:
            nominal = gpu.spec.host_bandwidth if gpu.spec else None
            if nominal is None:
                raise SimdlaError(
                    f"{name} has no link to the host. Give it a bandwidth, or routes both ways."
                )
            bandwidth = NOMINAL_SHARE * nominal
        latency = DEFAULT_LATENCY if gpu.latency is None else gpu.latency
        for source, destination in ways:
            link = self._add_link(Link(f"{source}-{destination}", bandwidth, latency))
            self._routes[source, destination] = Route(source, destination, (link.name,))
            if gpu.bandwidth is None:
                self.assumed[index] = link

    def _add_link(self, link: Link) -> Link:
        while link.name in self._links:
            link = replace(link, name=link.name + "'")
        self._links[link.name] = link
        return link

    def _grow(self, count: int) -> None:
        """Add clones of the last GPU. A link is a GPU's own if only its routes cross it."""
        *others, last = self._gpus
        for ends, route in self._routes.items():
            for name in route.links:
                self._owners.setdefault(name, set(ends) - {HOST_NAME}).intersection_update(ends)
        originals = [route for ends, route in self._routes.items() if last in ends]
        peers = [peer for peer in others if {(peer, last), (last, peer)} <= self._routes.keys()]
        twins = [last]
        for clone in map(gpu_name, range(len(self._gpus), count)):
            for route in originals:
                way = (clone, route.destination) if route.source == last else (route.source, clone)
                self._add_like(route, way, [self._copy(name, clone) for name in route.links])
            for twin in twins if peers else ():
                self._join_twins(twin, clone, peers[-1])
            twins.append(clone)

    def _join_twins(self, first: str, second: str, peer: str) -> None:
        """Let two copies of the last GPU talk as it does with `peer`."""
        last = self._gpus[-1]
        inward, outward = self._routes[peer, last], self._routes[last, peer]
        for way in ((first, second), (second, first)):
            links = [self._copy(n, way[0]) for n in outward.links if self._owners[n] == {last}]
            for name in inward.links:
                if self._owners[name] == {last}:
                    links.append(self._copy(name, way[1]))
                elif self._owners[name] != {peer}:
                    # A pair's link serves both ways only if its original does.
                    pair = (first, second) if name in outward.links else way
                    links.append(self._copy(name, *pair))
            self._add_like(inward, way, links or inward.links)

    def _add_like(self, route: Route, way: tuple[str, str], links: Sequence[str]) -> None:
        self._routes[way] = replace(route, source=way[0], destination=way[1], links=tuple(links))

    def _copy(self, name: str, *gpus: str) -> str:
        """Return the link that stands for `name` when `gpus` stand for the last GPU."""
        last = self._gpus[-1]
        if last not in self._owners[name] or gpus == (last,):
            return name
        if (name, gpus) not in self._copies:
            link = replace(self._links[name], name=f"{name} for {'-'.join(gpus)}")
            self._copies[name, gpus] = self._add_link(link).name
        return self._copies[name, gpus]
