"""Whether a policy solves a point, from as many episodes as that takes."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from rcjax.core.seeds import Seed
from rcjax.estimate.learning import intervals
from rcjax.estimate.problem import ROUNDING
from rcjax.tasks.variation import Point
from rcjax.verbs.envelope.requirements import Requirement

# The measures of one batch of episodes for each point and seed, as `[pairs, rows, episodes]`.
Play = Callable[[Sequence[tuple[Point, Seed]]], np.ndarray]

# A point is looked at after each doubling of its episodes, so a look may err only this often.
CLEAR = 0.001
# No number of episodes shows that none ever fails. An outcome is taken to be no rarer than this.
RAREST = 0.01


@dataclasses.dataclass(frozen=True, eq=False)
class Test:
    """Whether the mean of some `values` reaches a `threshold`. A value is NaN if it diverged.

    They are a `row` of the measures, times a `sign` that makes higher ones better.
    """

    values: np.ndarray
    threshold: float
    row: int = 0
    sign: int = 1

    @functools.cached_property
    def mean(self) -> float:
        with np.errstate(invalid="ignore"):  # a metric may be infinite
            return float(self.values.mean())

    @functools.cached_property
    def lead(self) -> float:
        """Of the mean over the threshold. A divergence is the lowest of all."""
        lead = self.mean - self._goal
        return lead if math.isfinite(lead) else -math.inf

    @property
    def solved(self) -> bool:
        return self.lead >= 0

    @property
    def clarity(self) -> float:
        """How many standard errors the mean is from the threshold."""
        spread = self.values.std() if math.isfinite(self.mean) else 0.0
        return abs(self.lead) * len(self.values) ** 0.5 / spread if spread > 0 else math.inf

    def is_clear_at(self, tail: float) -> bool:
        if not math.isfinite(self.mean):
            return True
        low, high = self.values.min(), self.values.max()
        if not low < self._goal <= high or (high <= self.threshold and not self.solved):
            return True
        if self.solved:
            return intervals.lower(self.values, low, tail) >= self._goal
        return intervals.upper(self.values, high, tail) < self._goal

    def was_solved(self, episodes: int) -> bool:
        """After its first episodes."""
        return bool(self.values[:episodes].mean() >= self._goal)

    @property
    def _goal(self) -> float:
        return self.threshold - ROUNDING * abs(self.threshold)


@dataclasses.dataclass(frozen=True, eq=False)
class Outcome:
    """The episodes at a point, in so many `batches`. It is solved if it passes all of its tests.

    `measures` has the rows of `episodes.measure`. With NaN as `threshold`, the return has no test.
    """

    point: Point
    seed: Seed
    threshold: float
    requirements: tuple[Requirement, ...]
    measures: np.ndarray
    batches: int

    @property
    def returns(self) -> np.ndarray:
        return self.measures[0]

    @functools.cached_property
    def mean(self) -> float:
        return float(self.returns.mean())

    @functools.cached_property
    def tests(self) -> list[Test]:
        own = [] if math.isnan(self.threshold) else [Test(self.returns, self.threshold)]
        return own + [
            Test(sign * self.measures[row], sign * bound, row, sign)
            for _, row, sign, bound in self.requirements
        ]

    @functools.cached_property
    def solved(self) -> bool:
        return bool(self.tests) and all(each.solved for each in self.tests)

    @property
    def deciding(self) -> list[Test]:
        """The tests that it fails; or if it fails none, all."""
        return [each for each in self.tests if each.solved == self.solved]

    @property
    def weakest(self) -> Test:
        """Tests have their own units, so each lead counts in shares of its threshold."""
        return min(self.tests, key=_relative_lead, default=Test(self.returns, math.nan))

    @property
    def lead(self) -> float:
        return _relative_lead(self.weakest)

    @property
    def clarity(self) -> float:
        return (min if self.solved else max)(each.clarity for each in self.deciding)

    @functools.cached_property
    def is_clear(self) -> bool:
        """Whether the spread of its episodes leaves no doubt. Unseen outcomes still may."""
        return self.is_clear_at(CLEAR)

    def is_clear_at(self, tail: float) -> bool:
        return (all if self.solved else any)(each.is_clear_at(tail) for each in self.deciding)

    @property
    def clearly_fails(self) -> bool:
        return not self.solved and self.is_clear

    def was_solved(self, episodes: int) -> bool:
        return all(each.was_solved(episodes) for each in self.tests)


def _relative_lead(test: Test) -> float:
    return test.lead / (abs(test.threshold) or 1)


@dataclasses.dataclass(frozen=True)
class Judge:
    """Of one policy.

    Attributes:
        batches: the most that a point near the threshold plays.
        threshold: of the nominal task, and of every point for which `own` gives none.
        lowest: with `highest`, what an unseen episode is taken to lie between, in each row.
    """

    play: Play
    seed: Seed
    batches: int
    threshold: float = math.nan
    own: Callable[[Point], float | None] = lambda _: None
    lowest: float | np.ndarray = math.inf
    highest: float | np.ndarray = -math.inf
    requirements: tuple[Requirement, ...] = ()

    @property
    def grades(self) -> bool:
        return bool(self.requirements) or not math.isnan(self.threshold)

    def each(self, points: Sequence[Point], purpose: str) -> list[Outcome]:
        """One batch each, with starts of its own, so that chance averages out over the points."""
        seeds = [self.seed.child(purpose, index) for index in range(len(points))]
        return self.doubled([*map(self._unplayed, points, seeds)])

    def once(self, points: Sequence[Point], purpose: str) -> list[Outcome]:
        """One batch each, with the same starts."""
        return self.doubled([self._unplayed(point, self.seed.child(purpose)) for point in points])

    def fully(self, point: Point, purpose: str) -> Outcome:
        return self._played([self._unplayed(point, self.seed.child(purpose))], [self.batches])[0]

    def doubled(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        return self._played(outcomes, [each.batches or 1 for each in outcomes])

    def until(
        self, is_done: Callable[[Outcome], bool], outcomes: Sequence[Outcome]
    ) -> list[Outcome]:
        """Each one's episodes double until it is done, or has played the most batches."""
        found = [*outcomes]
        while due := [
            i for i, x in enumerate(found) if x.batches < self.batches and not is_done(x)
        ]:
            for at, more in zip(due, self.doubled([found[at] for at in due]), strict=True):
                found[at] = more
        return found

    def having_seen(self, outcomes: Sequence[Outcome]) -> Self:
        """What an episode has returned at one point, an unseen one may return at another."""
        seen = np.hstack([each.measures for each in outcomes])
        seen[0] = np.nan_to_num(seen[0], nan=-math.inf)
        lowest = np.fmin(self.lowest, np.fmin.reduce(seen, axis=1))
        highest = np.fmax(self.highest, np.fmax.reduce(seen, axis=1))
        return dataclasses.replace(self, lowest=lowest, highest=highest)

    def chance_to_miss(self, outcome: Outcome, episodes: int, rarest: float = RAREST) -> float:
        """That so many episodes miss a rare outcome which puts the point on the other side."""

        def chance(test: Test) -> float:
            ends = self.lowest if (test.sign > 0) == test.solved else self.highest
            end = test.sign * float(ends[test.row] if isinstance(ends, np.ndarray) else ends)
            reach = test.mean - end if test.solved else end - test.mean
            if not abs(test.lead) < reach:
                return 0.0
            return (1 - max(abs(test.lead) / reach, rarest)) ** episodes

        return (max if outcome.solved else min)(map(chance, outcome.deciding))

    def is_sure(self, outcome: Outcome) -> bool:
        """Whether neither the spread of its returns nor a rare outcome leaves a doubt."""
        chance = self.chance_to_miss(outcome, len(outcome.returns))
        return outcome.is_clear and chance < intervals.TAIL

    def _unplayed(self, point: Point, seed: Seed) -> Outcome:
        threshold = self.threshold if (own := self.own(point)) is None else own
        return Outcome(point, seed, threshold, self.requirements, np.zeros((0, 0)), 0)

    def _played(self, outcomes: Sequence[Outcome], counts: Sequence[int]) -> list[Outcome]:
        """With so many more batches each."""
        pairs = [
            (each.point, each.seed.child(each.batches + batch))
            for each, count in zip(outcomes, counts, strict=True)
            for batch in range(count)
        ]
        played, found = iter(self.play(pairs) if pairs else ()), []
        for each, count in zip(outcomes, counts, strict=True):
            old = [each.measures] if each.batches else []
            measures = np.hstack([*old, *itertools.islice(played, count)])
            found.append(dataclasses.replace(each, measures=measures, batches=each.batches + count))
        return found
