"""Every interval that rcjax reports.

Few values may all miss a rare outcome, and their spread then says nothing of it. So the values are
given random weights, as in the Bayesian bootstrap, and each end of an interval adds one more value
that is as bad as can be. That is Gaffke's bound. For values of 0 and 1 it is Clopper and Pearson's.
"""

import math
from typing import Any

import numpy as np
from scipy import special

# The chance that the truth lies beyond one end of a 95% interval.
TAIL = 0.025
# A gap may be measured twice, the second time on more episodes, so each look takes half of that.
LOOK = TAIL / 2
DRAWS = 4000

Interval = tuple[float, float]


def mean(values: np.ndarray, low: float, high: float, tail: float = LOOK) -> Interval:
    """For the mean. Unseen values may reach `low` and `high`, or as far as the seen ones do."""
    return lower(values, low, tail), upper(values, high, tail)


def upper(values: np.ndarray, high: float, tail: float) -> float:
    return -lower(-values, -high, tail)


def lower(values: np.ndarray, low: float, tail: float) -> float:
    """A quantile of the weighted mean, from its three moments by Wilson and Hilferty's formula."""
    low = np.fmin(low, values.min())
    heights = np.append(values - low, 0.0)
    count, centre = len(heights), heights.mean()
    deviation = heights.std()
    if deviation == 0:
        return float(low)
    standard = (heights - centre) / deviation
    cubes = standard**2 * standard  # NumPy takes forty times as long for the third power
    skew = cubes.mean() * 2 * math.sqrt(count + 1) / (count + 2)
    step = special.ndtri(tail) / 6 - skew / 36
    quantile = 6 * step + 6 * skew * step**2 + 2 * skew**2 * step**3
    return float(low + max(0.0, centre + quantile * deviation / math.sqrt(count + 1)))


def share(hits: Any, count: Any) -> tuple[np.ndarray, np.ndarray]:
    """Clopper and Pearson's, for a chance of which so many `hits` came in `count` tries."""
    misses = count - hits
    low = np.where(hits > 0, special.betaincinv(hits, misses + 1, TAIL), 0.0)
    high = np.where(misses > 0, special.betaincinv(hits + 1, misses, 1 - TAIL), 1.0)
    return low, high


def unseen(caught: int, chances: np.ndarray) -> int:
    """How many of the items that passed a test can be faulty, if it `caught` so many others.

    `chances` has, for each item that passed, its chance to pass if it were faulty.
    """
    counts = np.arange(1, len(chances) + 1)
    passing = np.sort(chances)[::-1].cumsum() / counts
    is_plausible = special.bdtr(caught, caught + counts, 1 - passing) > TAIL
    return int(counts[is_plausible].max(initial=0))


def leads(wins: int, losses: int) -> bool:
    """Whether wins are more likely than losses, by the sign test."""
    return wins > losses and bool(special.bdtr(losses, wins + losses, 0.5) < TAIL)


def interquartile_mean(ordered: np.ndarray, high: float) -> tuple[np.ndarray, np.ndarray]:
    """For the mean of the middle half of values from 0 to `high`, which rise along axis 0."""
    weights = np.random.default_rng(0).dirichlet(np.ones(len(ordered) + 1), DRAWS)
    middle = 2 * np.diff(weights.cumsum(1).clip(0.25, 0.75), prepend=0.25)
    zero = np.zeros_like(ordered[:1])
    return (
        np.quantile(middle @ np.concatenate([zero, ordered]), TAIL, axis=0),
        np.quantile(middle @ np.concatenate([ordered, zero + high]), 1 - TAIL, axis=0),
    )


def positive_mean(values: np.ndarray) -> Interval:
    """Student's, for two or more values that are positive and have no upper bound.

    Such values lean to the right, so the upper end is taken on the logarithm of the mean. A sample
    that misses the long tail also has too small a spread, the more so the wider that spread is.
    """
    centre = float(values.mean())
    if centre <= 0:
        return centre, centre
    spread = float(values.std(ddof=1)) / centre
    half = float(special.stdtrit(len(values) - 1, 1 - LOOK)) * spread / math.sqrt(len(values))
    return centre * max(0.0, 1 - half), centre * math.exp(half * (1 + spread / 2))
