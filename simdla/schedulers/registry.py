"""The built-in policies by name."""

from __future__ import annotations

from collections.abc import Callable

from simdla.engine.policy import Policy
from simdla.engine.view import View
from simdla.errors import unknown_name
from simdla.schedulers.deque_model import DequeModel
from simdla.schedulers.eager import SharedQueue
from simdla.schedulers.lottery import Lottery
from simdla.schedulers.stealing import Stealing

_DESCRIPTIONS = {
    "eager": "one shared queue, oldest task first",
    "prio": "one shared queue, by priority",
    "random": "a random worker, GPUs being likelier",
    "ws": "work stealing",
    "lws": "work stealing; the default without GPUs",
    "dm": "the worker expected to end it first, transfers aside",
    "dmda": "as dm, counting transfers",
    "dmdap": "as dmda, with queues by priority",
    "dmdar": "as dmda, running first the task whose data is readiest",
    "dmdas": "as dmdar, with queues by priority; the default with GPUs",
    "dmdasd": "as dmdas, expecting a task to wait only for more urgent ones",
}


def names() -> tuple[str, ...]:
    """Return the names of the built-in policies."""
    return tuple(_DESCRIPTIONS)


def describe(name: str) -> str:
    """Return one line on a built-in policy."""
    return _DESCRIPTIONS[checked_name(name)]


def checked_name(name: object) -> str:
    if not isinstance(name, str) or name.lower() not in _DESCRIPTIONS:
        raise unknown_name("scheduler", name, _DESCRIPTIONS)
    return name.lower()


def factory(name: str, seed: int) -> Callable[[View], Policy]:
    """Return what makes a run's own instance of a built-in policy."""
    if name in ("eager", "prio"):
        return lambda view: SharedQueue(name, view, name == "prio")
    if name in ("ws", "lws"):
        return lambda view: Stealing(name, view)
    if name == "random":
        return lambda view: Lottery(name, view, seed)
    return lambda view: DequeModel(name, view, 1.0, 1.0)
