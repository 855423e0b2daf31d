"""Signs that a row does not lead to the next: resets, and parallel environments that alternate."""

import numpy as np

from rcjax.representation.dataset import Dataset

# A coordinate jumps if it moves this many times further than it usually does.
JUMP, USUAL_QUANTILE = 4, 0.75
# Fewer episodes than this show no pattern.
FEW_EPISODES = 3
# Environments are sought up to this many, around so many rows, in so many columns.
MAX_ENVIRONMENTS, ANCHORS, COLUMNS = 4096, 64, 16
# So many pairs of rows show how well one row predicts another, and fewer than `FEW` show nothing.
PAIRS, FEW = 2000, 40
# Motion accumulates: more steps take an observation at least this many times as far,
# and leave at most this share of what was explained. Motion that merely repeats does neither.
GROWTH, FADING = 1.2, 0.95
# In smooth motion, rows that are some way apart differ so many times as much as neighbours.
SMOOTH = 1.5
# Rows are mispaired if this share of the pairs is predicted so many times worse than they could be.
SHARE, WORSE = 0.05, 3


def suspected_resets(data: Dataset) -> np.ndarray:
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


def automatic_resets(data: Dataset, suspects: np.ndarray, continues: np.ndarray) -> np.ndarray:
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


def mispaired(
    observations: np.ndarray, actions: np.ndarray, places: np.ndarray, paired: np.ndarray
) -> int:
    """The number of environments that alternate in the file, if pairs of rows mix them; else 0.

    Args:
        places: each row's place in the file.
        paired: whether each row is taken to lead to the following one.
    """
    order = np.argsort(places)
    ranks, rows = np.argsort(order), np.flatnonzero(paired[:-1])
    spread = observations[_some(len(order))].std(0, dtype=float)
    moving = np.flatnonzero(spread)[:COLUMNS]
    if len(rows) < FEW or not len(moving):
        return 0
    seen = observations[:, moving]
    actions, gaps = np.nan_to_num(actions[:, :COLUMNS]), abs(ranks[rows + 1] - ranks[rows])
    first = order[: 4 * MAX_ENVIRONMENTS]
    strides = _nearest(seen[first] / spread[moving]), _best_predicted(seen[first], actions[first])
    for count in sorted({*strides} - {1}):
        # Names that already part the rows evenly may show a stride of which this is a multiple.
        mixed = rows[(gaps % count != 0) & ((gaps == 1) | (count % gaps != 0))]
        if len(mixed) >= max(FEW, SHARE * len(rows)):
            given = _error(seen, actions, mixed, mixed + 1)
            best = _error(seen, actions, order[:-count], order[count:])
            if np.quantile(given / (best + 1e-4 * spread[moving]), 0.75) > WORSE:
                return count
    return 0


def _some(count: int) -> np.ndarray:
    return np.random.default_rng(0).choice(count, min(count, PAIRS), replace=False)


def _nearest(seen: np.ndarray) -> int:
    """How many rows on an observation is most nearly found again. This suits slow motion."""
    most = len(seen) // 4
    anchors = _some(len(seen) - 2 * most)[:ANCHORS]
    later = (seen[row + 1 : row + 1 + 2 * most] - seen[row] for row in anchors)
    distances = np.median([abs(each).mean(1) for each in later], 0)
    count = 1 + int(distances[:most].argmin())
    near = distances[count - 1]
    # A gait comes round again too, but by way of the rows between.
    is_smooth = count > 2 and np.median(distances[: count - 1]) > SMOOTH * distances[0]
    drifts = distances[min(4 * count, 2 * most) - 1] > GROWTH * near
    return count if 2 * near < distances[0] and drifts and not is_smooth else 1


def _best_predicted(seen: np.ndarray, actions: np.ndarray) -> int:
    """How many rows on a linear model explains most of the observation. This suits fast motion."""
    given, seen = (each - each.mean(0, dtype=float) for each in (np.hstack([seen, actions]), seen))
    basis, sizes, _ = np.linalg.svd(given, full_matrices=False)
    size, most = 2 * len(seen), len(seen) // 4
    spectra = np.fft.rfft(seen / np.maximum(np.linalg.norm(seen, axis=0), 1e-30), size, 0)
    explained = np.zeros(2 * most)
    for direction in basis.T[sizes > 1e-6 * sizes[0]]:
        correlations = np.fft.irfft(np.fft.rfft(direction, size).conj()[:, None] * spectra, size, 0)
        explained += (correlations[1 : 1 + 2 * most] ** 2).mean(1)
    count = 1 + int(explained[:most].argmax())
    explained /= (1 - np.arange(1, 1 + 2 * most) / len(seen)) ** 2  # later rows overlap less
    fades = explained[2 * count - 1] < FADING * explained[count - 1]
    return count if fades and 2 * explained[0] < explained[count - 1] else 1


def _error(seen: np.ndarray, actions: np.ndarray, rows: np.ndarray, then: np.ndarray) -> np.ndarray:
    """The median error of a linear model, in each column. It is fitted again without resets."""
    chosen = _some(len(rows))
    rows, following = rows[chosen], seen[then[chosen]].astype(float)
    given = np.column_stack([seen[rows], actions[rows], np.ones(len(rows))])
    kept = np.ones(len(rows), bool)
    for _ in range(3):
        errors = abs(given @ np.linalg.lstsq(given[kept], following[kept])[0] - following)
        worst = (errors / (errors.mean(0) + np.finfo(float).tiny)).max(1)
        kept = worst <= np.quantile(worst, 0.8)
    return np.median(errors, 0)
