import itertools

import numpy as np
import pytest

from rcjax.verbs.distance import coverage


def test_an_exchange_mends_what_greed_gets_wrong():
    scores = np.array([[1, 0.6, 0], [0, 0.6, 1], [0, 1, 0]])
    chosen, covered = coverage.choose(scores, [0, 1], [0, 1, 2], 2)
    assert (sorted(chosen), covered) == ([0, 2], 1)


@pytest.mark.parametrize("seed", range(5))
def test_among_choices_that_cover_all_it_takes_one_task_of_each_kind(seed):
    """Solvers carry to their own kind and to all easier ones, so any hard task covers all."""
    kinds = np.random.default_rng(seed).permutation(np.arange(12) // 4)
    scores = (kinds[:, None] <= kinds).astype(float)
    chosen, covered = coverage.choose(scores, [*range(12)], [*range(12)], 3)
    assert (sorted(kinds[chosen]), covered) == ([0, 1, 2], 1)


def test_without_a_source_nothing_is_covered():
    assert coverage.choose(np.full((2, 2), np.nan), [], [], 1) == ([], 0)


@pytest.mark.parametrize("seed", range(10))
def test_the_choice_is_near_the_best_of_all(seed):
    places = np.random.default_rng(seed).random((14, 2))
    scores = np.exp(-6 * np.linalg.norm(places[:, None] - places, axis=2) ** 2)
    best = max(scores[:, each].max(1).mean() for each in itertools.combinations(range(14), 3))
    chosen, covered = coverage.choose(scores, [*range(14)], [*range(14)], 3)
    assert covered == pytest.approx(scores[:, chosen].max(1).mean())
    assert covered >= 0.97 * best
