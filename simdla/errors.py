"""The errors and warnings that users meet, and the checks that most input shares."""

from __future__ import annotations

import difflib
import math
import numbers
from collections.abc import Iterable


class SimdlaError(Exception):
    """Something that the caller can put right. The message gives the cause and the remedy."""


class SimdlaWarning(UserWarning):
    """The answer stands, but rests on something doubtful."""


def unknown_name(what: str, name: object, valid: Iterable[str]) -> SimdlaError:
    """Return the error for a name that is none of `valid`, with the nearest match."""
    names = list(valid)
    by_lower = {each.lower(): each for each in names}
    text = str(name).lower()
    # By letters alone, "h100" is nearer to "v100" than to "h100-sxm".
    longer = [each for each in by_lower if each.startswith(f"{text}-")]
    nearest = longer or difflib.get_close_matches(text, by_lower, n=1, cutoff=0.5)
    hint = f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
    return SimdlaError(f"unknown {what} {name!r}.{hint} Valid: {', '.join(names) or 'none'}.")


def whole_number(what: str, value: object, minimum: int | None = None) -> int:
    """Return `value` as a plain int, which compiled code needs; numpy integers are welcome."""
    if type(value) is int:
        number = value
    elif isinstance(value, numbers.Real) and not isinstance(value, bool) and value % 1 == 0:
        number = int(math.floor(value))  # noqa: RUF046 (numpy and Fraction give their own types)
    else:
        raise SimdlaError(f"{what} must be a whole number, not {value!r}.")
    if minimum is not None and number < minimum:
        raise SimdlaError(f"{what} must be at least {minimum}, not {number}.")
    return number


def checked_name(what: str, value: object) -> str:
    """Return `value` as a plain str, if it is text that is not blank."""
    if not isinstance(value, str) or not value.strip():
        raise SimdlaError(f"{what} must be some text, not {value!r}.")
    return str(value)


def flag(what: str, value: object) -> bool:
    """Return `value` as a plain bool; numpy's are welcome."""
    if getattr(value, "ndim", 0) != 0 or value not in (True, False):
        raise SimdlaError(f"{what} must be True or False, not {value!r}.")
    return bool(value)


def real_number(what: str, value: object, *, positive: bool = False) -> float:
    """Return `value` as a finite float that is not negative, nor zero if `positive`."""
    if isinstance(value, int) and value.bit_length() > 1023:
        raise SimdlaError(f"{what} is too large.")
    if not isinstance(value, numbers.Real) or isinstance(value, bool) or not math.isfinite(value):
        raise SimdlaError(f"{what} must be a finite number, not {value!r}.")
    number = float(value)
    if number < 0 or (positive and number == 0):
        raise SimdlaError(f"{what} must be {'above' if positive else 'at least'} 0, not {value}.")
    return number


def check_progress(progress: object) -> None:
    """Refuse a `progress` argument that is neither None nor callable."""
    if progress is not None and not callable(progress):
        raise SimdlaError(f"progress must be a function of (done, total), not {progress!r}.")
