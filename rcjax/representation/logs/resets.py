"""Transitions that seem to lead into another episode."""

import numpy as np

from rcjax.representation.dataset import Dataset

# A coordinate jumps if it moves this many times further than it usually does.
JUMP, USUAL_QUANTILE = 4, 0.75
# Fewer episodes than this show no pattern.
FEW_EPISODES = 3


def suspects(data: Dataset) -> np.ndarray:
    """Whether each step looks like a reset.

    An impact changes few coordinates, so half of those that usually move must jump. One is enough
    at an episode's first or last step, if it jumps there in most episodes. Fast motion lasts for
    several steps, so a step is also held against its two neighbours.
    """
    found = np.zeros(len(data.episodes), bool)
    if data.observations.shape[1] == 1 and (data.observations == data.observations.round()).all():
        return found  # numbered states have no distance
    lasts = np.diff(data.episodes, append=-1) != 0
    edges = (lasts, np.roll(lasts, 1)) if lasts.sum() >= FEW_EPISODES else ()
    counts, moving = np.zeros(len(found), int), 0
    for before, after in zip(data.observations.T, data.next_observations.T, strict=True):
        change = np.abs(after - before)
        if usual := np.quantile(change, USUAL_QUANTILE):
            around = np.pad(change, 1)
            jumps = change / JUMP > np.maximum(np.maximum(around[:-2], around[2:]), usual)
            counts, moving = counts + jumps, moving + 1
            for edge in (edge for edge in edges if jumps[edge].mean() > 0.5):
                found |= jumps & edge
    return found | (2 * counts >= max(moving, 1))


def automatic(data: Dataset, suspects: np.ndarray, continues: np.ndarray) -> np.ndarray:
    """Whether each step is a reset that the environment made by itself.

    Such a log runs on from one episode into the next, and most episodes jump in their last step,
    or most in their first. That shows the resets which land near the last state too.
    """
    lasts = np.diff(data.episodes, append=-1) != 0
    joins = lasts & np.append(continues, False)
    found = np.zeros(len(lasts), bool)
    if joins.sum() >= FEW_EPISODES and joins[lasts].mean() > 0.5:
        for edge in (joins, np.roll(joins, 1)):
            found |= edge & (suspects[edge].mean() > 0.5)
        found[-1] |= suspects[-1] and found[joins].all()
    return found
