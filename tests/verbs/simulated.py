"""Envelopes of returns that are drawn in NumPy, and judged by the estimator's own functions."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.presets import PRESETS
from rcjax.tasks.axes import Axis
from rcjax.verbs.envelope import limits, shares
from rcjax.verbs.envelope.judge import Judge


def judge(returns, threshold=0.0, *, floor=math.inf, episodes=64, batches=16, seed=0):
    """`returns(random, shape, *options)` draws them, with a column of values for each option."""
    random = np.random.default_rng(seed)

    def play(pairs):
        options = np.array([point for point, _ in pairs]).T[:, :, None]
        shape = len(pairs), episodes
        return np.broadcast_to(returns(random, shape, *options), shape).astype(float)[:, None]

    return Judge(play, Unused(), batches, threshold, lowest=floor)


class Unused:
    """A seed for a judge whose returns have a generator of their own. Hashing seeds is slow."""

    def child(self, *_):
        return self

    def generator(self):
        return np.random.default_rng(0)


def axes(count, text="-1..1"):
    return [Axis.read(f"x{n}", text.split(","), whole=False).around(0, "") for n in range(count)]


class Case(NamedTuple):
    """Along x from -1 to 1, the mean reaches the threshold up to `limit`, or nowhere."""

    returns: Callable
    threshold: float
    limit: float | None

    @property
    def share(self):
        return 0 if self.limit is None else (self.limit + 1) / 2


CASES = {
    "flat above": Case(lambda r, n, x: r.normal(100, 30, n), 95, 1),
    "flat just above": Case(lambda r, n, x: r.normal(95.01, 30, n), 95, 1),
    "flat just below": Case(lambda r, n, x: r.normal(94.99, 30, n), 95, None),
    "rare failures": Case(lambda r, n, x: r.random(n) > 0.03, 0.99, None),
    "rare failures, tolerated": Case(lambda r, n, x: r.random(n) > 0.009, 0.99, 1),
    "rare failures in a part": Case(lambda r, n, x: r.random(n) >= 0.02 * (x > 0.5), 1, 0.5),
    "rising failures": Case(lambda r, n, x: r.random(n) > 0.1 * x, 0.95, 0.5),
    "rare successes": Case(lambda r, n, x: r.random(n) < 0.03, 0.02, 1),
    "rare failures in noise": Case(
        lambda r, n, x: r.normal(100, 5, n) * (r.random(n) > 0.03), 98, None
    ),
    "a noisy slope": Case(lambda r, n, x: r.normal(100 - 30 * x, 10, n), 85, 0.5),
}


def run(case, preset, costly, seed, most_points=math.inf):
    """The share of a grid, whose interval is the narrower kind, and the upper limit if any."""
    effort, along = PRESETS[preset, costly], axes(1)
    count = min(effort.envelope_points, most_points)
    episodes = effort.map_episodes // (evaluation.COSTLY_DIVISOR if costly else 1)
    sizes = {"episodes": episodes, "batches": effort.envelope_batches}
    one = judge(case.returns, case.threshold, floor=0, seed=seed, **sizes)
    named = one.fully((0.0,), "as named")
    one, points = one.having_seen([named]), [((2 * at + 1) / count - 1,) for at in range(count)]
    share, outcomes = shares.share(one, points, True, effort.envelope_budget)
    if case.limit is None or not named.solved:
        return share, None
    one = one.having_seen(outcomes)
    return share, limits.limits(one, along, limits.scan(one, along, effort.envelope_steps))[0][1]


def coverage(case, preset, costly, runs, most_points=math.inf):
    """Of the share's interval, and of the limit's in the runs that have a limit."""
    found = [run(case, preset, costly, seed, most_points) for seed in range(runs)]
    held = [share.interval[0] <= case.share <= share.interval[1] for share, _ in found]
    around = [x.interval[0] <= case.limit <= x.interval[1] for _, x in found if x]
    return np.mean(held), np.mean(around or 1)
