"""Parts of an action space. An expert confined to one offers an adapter little to work with."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.estimate.learning.evaluation import ranking

MAX_BOTTLENECK = 3
# For each subset that can be trained, this many can be screened.
SCREENED = 16


def restrictions(
    actions: Coordinates,
    most: int,
    promise: Callable[[list[np.ndarray]], np.ndarray],
    generator: np.random.Generator,
) -> list[np.ndarray]:
    """Up to `most` masks between a constant and the whole action space, smallest first.

    Where the subsets of one size are too many, those with the most `promise` get half the room.
    """
    count = actions.size
    if not isinstance(actions, OneHot):
        # If few are afforded, the wider ones have the better chance to be admissible.
        widths = range(1, min(count, MAX_BOTTLENECK + 1))[-most:]
        return [1.0 * (np.arange(count) < width) for width in widths]

    masks: list[np.ndarray] = []
    for size in range(2, count):
        room = most - len(masks)
        if room == 0:
            break
        pool = masks_of_size(actions, size, SCREENED * room, generator)
        if len(pool) > room:
            pool = [pool[index] for index in ranking(promise(pool))[: -(-room // 2)]]
        masks += pool
    return masks


def masks_of_size(
    actions: Coordinates, size: int, most: int, generator: np.random.Generator
) -> list[np.ndarray]:
    """A Box needs only one, since a policy learns which directions its mask keeps."""
    places = np.arange(actions.size)
    if not isinstance(actions, OneHot):
        return [1.0 * (places < size)]
    return [1.0 * np.isin(places, each) for each in _subsets(actions.size, size, most, generator)]


def _subsets(
    count: int, size: int, most: int, generator: np.random.Generator
) -> list[tuple[int, ...]]:
    if math.comb(count, size) <= most:
        return list(itertools.combinations(range(count), size))
    drawn = (generator.choice(count, size, replace=False) for _ in range(most))
    return sorted({tuple(sorted(subset.tolist())) for subset in drawn})
