import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

from rcjax import Box, Discrete
from rcjax.core.networks.coordinates import OneHot
from rcjax.engine import programs
from rcjax.estimate.experts.restrictions import restrictions
from tests import probes


def test_a_missing_threshold_is_most_of_the_way_from_the_floor_to_an_expert():
    task = dataclasses.replace(probes.quiz(1000 * probes.MATCHING - 3000, None), floor=-3000)
    assert probes.profiled(task).grade().threshold == pytest.approx(-2050)


def test_an_expert_below_the_floor_is_an_error_that_names_both_options():
    with pytest.raises(ValueError, match=r"set floor.*give a threshold"):
        probes.profiled(
            dataclasses.replace(probes.quiz(probes.MATCHING - 2, None), floor=0)
        ).grade()


def test_diverged_experts_are_counted_and_never_ranked():
    experts = probes.profiled(probes.quiz(np.full((3, 3), np.nan))).train_experts()
    assert (experts.ranked, experts.failed) == ([], experts.runs)


def test_restricted_experts_keep_to_their_actions():
    quiz = probes.profiled(probes.quiz())
    for expert in quiz.train_restricted(quiz.grade()).ranked:
        used = np.asarray(expert.policy.act(np.eye(3))).any(1)
        np.testing.assert_array_equal(used, expert.policy.mask[:, 0])
        assert expert.mean_return == pytest.approx(2 / 3, abs=0.03)


def restricted(actions, promise=lambda masks: np.zeros(len(masks))):
    return restrictions(OneHot(actions), 24, promise, np.random.default_rng(0))


@pytest.mark.parametrize(("actions", "count"), [(1, 0), (2, 0), (3, 3), (4, 10)])
def test_few_actions_are_restricted_in_every_way(actions, count):
    masks = restricted(actions)
    assert len({tuple(mask) for mask in masks}) == len(masks) == count


def test_many_actions_are_restricted_in_a_bounded_number_of_ways():
    sizes = [mask.sum() for mask in restricted(1000)]
    assert len(sizes) == 24
    assert sizes == sorted(sizes)
    assert sizes[0] == 2


def test_the_most_promising_of_many_subsets_is_kept():
    masks = restricted(12, lambda masks: np.array([mask[7] + mask[11] for mask in masks]))
    assert np.flatnonzero(masks[0]).tolist() == [7, 11]


@pytest.mark.parametrize(
    ("task", "space", "message"),
    [
        (probes.counter(), Box([0.0], [2.0]), "observes 3 in entry 0.*widen the Box"),
        (probes.quiz(), Discrete(2), "outside 0 to 1"),
    ],
)
def test_an_observation_outside_its_space_is_an_error(task, space, message):
    with pytest.raises(ValueError, match=message):
        _ = probes.profiled(dataclasses.replace(task, observation_space=space)).grade()


@pytest.mark.slow
def test_the_end_of_a_short_episode_counts_in_full():
    # Action 1 at the first of three steps forgoes 1, for 1.5 at the last.
    def step(key, state, action, params):
        reward = jnp.array([1.0 - action, 0, 0, 0, 1.5])[state]
        following = jnp.where(state == 0, 1 + action, jnp.minimum(state + 2, 4))
        return following, following, reward, state > 2

    fields = {"observation_space": Discrete(5), "reset": lambda key, params: (0, 0), "step": step}
    task = dataclasses.replace(probes.counter(horizon=3, threshold=1.5), **fields)
    assert probes.profiled(task).train_experts().ranked[0].mean_return == 1.5


def test_the_best_discrete_constant_is_first():
    best = (
        probes.profiled(probes.quiz([[1, 0, 0.6], [0, 1, 0.6], [0, 0, 0.6]]))
        .find_constants()[0]
        .action
    )
    np.testing.assert_array_equal(best[:, 0], [0, 0, 1])


def test_the_best_continuous_constant_is_found():
    found = probes.profiled(probes.aim(slope=0.0, offset=1.7))
    action = found.grade().actions.elements(found.find_constants()[0].action)
    assert action.item() == pytest.approx(1.7, abs=0.01)


def test_experts_stop_once_they_reach_a_given_threshold_and_only_then(monkeypatch, uncached):
    reached, advance = [], programs.Iteration.advance
    monkeypatch.setattr(
        programs.Iteration, "advance", lambda *given: reached.append(given[-1]) or advance(*given)
    )
    easy = probes.profiled(probes.quiz(threshold=0.6))
    assert easy.train_experts().ranked[0].mean_return >= 0.6
    assert max(reached) <= easy.effort.expert_iterations // 2
    assert probes.profiled(probes.quiz(threshold=1.1)).train_experts().iterations == max(reached)
