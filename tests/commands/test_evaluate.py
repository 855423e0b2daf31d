import dataclasses

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from tests import probes

KEY = jax.random.key(0)


def test_it_vmaps_over_keys_weights_and_params():
    def mean(key, weight, slope):
        task, policy = probes.aim(), lambda x: 1 + weight * x
        return rcjax.evaluate(policy, task, key, episodes=4096, params={"slope": slope}).mean()

    weights, slopes = jnp.array([0.0, 0.5, 1.0]), jnp.array([1.0, 0.5])
    table = jax.vmap(jax.vmap(mean, (None, None, 0)), (0, 0, None))
    found = jax.jit(table)(jax.random.split(KEY, 3), weights, slopes)
    np.testing.assert_allclose(found, 1 - abs(weights[:, None] - slopes) / 2, atol=0.02)


def test_a_task_may_hold_traced_params_and_a_table_traced_weights():
    def mean(rewards, table):
        task = dataclasses.replace(probes.quiz(), params=rewards)
        return rcjax.evaluate(lambda cue: table[cue], task, KEY, episodes=8).mean()

    assert jax.jit(mean)(2 * np.eye(3), jnp.arange(3)) == 2


def test_it_agrees_with_a_plain_loop_over_gymnasium():
    def push(seen):
        return (seen[2] > 0) * 1

    environment, plain = gymnasium.make("CartPole-v1"), []
    for seed in range(256):
        (seen, _), ended, plain = environment.reset(seed=seed), False, [*plain, 0]
        while not ended:
            seen, reward, ended, _, _ = environment.step(int(push(seen)))
            plain[-1] += reward
    found = rcjax.evaluate(push, "gym/CartPole-v1", KEY)
    assert found.mean() == pytest.approx(np.mean(plain), abs=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {"slop": 1.0}}, "params must be like the task's own"),
        ({"params": {"slope": np.ones(3)}}, "params must be like the task's own"),
        ({"episodes": 0}, "episodes must be a whole number"),
        ({"key": jax.random.split(KEY)}, "give one key"),
        ({"policy": lambda x: jnp.zeros(2)}, "must return an array of shape"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        rcjax.evaluate(**{"policy": lambda x: x, "task": probes.aim(), "key": KEY, **options})


def test_params_reach_through_dotted_options():
    task = rcjax.make_task(probes.counter(), "obs.delay=1,act.delay=2")
    assert rcjax.evaluate(lambda _: 0, task, KEY, episodes=1, params={"reward": 3}) == 15
