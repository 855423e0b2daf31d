"""An option that is varied around its value in a task's name."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from rcjax._errors import InputError
from rcjax.tasks import families, ranges


@dataclasses.dataclass(frozen=True)
class Axis:
    """It runs from `low` to `high`, and the nominal task has it at `named`.

    Attributes:
        levels: the values that stand for it, if they are few enough to count.
        listed: whether the user chose those, as a list or with `:N`.
        closed: whether nothing lies between them, as in a list.
    """

    key: str
    low: float
    high: float
    named: float = math.nan
    whole: bool = False
    levels: tuple[float, ...] = ()
    listed: bool = False
    closed: bool = False

    @classmethod
    def read(cls, key: str, texts: Sequence[str], whole: bool) -> Self:
        """Reads `LOW..HIGH`, `LOW..HIGH:N` or a list. `around` gives it its nominal value."""
        steps = [step for text in texts for step in families.steps(text)]
        span = ranges.parse(steps[0]) if len(steps) == 1 else None
        values: list[float] = []
        with contextlib.suppress(ValueError):
            values = sorted({*map(float, span or steps)})
        if len(values) < 2 or not np.isfinite(values).all():
            raise InputError(
                f"cannot vary {key} over {','.join(texts)!r}; give one range, as in {key}=0.5..2, "
                "or two or more numbers"
            )
        low, high, closed = values[0], values[-1], len(texts) > 1
        if whole and np.mod(values if closed else [low, high], 1).any():
            raise InputError(f"{key} is a whole number, so vary it between whole ones, as in 0..3")
        if span:
            few = whole and high - low < families.MAX_STEPS
            values = np.arange(low, high + 1).tolist() if few else []
        levels = np.unique(np.round(values) if whole else values).tolist()
        return cls(key, low, high, math.nan, whole, (*levels,), not span, closed)

    def around(self, named: Any, task: str) -> Self:
        if isinstance(named, bool) or not isinstance(named, int | float | np.number):
            raise InputError(
                f"{task} has no one number for {self.key} to start from; give it in the task's "
                f"name, as in ,{self.key}={self.text(self.low)}"
            )
        if not self.low <= named <= self.high:
            raise InputError(
                f"{task} has {self.key}={named:g}, which is outside {self.low:g}..{self.high:g}; "
                "widen the range, or give another value in the task's name"
            )
        # Listed whole numbers are passed as they were written.
        counts = self.closed and isinstance(named, int) and not np.mod(self.levels, 1).any()
        return dataclasses.replace(self, named=float(named), whole=self.whole or counts)

    @property
    def span(self) -> ranges.Range:
        return ranges.Range(self.low, self.high)

    @property
    def width(self) -> float:
        return self.high - self.low

    def number(self, value: float) -> float:
        return int(value) if self.whole else value

    def text(self, value: float) -> str:
        return repr(self.number(value))

    def nearest(self, value: float) -> float:
        """The nearest value that it can take, rounded to a thousandth of the range or of itself."""
        if self.closed:
            return min((*self.levels, self.named), key=lambda each: abs(each - value))
        if value == self.named or not self.low < value < self.high:
            return float(min(max(value, self.low), self.high))
        size = max(min(self.width, 10 * abs(value)), self.width / 1000)
        digits = 0 if self.whole else 3 - math.floor(math.log10(size))
        return min(max(round(float(value), digits), self.low), self.high) + 0.0

    def at(self, share: float) -> float:
        """Even shares in [0, 1) give even values."""
        if self.levels:
            return self.levels[int(share * len(self.levels))]
        return self.nearest(self.low + share * self.width)

    def scan(self, steps: int) -> list[float]:
        """Values from end to end in up to so many even steps, and the nominal value."""
        shares = np.linspace(0, 1, steps + 1)
        if self.levels:
            values = np.take(self.levels, (shares * (len(self.levels) - 1)).round().astype(int))
        else:
            values = np.array([self.nearest(self.low + each * self.width) for each in shares[1:-1]])
        return sorted({*values.tolist(), self.low, self.named, self.high})
