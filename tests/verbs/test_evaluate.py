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


def test_params_reach_through_variant_options():
    task = rcjax.make_task(probes.counter(), "obs.delay=1,act.delay=2")
    assert rcjax.evaluate(lambda _: 0, task, KEY, episodes=1, params={"reward": 3}) == 15


def paying(reward):
    return dataclasses.replace(
        probes.counter(), params=probes.counter().params | {"reward": reward}
    )


@pytest.mark.parametrize("own", [0, False, np.uint8(1)])
def test_params_keep_their_fractions_where_the_tasks_own_are_whole(own):
    def earned(reward):
        return rcjax.evaluate(lambda _: 0, paying(own), KEY, episodes=1, params={"reward": reward})

    assert float(earned(0.3)[0]) == pytest.approx(1.5)
    np.testing.assert_allclose(jax.vmap(earned)(jnp.array([0.3, -2.5]))[:, 0], [1.5, -12.5])


def test_a_whole_number_too_large_for_params_is_refused():
    with pytest.raises(ValueError, match="too large for int32"):
        rcjax.evaluate(lambda _: 0, paying(1), KEY, params={"reward": 3_000_000_000})


@pytest.mark.parametrize(
    ("space", "seen", "message"),
    [
        (rcjax.Box([-1], [1]), lambda x: x[None] / 2.0, "observes 1.5 in entry 0, outside"),
        (rcjax.Discrete(3), lambda x: x, "observes an integer outside 0 to 2"),
    ],
)
def test_an_observation_outside_its_space_is_refused_or_under_jit_not_a_number(
    space, seen, message
):
    task = rcjax.Task(
        reset=lambda key, params: (jnp.int32(0), seen(jnp.int32(0))),
        step=lambda key, x, action, params: (x + 1, seen(x + 1), 1.0, False),
        observation_space=space,
        action_space=rcjax.Discrete(2),
        horizon=5,
    )
    with pytest.raises(ValueError, match=message):
        rcjax.evaluate(lambda _: 0, task, KEY)
    assert np.isnan(jax.jit(lambda: rcjax.evaluate(lambda _: 0, task, KEY))()).all()
    assert rcjax.evaluate(lambda _: 0, dataclasses.replace(task, horizon=3), KEY, episodes=1) == 3


def test_a_policy_sees_a_tiny_observation_as_it_is():
    task = rcjax.Task(
        reset=lambda key, params: (0.0, jnp.full(1, 3e-6)),
        step=lambda key, state, action, params: (state, jnp.full(1, 3e-6), action[0], True),
        observation_space=rcjax.Box([-1], [1]),
        action_space=rcjax.Box([-10], [10]),
        horizon=1,
    )
    earned = rcjax.evaluate(lambda seen: 1e6 * seen, task, KEY, episodes=1)
    assert float(earned[0]) == pytest.approx(3, rel=1e-4)
