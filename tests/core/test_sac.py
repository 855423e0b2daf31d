"""SAC's critic and its settings, on tasks whose values are known."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rcjax import Box
from rcjax.core.learners.sac import SAC
from rcjax.core.networks import coordinates
from rcjax.core.seeds import Seed
from tests import probes
from tests.core.test_learners import trainer


def critic_of(task, **settings):
    environment, _ = probes.ready(task)
    return SAC(**settings).new_critic((), environment, Seed.of())


def test_the_critic_standardises_each_entry_by_all_that_it_has_seen():
    """In the survey the two entries moved together, and now they do not."""
    generator, box = np.random.default_rng(0), Box([-np.inf] * 2, [np.inf] * 2)
    surveyed = generator.normal(size=(1, 999)) + 0.01 * generator.normal(size=(2, 999))
    units = coordinates.from_samples(box, surveyed)
    critic = critic_of(dataclasses.replace(probes.aim(), observation_space=box, **TWO_ENTRIES))
    critic = critic.replace(observations=units)
    for _ in range(200):
        elements = [[3.0], [0.0]] + [[1.0], [5.0]] * generator.normal(size=(2, 64))
        critic = critic.having_seen(units.features(elements), np.array([-4.0, 2.0]))
    seen = critic.weights["units"]
    np.testing.assert_allclose(seen["mean"][:, 0], [3, 0], atol=0.2)
    np.testing.assert_allclose(np.sqrt(seen["variance"][:, 0]), [1, 5], rtol=0.1)
    assert critic.reward_scale == pytest.approx(5 / 4)


TWO_ENTRIES = {
    "reset": lambda key, params: (0.0, jnp.zeros(2)),
    "step": lambda key, state, action, params: (state, jnp.zeros(2), 0.0, True),
}


@pytest.mark.parametrize("periodic", [False, True])
def test_only_the_normalised_layers_are_brought_back_to_unit_rows(periodic):
    critic = critic_of(probes.aim(), periodic=periodic)
    grown = critic.replace(weights=jax.tree.map(lambda leaf: 9 * leaf, critic.weights))
    layers = grown.with_unit_rows().weights["layers"]
    unit = {k for k, x in layers.items() if np.allclose(np.linalg.norm(x["kernel"], axis=1), 1)}
    assert unit == ({"hidden1", "hidden2"} if periodic else {"hidden0", "hidden1"})


def test_a_longer_run_learns_slower_with_a_wider_critic_and_a_longer_buffer():
    short, long = SAC.planned(4000), SAC.planned(100_000)
    assert short == SAC()  # so that games of any usual length share one program
    assert long.learning_rate == pytest.approx(short.learning_rate / 5)
    assert (long.width, long.history) == (2 * short.width, 4 * short.history)
    assert (short.lookahead, long.lookahead, SAC.planned(4000, hold=4).lookahead) == (6, 3, 3)


@pytest.mark.long
def test_a_cost_before_a_prize_does_not_hide_the_prize():
    def step(key, state, action, params):
        time, x = state
        prize = 2 - 0.5 * jnp.abs(action[0] - 1 - x)
        return (time + 1, x), jnp.stack([time + 1, x]), jnp.where(time, prize, -1.5), time == 1

    def reset(key, params):
        x = jax.random.uniform(key, minval=-1.0)
        return (0.0, x), jnp.stack([0.0, x])

    fields = {"observation_space": Box([0.0, -1.0], [2.0, 1.0]), "horizon": 2}
    task = dataclasses.replace(probes.aim(), reset=reset, step=step, **fields)
    mean_return, value = trainer(SAC(), 3000, 3e-3)(task)
    assert mean_return > 0.47
    assert value(np.array([[1.0], [0.0]])).item() == pytest.approx(2, abs=0.1)


@pytest.mark.long
def test_a_gamble_that_pays_more_on_average_is_taken():
    def step(key, state, action, params):
        return state, jnp.zeros(1), jnp.where(action, 2.0 * jax.random.bernoulli(key), 0.85), True

    mean_return, _ = trainer(SAC(), 3000, 3e-3)(dataclasses.replace(probes.counter(), step=step))
    assert mean_return == pytest.approx(1, abs=0.07)
