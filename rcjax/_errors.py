"""The error for anything that the user can put right, and the checks that raise it most."""

import difflib
import math
import numbers
from collections.abc import Collection
from typing import Any


class InputError(ValueError):
    """Bad input. The message is one line, and says what to do."""


class TaskFault(InputError):
    """What is wrong with one task, where that shows only once it runs."""


class Stopped(KeyboardInterrupt):
    """A signal ended the run, after it was saved."""

    def __init__(self, signal: int, folder: object) -> None:
        super().__init__(f"Stopped, and saved in {folder}. Repeat the command to resume.")
        self.signal = signal


def summarise(error: BaseException) -> str:
    """An error from the user's own code, as part of a one-line message."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}".rstrip(":. ")


def suggest(word: object, choices: Collection[str]) -> str:
    """The nearest valid choice, if one is near, and then all of them."""
    nearest = difflib.get_close_matches(str(word).lower(), choices, n=1)
    guess = f"did you mean {nearest[0]}? " if nearest else ""
    return f"{guess}Choose from: {', '.join(choices)}"


def one_of(what: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"unknown {what} {value!r}; {suggest(value, choices)}")
    return value


def whole_number(what: str, value: Any, *, low: int, high: int) -> int:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (is_whole and low <= value <= high):
        raise InputError(f"{what} must be a whole number from {low} to {high:,}, not {value!r}")
    return int(value)


def finite_number(what: str, value: Any) -> float:
    try:
        number = math.nan if isinstance(value, str | bool) else float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{what} must be a finite number, not {value!r}")
    return number


def quantity(what: str, value: Any, *, may_vanish: bool = False) -> float:
    number = finite_number(what, value)
    if number < 0 or (number == 0 and not may_vanish):
        raise InputError(f"{what} must be {'0 or more' if may_vanish else 'above 0'}, not {value}")
    return number


def checked_seed(seed: Any) -> int:
    return whole_number("seed", seed, low=0, high=2**63 - 1)
