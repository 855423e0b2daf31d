"""A gap or a return on episodes that chose nothing, with its interval."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from rcjax.core.environment import Environment
from rcjax.core.networks.policies import Actor
from rcjax.core.seeds import Seed
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.learning import evaluation, intervals
from rcjax.estimate.learning.intervals import Interval

# A gap whose interval holds the margin is measured again, on this many times the episodes.
SECOND_LOOK = 4
# The chance that noise carries the truth past a bound.
SURE = 1 / 2000


@dataclasses.dataclass(frozen=True)
class Measurement:
    """A gap with its 95% interval over episodes, and the wider one in which it `surely` lies.

    `spread` is the standard deviation of an episode's score.
    """

    gap: float
    interval: Interval
    surely: Interval
    episodes: int
    mean_return: float = math.nan
    spread: float = math.nan

    def widened(self, noise: float, most: float) -> "Measurement":
        """With an interval that also covers a search's `noise`. The gap is at `most` this."""
        low, high = self.interval
        interval = max(0.0, low - noise), max(high, min(most, high + noise))
        return dataclasses.replace(self, interval=interval)


def measure(
    task: Environment, actors: Sequence[Actor], episodes: int, seed: Seed, margin: float
) -> Measurement | None:
    """The mean gap of these. None if an episode diverged."""
    found = _measured(task, evaluation.returns(task, actors, episodes, seed))
    if found and found.interval[0] <= margin <= found.interval[1]:
        return _measured(task, evaluation.returns(task, actors, SECOND_LOOK * episodes, seed))
    return found


def return_interval(profile: TaskProfile, returns: np.ndarray) -> Interval:
    """Of a mean return. An unseen episode may reach the threshold, or fail as random actions do."""
    task = profile.task
    floor = task.floor
    if task._has_default_floor:
        floor = np.fmin(floor, profile.play_randomly().mean)
    return intervals.mean(returns, floor, math.nan if task.threshold is None else task.threshold)


def _measured(task: Environment, returns: np.ndarray) -> Measurement | None:
    if not (len(returns) and np.isfinite(returns).all()):
        return None
    gaps = 1 - task.normalised(returns)

    def interval(tail: float) -> Interval:
        ends = [intervals.mean(each, 0.0, 1.0, tail) for each in gaps]
        low, high = np.clip(ends, 0.0, 1.0).mean(0).tolist()
        return low + 0.0, high + 0.0

    return Measurement(
        gap=float(1 - task.score(returns).mean()),
        interval=interval(intervals.LOOK),
        surely=interval(SURE),
        episodes=returns.shape[1],
        mean_return=float(returns.mean()),
        spread=float(gaps.std()),
    )
