"""What `--require` asks of a metric, such as `terminated<=0.05`."""

import contextlib
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rcjax._errors import InputError, suggest
from rcjax.results.wording import exactly

_SIGNS = {">=": 1, "≥": 1, "<=": -1, "≤": -1}
_FORM = re.compile(rf"(.+?)({'|'.join(_SIGNS)})(.+)", re.DOTALL)


class Requirement(NamedTuple):
    """The metric's mean must be at least the `bound` if `sign` is 1, and at most if it is -1.

    `row` is its place among the rows of `episodes.measure`.
    """

    metric: str
    row: int
    sign: int
    bound: float

    def __str__(self) -> str:
        return f"{self.metric}{'>=' if self.sign > 0 else '<='}{exactly(self.bound)}"


def read(given: str | Iterable[str] | None, metrics: Sequence[str]) -> tuple[Requirement, ...]:
    """`metrics` has the names of the task's, with `terminated` first."""
    is_one = isinstance(given, str) or not isinstance(given, Iterable | None)
    found = [_one(text, metrics) for text in ([given] if is_one else given or ())]
    return tuple(dict.fromkeys(found))


def _one(text: object, metrics: Sequence[str]) -> Requirement:
    bound = math.nan
    if match := isinstance(text, str) and _FORM.fullmatch(text):
        with contextlib.suppress(ValueError):
            bound = float(match[3])
    if not (match and math.isfinite(bound)):
        raise InputError(
            f"cannot read the requirement {text!r:.60}; give a metric, <= or >=, and a number, "
            "in quotes for the shell, as in 'terminated<=0.05'"
        )
    name, sign = match[1].strip(), _SIGNS[match[2]]
    if name == "return":
        raise InputError(
            "the return is not a metric; give the least return that you require as --threshold"
        )
    if name not in metrics:
        raise InputError(f"the task has no metric {name!r}; {suggest(name, metrics)}")
    if name == metrics[0] and not (0 < bound <= 1 if sign > 0 else 0 <= bound < 1):
        raise InputError(
            f"{name} is a share of the episodes, from 0 to 1, so {text!r} would always or never "
            "hold; for 5%, write 0.05"
        )
    return Requirement(name, 1 + metrics.index(name), sign, bound)
