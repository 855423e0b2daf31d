import dataclasses

import numpy as np
import pytest

from rcjax.engine.seeds import Seed
from rcjax.experts.study import TaskStudy
from rcjax.experts.training import MAX_RESTRICTIONS, restrictions
from rcjax.networks.coordinates import OneHot
from rcjax.relative.settings import PRESETS
from tests import probes


def study(task):
    return TaskStudy(task, "probe", PRESETS["quick"].experts, Seed.of())


def test_a_missing_threshold_is_most_of_the_way_from_the_floor_to_an_expert():
    task = dataclasses.replace(probes.quiz(1000 * probes.MATCHING - 3000, None), floor=-3000)
    assert study(task).environment.threshold == pytest.approx(-2050)


def test_an_expert_below_the_floor_is_an_error_that_names_both_options():
    with pytest.raises(ValueError, match=r"set floor.*give a threshold"):
        _ = study(probes.quiz(probes.MATCHING - 2, None)).environment


def test_diverged_experts_are_counted_and_never_ranked():
    experts = study(probes.quiz(np.full((3, 3), np.nan))).experts
    assert (experts.ranked, experts.failed) == ([], experts.runs)


def test_restricted_experts_keep_to_their_actions():
    for expert in study(probes.quiz()).restricted_experts.ranked:
        used = np.asarray(expert.policy.act(np.eye(3))).any(1)
        np.testing.assert_array_equal(used, expert.policy.mask[:, 0])
        assert expert.mean_return == pytest.approx(2 / 3, abs=0.03)


@pytest.mark.parametrize(("actions", "count"), [(1, 0), (2, 0), (3, 3), (4, 10)])
def test_few_actions_are_restricted_in_every_way(actions, count):
    masks = restrictions(OneHot(actions), np.random.default_rng(0))
    assert len({tuple(mask) for mask in masks}) == len(masks) == count


def test_many_actions_are_restricted_in_a_bounded_number_of_ways():
    sizes = [mask.sum() for mask in restrictions(OneHot(1000), np.random.default_rng(0))]
    assert len(sizes) == MAX_RESTRICTIONS
    assert sizes == sorted(sizes)
    assert sizes[0] == 2


def test_the_best_discrete_constant_is_first():
    best = study(probes.quiz([[1, 0, 0.6], [0, 1, 0.6], [0, 0, 0.6]])).constant_actions[0]
    np.testing.assert_array_equal(best[:, 0], [0, 0, 1])


def test_the_best_continuous_constant_is_found():
    found = study(probes.aim(slope=0.0, offset=1.7))
    action = found.environment.actions.elements(found.constant_actions[0])
    assert action.item() == pytest.approx(1.7, abs=0.01)
