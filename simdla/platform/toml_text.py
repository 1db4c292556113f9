"""Parsing the TOML that users bring: platforms, GPU catalogues and prices."""

from __future__ import annotations

import re
import tomllib
from typing import Any

#: tomllib takes time and memory that grow with the square of a dotted key's length.
_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){100}""")


def parse_toml(text: str) -> dict[str, Any]:
    """Return the document, or raise `ValueError` or `RecursionError`, as tomllib does."""
    if found := _ENDLESS_KEY.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise ValueError(f"A key has over 100 dotted parts (at line {line})")
    return tomllib.loads(text)
