"""A sequential task flow in columns, and the dependencies that its order implies (compiled).

A *step* is a task, a flush or a join. A join stands between two groups of accesses to a tile,
so that m writers followed by n readers take m + n edges rather than m × n. Nothing here checks
its input: `GraphBuilder` and the algorithms do.
"""

from __future__ import annotations

from typing import Any, Final

from mypy_extensions import i64, mypyc_attr

from simdla import _gc, _signals
from simdla.kernels.model import Call

# `Access` as plain bits.
READS: Final = 1
WRITES: Final = 2
COMMUTES: Final = 4
SCRATCH: Final = 8

# What `Flow.form` holds for the steps that are not tasks.
FLUSH: Final = -1
JOIN: Final = -2

#: An int that goes into many lists. Typed as `int`, compiled code would allocate a copy for each,
#: and a graph would take half as much memory again.
SharedInt = Any


def allow_interrupt(turn: i64) -> None:
    """Call this on each turn of a compiled loop over steps, or Ctrl-C would wait for its end."""
    if turn & 4095 == 0:
        _signals.let_in()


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
        self.waits: list[int] = []  # the number of predecessors
        self.task_of_step: list[int] = []  # -1 for flushes and joins
        # Each step's tiles, and each step's predecessors, end to end. A list for every step would
        # cost more time and memory than all the rest.
        self.operands: list[int] = []
        self.predecessors: list[int] = []
        # Per task.
        self.step_of_task: list[int] = []
        # From a step onwards: pause submission above `high` unfinished steps, until `low` remain.
        self.windows: list[tuple[int, int, int]] = []  # (step, low, high)
        self._tiles: list[list[int]] = []
        self._successors: list[list[int]] = []

    @property
    def tiles(self) -> list[list[int]]:
        """Per step, `tiles_of`. It is made on first use."""
        if len(self._tiles) != len(self.form):
            tiles: list[list[int]] = []
            first = 0
            with _gc.paused():
                for form in self.form:
                    count = len(self.modes[form]) if form >= 0 else 1 if form == FLUSH else 0
                    tiles.append(self.operands[first : first + count])
                    first += count
            self._tiles = tiles
        return self._tiles

    @property
    def successors(self) -> list[list[int]]:
        """Per step, `successors_of`. It is made on first use."""
        if len(self._successors) != len(self.form):
            with _gc.paused():
                successors: list[list[int]] = [[] for _ in self.form]
            first = 0
            for index, count in enumerate(self.waits):
                step: SharedInt = index
                for edge in range(first, first + count):
                    successors[self.predecessors[edge]].append(step)
                first += count
            self._successors = successors
        return self._successors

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
        other.operands = self.operands.copy()
        other.predecessors = self.predecessors.copy()
        other.waits = self.waits.copy()
        other.task_of_step = self.task_of_step.copy()
        other.step_of_task = self.step_of_task.copy()
        other.windows = self.windows.copy()
        return other


class Group:
    """The latest accesses to one tile that need no order among themselves."""

    def __init__(self) -> None:
        self.mode: i64 = 0
        self.task: i64 = -1  # the one being added, while it has entered and not yet joined
        self.members: list[SharedInt] = []
        # The step that ends once the whole group before this one has, if there is such a group.
        self.after: SharedInt | None = None


class Recorder:
    """Appends to a `Flow`, and works out each step's dependencies as it comes."""

    def __init__(self) -> None:
        self.flow = Flow()
        self._groups: list[Group] = []
        self._forms: dict[object, int] = {}
        # One object for each number, which takes a third off the memory of a graph.
        self._numbers: list[SharedInt] = []
        self._priorities: dict[object, SharedInt] = {}
        self._latest_successor: list[SharedInt] = []  # per step, so that no edge is made twice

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

    def add_task(self, form: int, tiles: list[SharedInt], priority: int) -> int:
        """Submit a task and return its id. A tile named twice must have one mode both times."""
        flow = self.flow
        modes = flow.modes[form]
        task: i64 = len(flow.step_of_task)
        count: i64 = len(tiles)
        for i in range(count):
            index: i64 = tiles[i]
            group = self._groups[index]
            mode: i64 = modes[i]
            if mode != SCRATCH and group.task != task:
                group.task = task
                self._enter(group, mode)
        step = self._add_step(form, priority, task)
        flow.step_of_task.append(step)
        waits: i64 = 0
        for tile in tiles:
            flow.operands.append(tile)
            index = tile
            group = self._groups[index]
            if group.task == task:
                group.task = -1
                waits += self._join(group, step)
        flow.waits.append(waits)
        return task

    def add_dependency(self, earlier_task: int) -> None:
        """Make the task just submitted wait for an earlier one, whatever their tiles."""
        steps: list[SharedInt] = self.flow.step_of_task
        self.flow.waits[-1] += self._add_edge(steps[earlier_task], steps[-1])

    def add_flush(self, tile: int) -> None:
        """Submit a flush, which is ordered as a read. An untouched tile needs none."""
        group = self._groups[tile]
        if group.mode != 0:
            self._enter(group, READS)
            self.flow.operands.append(tile)
            self.flow.waits.append(self._join(group, self._add_step(FLUSH, 0, -1)))

    def set_window(self, low: int, high: int) -> None:
        self.flow.windows.append((len(self.flow.form), low, high))

    def _enter(self, group: Group, mode: i64) -> None:
        """Open a new group, unless an access in this mode can share the current one."""
        if mode == group.mode and (mode == READS or (mode & COMMUTES) != 0):
            return
        members = group.members
        if len(members) == 1:
            group.after = members[0]
        elif len(members) > 1:
            group.after = self._add_step(JOIN, 0, -1)
            self.flow.predecessors.extend(members)
            self.flow.waits.append(len(members))
        members.clear()
        group.mode = mode

    def _join(self, group: Group, step: SharedInt) -> i64:
        """Make the latest step a member, and return how many edges that adds."""
        group.members.append(step)
        return 0 if group.after is None else self._add_edge(group.after, step)

    def _add_step(self, form: int, priority: SharedInt, task: i64) -> SharedInt:
        """The caller then adds the step's operands and edges, and its entry in `waits`."""
        flow = self.flow
        step: SharedInt = len(flow.form)
        self._numbers.append(step)
        allow_interrupt(len(flow.form))
        flow.form.append(form)
        shared: SharedInt = self._priorities.setdefault(priority, priority)
        flow.priority.append(shared)
        number: SharedInt = -1
        if task >= 0:
            number = self._numbers[task]
        flow.task_of_step.append(number)
        self._latest_successor.append(None)
        return step

    def _add_edge(self, source: SharedInt, target: SharedInt) -> i64:
        """Add an edge to the latest step unless it is there, and return how many were added."""
        index: i64 = source
        if self._latest_successor[index] is target:
            return 0
        self._latest_successor[index] = target
        self.flow.predecessors.append(source)
        return 1
