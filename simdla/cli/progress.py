"""The progress bar of every command that takes long."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CELLS = 24
_REDRAW_S = 0.1


@contextmanager
def bar(noun: str = "runs", *, per: int = 1) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total) that draws on standard error, if that is a terminal.

    It shows `per` of them as one `noun`. The bar is wiped however the work ends, so that an answer
    or an error stands alone.
    """
    stream, began = sys.stderr, time.monotonic()
    shown = stream is not None and stream.isatty()
    width, drawn = 0, began

    def update(done: int, total: int) -> None:
        nonlocal width, drawn
        now, done, total = time.monotonic(), math.ceil(done / per), math.ceil(total / per)
        if not shown or not done or (width and now - drawn < _REDRAW_S):
            return
        minutes, seconds = divmod(round((now - began) * (total - done) / done), 60)
        cells = "#" * (_CELLS * done // total)
        line = f"[{cells:-<{_CELLS}}] {done:,}/{total:,} {noun}, {minutes}:{seconds:02} left"
        width, drawn = max(width, len(line)), now
        print(f"\r{line:<{width}}", end="", file=stream, flush=True)

    try:
        yield update
    finally:
        if width:
            print(f"\r{'':<{width}}\r", end="", file=stream, flush=True)
