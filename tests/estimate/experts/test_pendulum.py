"""Experts against a controller that was written by hand."""

from types import SimpleNamespace

import jax
import pytest

from rcjax.core.seeds import Seed
from rcjax.estimate.experts import training
from rcjax.estimate.learning import evaluation
from tests.pendulum import energy_shaping, pendulum
from tests.probes import profiled

EPISODES = 8192


@pytest.mark.long
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("torque", "tuned"), [(2.0, -149), (1.0, -247)])
def test_the_standard_expert_is_no_worse_than_energy_shaping(torque, tuned, seed):
    profile = profiled(pendulum(torque), "standard", seed)
    key, controller = jax.random.key(seed), jax.vmap(energy_shaping(torque), 1, 1)
    by_hand = evaluation.play(
        profile.unscaled, SimpleNamespace(act=controller, memory_size=0), key, EPISODES
    ).mean()
    learned = evaluation.play(
        profile.survey(), profile.train_experts().ranked[0].policy, key, EPISODES
    )
    assert by_hand == pytest.approx(tuned, rel=0.03)
    assert learned.mean() >= by_hand
    assert not profile.train_experts().still_improving


@pytest.mark.long
def test_an_expert_that_is_stopped_early_is_still_improving():
    profile = profiled(pendulum())
    effort = profile.effort.replace(expert_runs=2, expert_iterations=36, expert_calibration=1)
    experts = training.train_experts(profile.survey(), effort, Seed.of())
    assert experts.ranked[0].mean_return < -200
    assert experts.still_improving
