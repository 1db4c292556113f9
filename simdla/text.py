"""Rows of text laid out as a table, for the terminal and for `str()`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def table(align: str, rows: Iterable[Sequence[str]]) -> str:
    """Return rows as columns of text. `align` has a "<" or a ">" for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)
        ).rstrip()
        for row in cells
    )


def printable(text: str) -> str:
    """Escape what would let a name from a file break a row or drive the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
