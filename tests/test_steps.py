"""The packed forms of a flow say what its columns say."""

import copy
import pickle

import pytest
from random_cases import random_case
from toys import Sketch

from simdla.engine.steps import NEEDLESS, Steps
from simdla.graph.flow import FLUSH, JOIN, Flow

COLUMNS = ("form", "priority", "waits", "operands", "predecessors", "step_of_task", "calls")
COLUMNS += ("modes", "tile_names", "tile_bytes", "tile_has_home", "tile_has_content", "windows")
FLOWS = [Flow(), *(random_case(seed).graph._flow for seed in range(25))]
EXTREMES = [0, 1, 2**31 - 1, 2**31, 2**31 + 1, 2**32 - 1, 2**32, 2**53 + 1, 2**62 + 2**31]
EXTREMES += [-priority for priority in EXTREMES]


def columns(flow):
    return {name: list(getattr(flow, name)) for name in COLUMNS}


def successors(flow):
    found = [[] for _ in flow.form]
    sources = iter(list(flow.predecessors))
    for step, waits in enumerate(flow.waits):
        for _ in range(waits):
            found[next(sources)].append(step)
    return found


def records(steps):
    """Where each step's record starts."""
    found = [0]
    while found[-1] < steps.end:
        found.append(steps.after(found[-1]))
    assert found.pop() == steps.end
    return found


def test_the_flows_have_flushes_and_joins():
    assert {FLUSH, JOIN} <= {form for flow in FLOWS for form in flow.form}


@pytest.mark.parametrize("flow", FLOWS)
def test_each_record_holds_its_step(flow):
    steps = Steps(flow, True)
    places = records(steps)
    assert [steps.form(step) for step in places] == list(flow.form)
    assert [steps.priority(step) for step in places] == list(flow.priority)
    assert [steps.waits(step) - 1 for step in places] == list(flow.waits)
    tasks = [steps.task(places[index]) for index in flow.step_of_task]
    assert tasks == list(range(len(flow.step_of_task)))
    for step, tiles, waiting in zip(places, flow.tiles, successors(flow), strict=True):
        assert [steps.tile(step, position) for position in range(len(tiles))] == tiles
        edges = range(steps.first_edge(step), steps.after(step))
        assert [steps.successor(edge) for edge in edges] == [places[index] for index in waiting]


@pytest.mark.parametrize("flow", FLOWS)
def test_edges_are_the_predecessors_turned_round(flow):
    first, target = list(flow.edges.first), list(flow.edges.target)
    found = [target[first[step] : first[step + 1]] for step in range(len(flow.form))]
    assert found == successors(flow) == flow.successors


def test_a_record_holds_any_priority_that_a_job_can_add_up_to():
    steps = Steps(Sketch().task("k", times=len(EXTREMES)).build()._flow, True)
    for step, priority in zip(records(steps), EXTREMES, strict=True):
        steps.set_priority(step, priority)
    assert [steps.priority(step) for step in records(steps)] == EXTREMES


def test_priorities_can_be_left_out():
    flow = Sketch().task("k", priority=2**31 - 1).task("k", priority=-5).build()._flow
    steps = Steps(flow, False)
    assert [steps.priority(step) for step in records(steps)] == [0, 0]


def test_a_run_changes_its_steps_and_not_the_flow():
    flow = Sketch(a=1).task("k", RW="a", times=2).build()._flow
    before = columns(flow)
    steps = Steps(flow, True)
    second = steps.after(0)
    assert [steps.count_off(second), steps.count_off(second)] == [False, True]
    steps.make_needless(second)
    steps.set_priority(second, -7)
    assert (steps.form(second), steps.priority(second)) == (NEEDLESS, -7)
    assert columns(flow) == before


@pytest.mark.parametrize(
    "duplicate", [Flow.copy, copy.copy, copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))]
)
def test_a_copy_is_equal_and_shares_no_column(duplicate):
    for flow in FLOWS:
        before = columns(flow)
        other = duplicate(flow)
        assert columns(other) == before
        assert other.successors == flow.successors
        other.tile_names.append("new")
        for step in range(len(other.form)):
            other.priority[step] += 1
        assert columns(flow) == before
