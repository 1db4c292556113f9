"""Rows of text laid out as a table, for the terminal and for `str()`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def table(align: str, rows: Iterable[Sequence[str]]) -> str:
    """Return rows as columns of text. `align` has a "<" or a ">" for each column."""
    cells = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)
        ).rstrip()
        for row in cells
    )


def _printable(text: str) -> str:
    """A name from a file must neither break a row nor drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
