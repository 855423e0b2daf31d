"""How far each option can fall and rise, with the others as named."""

from collections.abc import Sequence
from typing import NamedTuple

from rcjax.experts.scales import Return
from rcjax.relative.envelope.judge import Judge
from rcjax.tasks.axes import Axis
from rcjax.tasks.variation import Point

HALVINGS = 10


class Limit(NamedTuple):
    """The last value that is solved, and whether a failure was `reached` beyond it."""

    value: float
    reached: bool


def alone(axes: Sequence[Axis], index: int, value: float) -> Point:
    """The point at which only that option has moved."""
    return tuple(value if at == index else axis.named for at, axis in enumerate(axes))


def scan(judge: Judge, axes: Sequence[Axis], steps: int) -> dict[Point, Return]:
    """All but the task as named."""
    points = [
        alone(axes, index, value)
        for index, axis in enumerate(axes)
        for value in axis.scan(steps)
        if value != axis.named
    ]
    return dict(zip(points, judge.settled(points, "scan"), strict=True))


def limits(judge: Judge, axes: Sequence[Axis], scanned: dict[Point, Return]) -> list[list[Limit]]:
    """The lower and the upper one of each option, for a policy that solves the task as named.

    Each lies before the scan's first failure, since the policy may recover further out.
    """
    solved = {(at, side): axis.named for at, axis in enumerate(axes) for side in (-1, 1)}
    failed: dict[tuple[int, int], float] = {}
    for at, side in solved:
        outward = [point for point in scanned if side * (point[at] - axes[at].named) > 0]
        for point in sorted(outward, reverse=side < 0):
            if not judge.solves(scanned[point].mean):
                failed[at, side] = point[at]
                break
            solved[at, side] = point[at]

    for _ in range(HALVINGS):
        middles = {way: axes[way[0]].nearest((solved[way] + x) / 2) for way, x in failed.items()}
        due = {way: x for way, x in middles.items() if x not in (solved[way], failed[way])}
        earned = judge.settled([alone(axes, at, x) for (at, _), x in due.items()], "scan")
        for (way, value), each in zip(due.items(), earned, strict=True):
            (solved if judge.solves(each.mean) else failed)[way] = value
    return [
        [Limit(solved[at, side], (at, side) in failed) for side in (-1, 1)]
        for at in range(len(axes))
    ]
