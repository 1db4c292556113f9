"""A sequential task flow in columns, and the dependencies that its order implies (compiled).

A *step* is a task, a flush or a join. A join stands between two groups of accesses to a tile,
so that m writers followed by n readers take m + n edges rather than m × n. Nothing here checks
its input: `GraphBuilder` and the algorithms do.
"""

from __future__ import annotations

from typing import Any, Final

from mypy_extensions import mypyc_attr

from simdla.kernels.model import Call

# `Access` as plain bits.
READS: Final = 1
WRITES: Final = 2
COMMUTES: Final = 4
SCRATCH: Final = 8

# What `Flow.form` holds for the steps that are not tasks.
FLUSH: Final = -1
JOIN: Final = -2

NO_STEP: Final = -1
NO_TILES: Final[list[int]] = []

#: An int that goes into many lists. Typed as `int`, compiled code would allocate a copy for each,
#: and a graph would take half as much memory again.
SharedInt = Any


@mypyc_attr(serializable=True)
class Flow:
    """The tiles and steps of a graph. It never changes once its `Recorder` is done."""

    def __init__(self) -> None:
        # Per form, which is a call with the access mode of each operand.
        self.calls: list[Call] = []
        self.modes: list[list[int]] = []
        # Per tile.
        self.tile_names: list[str] = []
        self.tile_bytes: list[int] = []
        self.tile_has_home: list[bool] = []  # whether a flush writes it back to host memory
        self.tile_has_content: list[bool] = []  # whether it starts valid in host memory
        # Per step, in submission order. Every edge points forwards.
        self.form: list[int] = []
        self.priority: list[int] = []
        self.tiles: list[list[int]] = []
        self.successors: list[list[int]] = []  # in the order the edges were made
        self.waits: list[int] = []  # the number of predecessors
        self.task_of_step: list[int] = []  # -1 for flushes and joins
        # Per task.
        self.step_of_task: list[int] = []
        # From a step onwards: pause submission above `high` unfinished steps, until `low` remain.
        self.windows: list[tuple[int, int, int]] = []  # (step, low, high)

    def call_of(self, step: int) -> Call:
        return self.calls[self.form[step]]

    def priority_of(self, step: int) -> int:
        return self.priority[step]

    def tiles_of(self, step: int) -> list[int]:
        """A step's operands. The list is not the caller's to change."""
        return self.tiles[step]

    def successors_of(self, step: int) -> list[int]:
        """The steps that wait for this one, in rising order. The list is not the caller's."""
        return self.successors[step]

    def copy(self) -> Flow:
        """Return a flow that further recording into this one leaves as it is."""
        other = Flow()
        other.calls = self.calls.copy()
        other.modes = self.modes.copy()
        other.tile_names = self.tile_names.copy()
        other.tile_bytes = self.tile_bytes.copy()
        other.tile_has_home = self.tile_has_home.copy()
        other.tile_has_content = self.tile_has_content.copy()
        other.form = self.form.copy()
        other.priority = self.priority.copy()
        other.tiles = self.tiles.copy()
        other.successors = [successors.copy() for successors in self.successors]
        other.waits = self.waits.copy()
        other.task_of_step = self.task_of_step.copy()
        other.step_of_task = self.step_of_task.copy()
        other.windows = self.windows.copy()
        return other


class Group:
    """The latest accesses to one tile that need no order among themselves."""

    def __init__(self) -> None:
        self.mode = 0
        self.members: list[int] = []
        self.after = NO_STEP  # the step that ends once the whole group before this one has


class Recorder:
    """Appends to a `Flow`, and works out each step's dependencies as it comes."""

    def __init__(self) -> None:
        self.flow = Flow()
        self._groups: list[Group] = []
        self._forms: dict[object, int] = {}

    def add_tile(self, name: str, size: int, has_home: bool, has_content: bool) -> int:
        flow = self.flow
        flow.tile_names.append(name)
        flow.tile_bytes.append(size)
        flow.tile_has_home.append(has_home)
        flow.tile_has_content.append(has_content)
        self._groups.append(Group())
        return len(self._groups) - 1

    def add_form(self, call: Call, modes: list[int]) -> int:
        """Return the index of this call with these access modes, adding it if it is new."""
        key = (call, tuple(modes))
        form = self._forms.get(key)
        if form is None:
            form = self._forms[key] = len(self.flow.calls)
            self.flow.calls.append(call)
            self.flow.modes.append([int(mode) for mode in modes])
        return form

    def add_task(self, form: int, tiles: list[int], priority: int) -> int:
        """Submit a task and return its id. A tile named twice must have one mode both times."""
        flow = self.flow
        modes = flow.modes[form]
        for i in range(len(tiles)):
            if modes[i] != SCRATCH and is_first(tiles, i):
                self._enter(self._groups[tiles[i]], modes[i])
        task = len(flow.step_of_task)
        step: SharedInt = self._add_step(form, tiles, priority, task)
        flow.step_of_task.append(step)
        for i in range(len(tiles)):
            if modes[i] != SCRATCH and is_first(tiles, i):
                self._join(self._groups[tiles[i]], step)
        return task

    def add_dependency(self, earlier_task: int) -> None:
        """Make the task just submitted wait for an earlier one, whatever their tiles."""
        steps = self.flow.step_of_task
        self._add_edge(steps[earlier_task], steps[-1])

    def add_flush(self, tile: int) -> None:
        """Submit a flush, which is ordered as a read. An untouched tile needs none."""
        group = self._groups[tile]
        if group.mode != 0:
            self._enter(group, READS)
            self._join(group, self._add_step(FLUSH, [tile], 0, -1))

    def set_window(self, low: int, high: int) -> None:
        self.flow.windows.append((len(self.flow.form), low, high))

    def _enter(self, group: Group, mode: int) -> None:
        """Open a new group, unless an access in this mode can share the current one."""
        if mode == group.mode and (mode == READS or (mode & COMMUTES) != 0):
            return
        members = group.members
        if len(members) == 1:
            group.after = members[0]
        elif len(members) > 1:
            join: SharedInt = self._add_step(JOIN, NO_TILES, 0, -1)
            for member in members:
                self._add_edge(member, join)
            group.after = join
        members.clear()
        group.mode = mode

    def _join(self, group: Group, step: SharedInt) -> None:
        if group.after != NO_STEP:
            self._add_edge(group.after, step)
        group.members.append(step)

    def _add_step(self, form: int, tiles: list[int], priority: int, task: int) -> int:
        flow = self.flow
        flow.form.append(form)
        flow.priority.append(priority)
        flow.tiles.append(tiles)
        flow.successors.append([])
        flow.waits.append(0)
        flow.task_of_step.append(task)
        return len(flow.form) - 1

    def _add_edge(self, source: int, target: SharedInt) -> None:
        successors = self.flow.successors[source]
        step: int = target
        if len(successors) == 0 or successors[-1] != step:
            successors.append(target)
            self.flow.waits[step] += 1


def is_first(tiles: list[int], position: int) -> bool:
    """Whether no earlier operand is the same tile."""
    for i in range(position):  # noqa: SIM110 (a plain loop compiles to far less)
        if tiles[i] == tiles[position]:
            return False
    return True
