"""The share of all points that a policy solves, and whether two policies differ in it."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rcjax.core.seeds import Seed
from rcjax.estimate.learning import intervals
from rcjax.tasks.axes import Axis
from rcjax.tasks.variation import Point
from rcjax.verbs.envelope.judge import RAREST, Judge, Outcome

# Fewer points than this have the budget of this many.
FEW = 64
# One point plays up to this many times the judge's most batches.
LONGEST = 4
# Clear points play on too, while rare outcomes may have misjudged more than this share of all.
DOUBT = 0.1
# The chance that noise makes a point look clear on the wrong side, in any of its looks.
MISLED = 0.02
# An outcome that a test expects so many times stays hidden from three tests in four.
HIDDEN = 0.3


class Share(NamedTuple):
    """Which points are `solved`, the `least` and the `most` that truly are, and their share."""

    solved: np.ndarray
    least: int
    most: int
    interval: list[float]


def grid(axes: Sequence[Axis]) -> list[Point]:
    return [*itertools.product(*(axis.levels for axis in axes))]


def sample(axes: Sequence[Axis], count: int, seed: Seed) -> list[Point]:
    """The start of a scrambled Sobol sequence."""
    from scipy.stats import qmc  # slow to import

    sobol = qmc.Sobol(len(axes), seed=seed.generator())
    rows = sobol.random_base2((count - 1).bit_length())[:count].tolist()
    return [tuple(axis.at(x) for axis, x in zip(axes, row, strict=True)) for row in rows]


def share(
    judge: Judge, points: Sequence[Point], is_grid: bool, budget: int
) -> tuple[Share, list[Outcome]]:
    """With the outcomes. The points play at most `budget` batches on average.

    An undecided point counts as failed for the interval's lower end, and as solved for its upper
    one. A grid leaves no point out. A sample adds the doubt of random points, which errs on
    the wide side for a Sobol sequence.
    """
    outcomes, misjudged = _played(judge, points, budget)
    solved = np.array([each.solved for each in outcomes])
    clear = np.array([each.is_clear for each in outcomes])
    least = int((solved & clear).sum()) - misjudged[True]
    most = int((solved | ~clear).sum()) + misjudged[False]
    count = len(points)
    if is_grid:
        return Share(solved, least, most, [least / count, most / count]), outcomes
    low, high = intervals.share(least, count)[0], intervals.share(most, count)[1]
    return Share(solved, least, most, [float(low), float(high)]), outcomes


def differ(first: Share, second: Share, is_grid: bool) -> bool:
    """Whether the first solves more. Every point in doubt counts for the second."""
    lead = first.least - second.most
    if is_grid:
        return lead > 0
    wins = int((first.solved > second.solved).sum())
    return intervals.leads(wins, wins - lead) or first.interval[0] > second.interval[1]


def _played(
    judge: Judge, points: Sequence[Point], budget: int
) -> tuple[list[Outcome], dict[bool, int]]:
    """The outcomes, and how many of the clear ones may be wrong among the solved and the failed.

    Each round doubles the episodes of the undecided points, the nearest to the threshold first.
    """
    outcomes, level = judge.each(points, "point"), 1
    left = budget * max(len(points), FEW) - len(points)
    while True:
        judge = judge.having_seen(outcomes)
        misjudged = {side: _misjudged(judge, outcomes, level, side) for side in (True, False)}
        able = [at for at, x in enumerate(outcomes) if x.batches < LONGEST * judge.batches]
        due = []
        if sum(misjudged.values()) > DOUBT * len(points):
            due = [i for i in able if outcomes[i].batches == level and _frail(judge, outcomes[i])]
            if not due or level * len(due) > left:
                due = []
            else:
                left, level = left - level * len(due), 2 * level
        undecided = {at for at in able if not outcomes[at].is_clear}.difference(due)
        for at in sorted(undecided, key=lambda at: (outcomes[at].clarity, at)):
            if outcomes[at].batches <= left:
                left -= outcomes[at].batches
                due.append(at)
        if not due:
            return outcomes, misjudged
        for at, more in zip(due, judge.doubled([outcomes[at] for at in due]), strict=True):
            outcomes[at] = more


def _misjudged(judge: Judge, outcomes: list[Outcome], level: int, solved: bool) -> int:
    """How many of the points that are clearly `solved`, or clearly not, may be on the wrong side.

    Every frail point has played `level` batches. The second half of those was a test of the first,
    and the number of points that it overturned tells how many more it can have missed.
    """
    half = level * (len(outcomes[0].returns) // outcomes[0].batches) // 2
    overturned, passed = 0, []
    for each in outcomes:
        if each.is_clear and each.solved == solved:
            passed.append(each)
        elif each.batches >= level and (half == 0 or each.was_solved(half) == solved):
            overturned += 1
    chances = [_chance_to_pass(judge, each, half, overturned > 0) for each in passed]
    return intervals.unseen(overturned, np.maximum(chances, MISLED))


def _chance_to_pass(judge: Judge, outcome: Outcome, untested: int, do_occur: bool) -> float:
    """Where rare outcomes `do_occur`, they may be as rare as the episodes can hide."""
    tested = len(outcome.returns) - min(untested, len(outcome.returns) // 2)
    return judge.chance_to_miss(
        outcome, tested, min(RAREST, HIDDEN / tested) if do_occur else RAREST
    )


def _frail(judge: Judge, outcome: Outcome) -> bool:
    return (
        not outcome.is_clear or _chance_to_pass(judge, outcome, len(outcome.returns), True) > MISLED
    )
