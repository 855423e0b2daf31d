"""The share of all variants that a policy solves, and whether two policies differ in it."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rcjax.engine.seeds import Seed
from rcjax.experts.scales import Return
from rcjax.relative.envelope.judge import Judge
from rcjax.tasks.axes import Axis
from rcjax.tasks.variation import Point

Z95 = 1.96


class Share(NamedTuple):
    """Which points are `solved`, and the interval of their share."""

    solved: np.ndarray
    interval: list[float]


def grid(axes: Sequence[Axis]) -> list[Point]:
    return [*itertools.product(*(axis.levels for axis in axes))]


def sample(axes: Sequence[Axis], count: int, seed: Seed) -> list[Point]:
    """The start of a scrambled Sobol sequence."""
    from scipy.stats import qmc  # slow to import

    sobol = qmc.Sobol(len(axes), seed=seed.generator())
    rows = sobol.random_base2((count - 1).bit_length())[:count].tolist()
    return [tuple(axis.at(x) for axis, x in zip(axes, row, strict=True)) for row in rows]


def share(judge: Judge, earned: Sequence[Return], is_grid: bool) -> Share:
    """A sample has Wilson's interval, which is wide enough for points that are merely random.

    A grid leaves no point out, so its doubt is in the points that lie near the threshold.
    """

    def solved(errors: float) -> np.ndarray:
        return np.array([judge.solves(each.mean + errors * each.error) for each in earned])

    if is_grid:
        return Share(solved(0), [float(solved(each).mean()) for each in (-Z95, Z95)])
    hits, count = int(solved(0).sum()), len(earned)
    middle = (hits + Z95**2 / 2) / (count + Z95**2)
    half = Z95 * math.sqrt(hits * (count - hits) / count + Z95**2 / 4) / (count + Z95**2)
    low, high = middle - half if hits else 0.0, middle + half if hits < count else 1.0
    return Share(solved(0), [low, high])


def differ(first: Share, second: Share) -> bool:
    """By McNemar's test on the points that only one solves, unless the intervals already say so."""
    wins, losses = (first.solved > second.solved).sum(), (first.solved < second.solved).sum()
    lower, upper = sorted([first.interval, second.interval])
    return bool(lower[1] < upper[0] or abs(wins - losses) - 1 > Z95 * math.sqrt(wins + losses))
