"""The few sources whose solvers, as they are, do best on a whole family."""

import numpy as np

# The weight of likeness beside a score, and so the most coverage that a choice gives up for it.
TIE = 1e-3


def choose(
    scores: np.ndarray, targets: list[int], sources: list[int], count: int
) -> tuple[list[int], float]:
    """At most `count` of the `sources`, and the mean over the `targets` of their best score.

    `scores` is square, `[target, source]`, and a NaN covers nothing. The choice is greedy, which
    reaches 1 - 1/e of the best, and then exchanges one source at a time for as long as that helps.
    Many choices may cover alike. It then takes the one that gives every target a source much like
    it, since another learner's policies may carry less far.
    """
    scores = np.nan_to_num(scores)
    worths = np.stack([scores, TIE * _likeness(scores)])[:, targets]
    chosen: list[int] = []

    def best_beside(others: list[int]) -> tuple[int, float]:
        free = [source for source in sources if source not in others]
        covered = worths[..., others].max(2, initial=0.0, keepdims=True)
        merits = np.maximum(covered, worths[..., free]).mean(1).sum(0)
        return free[merits.argmax()], float(merits.max())

    merit = 0.0
    for _ in range(min(count, len(sources))):
        source, merit = best_beside(chosen)
        chosen.append(source)
    place = unchanged = 0
    while unchanged < len(chosen):
        source, better = best_beside(chosen[:place] + chosen[place + 1 :])
        unchanged += 1
        if better > merit + 1e-12:
            chosen[place], merit, unchanged = source, better, 1
        place = (place + 1) % len(chosen)
    return chosen, float(worths[0][:, chosen].max(1).mean()) if chosen else 0.0


def _likeness(scores: np.ndarray) -> np.ndarray:
    """1 for two tasks that the same sources solve, and whose solvers solve the same targets."""
    from scipy.spatial.distance import pdist, squareform  # slow to import, and rarely needed

    profiles = np.hstack([scores, scores.T])
    return 1 - squareform(pdist(profiles, "cityblock")) / profiles.shape[1]
