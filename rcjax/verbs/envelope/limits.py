"""How far each option can fall and rise, with the others nominal."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from rcjax.tasks.axes import Axis
from rcjax.tasks.variation import Point
from rcjax.verbs.envelope.judge import CLEAR, Judge, Outcome


class Limit(NamedTuple):
    """The last `value` that is solved, and whether a failure was `reached` beyond it.

    Its `interval` spans from the last value that is surely solved to the first that surely fails.
    """

    value: float
    reached: bool
    interval: list[float]


def alone(axes: Sequence[Axis], index: int, value: float) -> Point:
    """The point at which only that option has moved."""
    return tuple(value if at == index else axis.named for at, axis in enumerate(axes))


def scan(judge: Judge, axes: Sequence[Axis], steps: int) -> dict[Point, Outcome]:
    """All but the nominal task."""
    points = [
        alone(axes, index, value)
        for index, axis in enumerate(axes)
        for value in axis.scan(steps)
        if value != axis.named
    ]

    def is_done(outcome: Outcome) -> bool:
        if not judge.grades:
            return True
        return outcome.is_clear if outcome.solved else judge.is_sure(outcome)

    return dict(zip(points, judge.until(is_done, judge.each(points, "scan")), strict=True))


def limits(
    judge: Judge, axes: Sequence[Axis], scanned: dict[Point, Outcome], halvings: int = 10
) -> list[list[Limit]]:
    """The lower and the upper one of each option, for a policy that solves the nominal task."""
    judge = judge.having_seen([*scanned.values()])
    ways = [_Way.of(axes, at, sign, scanned) for at in range(len(axes)) for sign in (-1, 1)]
    for round_ in itertools.count():
        due = [(way, value) for way in ways if (value := way.next(halvings)) is not None]
        if not due:
            break
        new = [alone(axes, way.index, x) for way, x in due if x not in way.played]
        fresh = iter(judge.each(new, f"limits {round_}"))
        begun = [way.played.get(value) or next(fresh) for way, value in due]
        for (way, value), outcome in zip(due, judge.until(judge.is_sure, begun), strict=True):
            way.note(value, outcome)
    found = [way.limit(judge) for way in ways]
    return [found[at : at + 2] for at in range(0, len(found), 2)]


@dataclasses.dataclass
class _Way:
    """The search along one option, down or up.

    It starts at the scan's first clear failure, since the policy may recover further out. A scan's
    few episodes can miss a rare failure, so its `unproven` values before that are played again,
    from the outermost inward, until one is solved. Bisection follows.
    """

    axis: Axis
    index: int
    played: dict[float, Outcome]
    unproven: list[float]
    solved: float
    failed: float | None
    halvings: int = 0

    @classmethod
    def of(
        cls, axes: Sequence[Axis], index: int, sign: int, scanned: dict[Point, Outcome]
    ) -> "_Way":
        axis = axes[index]
        played = {
            x[index]: each for x, each in scanned.items() if sign * x[index] > sign * axis.named
        }
        outward = sorted(played, reverse=sign < 0)
        failed = next((value for value in outward if played[value].clearly_fails), None)
        before = outward if failed is None else outward[: outward.index(failed)]
        return cls(axis, index, played, before, axis.named, failed)

    def next(self, most_halvings: int) -> float | None:
        """The value to play, if the search goes on."""
        if self.unproven:
            return self.unproven[-1]
        if self.failed is None or self.halvings == most_halvings:
            return None
        ends = self.solved, self.failed
        if all(value in self.played and self.played[value].clarity < 1 for value in ends):
            return None  # noise hides whatever lies between
        return self._between(*ends)

    def note(self, value: float, outcome: Outcome) -> None:
        self.played[value] = outcome
        self.halvings += not self.unproven
        if outcome.solved:
            self.solved, self.unproven = value, []
        else:
            self.failed, self.unproven = value, self.unproven[:-1]

    def limit(self, judge: Judge) -> Limit:
        inner = outer = self.axis.named
        is_unbroken = True
        tail = CLEAR / max(1, len(self.played))  # any one of them may be the first to fail
        for value in sorted(self.played, key=lambda value: abs(value - self.axis.named)):
            outcome = self.played[value]
            if not outcome.solved and judge.is_sure(outcome) and outcome.is_clear_at(tail):
                is_discrete = self.axis.whole or self.axis.closed
                if not is_discrete or self._between(outer, value) is not None:
                    outer = value
                break
            outer = value
            is_unbroken = is_unbroken and outcome.solved and outcome.is_clear
            if is_unbroken and judge.is_sure(outcome):
                inner = value
        return Limit(self.solved, self.failed is not None, sorted([inner, outer]))

    def _between(self, one: float, other: float) -> float | None:
        middle = self.axis.nearest((one + other) / 2)
        return None if middle in (one, other) else middle
