"""Whether a policy solves a point, from as many episodes as that takes."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from rcjax.engine.seeds import Seed
from rcjax.experts.scales import Return
from rcjax.relative.problem import ROUNDING
from rcjax.tasks.variation import Point

# The returns of one batch of episodes for each point and seed, as `[pairs, episodes]`.
Play = Callable[[Sequence[tuple[Point, Seed]]], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Judge:
    """Of one policy. It plays up to so many `batches` at a point."""

    play: Play
    seed: Seed
    batches: int
    threshold: float = math.nan

    def solves(self, mean: float) -> bool:
        """A return that diverged does not."""
        return mean >= self.threshold - ROUNDING * abs(self.threshold)

    def clearly_fails(self, earned: Return) -> bool:
        return not self.solves(earned.mean) and Return(self.threshold).beats(earned)

    def each(self, points: Sequence[Point]) -> list[Return]:
        """One batch each, with starts of its own, so that chance averages out over the points."""
        seeds = (self.seed.child("point", index) for index in range(len(points)))
        return [*map(Return.of, self.play([*zip(points, seeds, strict=True)]))]

    def once(self, points: Sequence[Point], purpose: str) -> list[Return]:
        """One batch each, with the same starts."""
        return [*map(Return.of, self._returns(points, purpose, range(1)))]

    def fully(self, point: Point, purpose: str) -> Return:
        return Return.of(self._returns([point], purpose, range(self.batches))[0])

    def settled(self, points: Sequence[Point], purpose: str) -> list[Return]:
        """A point's batches double until it is clear on which side of the threshold it lies."""
        found, goal = dict.fromkeys(points, np.zeros(0)), Return(self.threshold)
        due, batches = [*found], range(1)
        while due and batches:
            for point, new in zip(due, self._returns(due, purpose, batches), strict=True):
                found[point] = np.concatenate([found[point], new])
            earned = {point: Return.of(found[point]) for point in due}
            due = [
                point
                for point, each in earned.items()
                if each.error and math.isfinite(each.mean - self.threshold)
                if not (each.beats(goal) or goal.beats(each))
            ]
            batches = range(batches.stop, min(2 * batches.stop, self.batches))
        return [Return.of(found[point]) for point in points]

    def _returns(self, points: Sequence[Point], purpose: str, batches: range) -> np.ndarray:
        seeds = [self.seed.child(purpose, batch) for batch in batches]
        pairs = [(point, seed) for point in points for seed in seeds]
        return self.play(pairs).reshape(len(points), -1) if pairs else np.zeros((0, 0))
