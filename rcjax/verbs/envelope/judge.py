"""Whether a policy solves a point, from as many episodes as that takes."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from rcjax.core.seeds import Seed
from rcjax.estimate.learning import intervals
from rcjax.estimate.problem import ROUNDING
from rcjax.tasks.variation import Point

# The returns of one batch of episodes for each point and seed, as `[pairs, episodes]`.
Play = Callable[[Sequence[tuple[Point, Seed]]], np.ndarray]

# A point is looked at after each doubling of its episodes, so a look may err only this often.
CLEAR = 0.001
# No number of episodes shows that none ever fails. An outcome is taken to be no rarer than this.
RAREST = 0.01


@dataclasses.dataclass(frozen=True, eq=False)
class Outcome:
    """The `returns` at a point, in so many `batches`. A return is NaN if it diverged."""

    point: Point
    seed: Seed
    threshold: float
    returns: np.ndarray
    batches: int

    @functools.cached_property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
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
        spread = self.returns.std()
        return abs(self.lead) * len(self.returns) ** 0.5 / spread if spread > 0 else math.inf

    @functools.cached_property
    def is_clear(self) -> bool:
        """Whether the spread of these returns leaves no doubt. Unseen outcomes still may."""
        return self.is_clear_at(CLEAR)

    def is_clear_at(self, tail: float) -> bool:
        low, high = self.returns.min(), self.returns.max()
        if not low < self._goal <= high or (high <= self.threshold and not self.solved):
            return True
        low, high = intervals.mean(self.returns, low, high, tail)
        return not low < self._goal <= high

    @property
    def clearly_fails(self) -> bool:
        return not self.solved and self.is_clear

    def was_solved(self, episodes: int) -> bool:
        """After its first episodes."""
        return bool(self.returns[:episodes].mean() >= self._goal)

    @property
    def _goal(self) -> float:
        return self.threshold - ROUNDING * abs(self.threshold)


@dataclasses.dataclass(frozen=True)
class Judge:
    """Of one policy.

    Attributes:
        batches: the most that a point near the threshold plays.
        threshold: of the task as named, and of every point for which `own` gives none.
        lowest: with `highest`, the returns that an unseen episode is taken to lie between.
    """

    play: Play
    seed: Seed
    batches: int
    threshold: float = math.nan
    own: Callable[[Point], float | None] = lambda _: None
    lowest: float = math.inf
    highest: float = -math.inf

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
        returns = np.concatenate([each.returns for each in outcomes])
        returns = np.nan_to_num(returns, nan=-math.inf)
        lowest, highest = min(self.lowest, returns.min()), max(self.highest, returns.max())
        return dataclasses.replace(self, lowest=float(lowest), highest=float(highest))

    def chance_to_miss(self, outcome: Outcome, episodes: int, rarest: float = RAREST) -> float:
        """That so many episodes miss a rare outcome which puts the point on the other side."""
        reach = outcome.mean - self.lowest if outcome.solved else self.highest - outcome.mean
        if not abs(outcome.lead) < reach:
            return 0.0
        return (1 - max(abs(outcome.lead) / reach, rarest)) ** episodes

    def is_sure(self, outcome: Outcome) -> bool:
        """Whether neither the spread of its returns nor a rare outcome leaves a doubt."""
        chance = self.chance_to_miss(outcome, len(outcome.returns))
        return outcome.is_clear and chance < intervals.TAIL

    def _unplayed(self, point: Point, seed: Seed) -> Outcome:
        own = self.own(point)
        return Outcome(point, seed, self.threshold if own is None else own, np.zeros(0), 0)

    def _played(self, outcomes: Sequence[Outcome], counts: Sequence[int]) -> list[Outcome]:
        """With so many more batches each."""
        pairs = [
            (each.point, each.seed.child(each.batches + batch))
            for each, count in zip(outcomes, counts, strict=True)
            for batch in range(count)
        ]
        rows = iter(self.play(pairs) if pairs else ())
        return [
            dataclasses.replace(
                each,
                returns=np.concatenate([each.returns, *(next(rows) for _ in range(count))]),
                batches=each.batches + count,
            )
            for each, count in zip(outcomes, counts, strict=True)
        ]
