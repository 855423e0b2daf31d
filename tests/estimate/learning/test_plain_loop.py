import dataclasses

import jax
import numpy as np
import pytest

import rcjax
from rcjax.core import episodes
from rcjax.core.environment import Environment
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import unrestricted
from rcjax.core.seeds import Seed
from rcjax.estimate.learning.plain_loop import PlainLoop
from rcjax.policies import names

SEED = Seed.of("plain")


def walk(wind=0.0, bound=np.inf, horizon=10):
    """Each step adds the action, the wind and noise to a position, which is the reward."""

    def reset(key, params):
        x = jax.random.uniform(key, (1,))
        return x, x

    def step(key, x, action, params):
        x = x + action + wind + 0.1 * jax.random.normal(key)
        return x, x, x[0], x[0] < -0.5

    spaces = {"observation_space": rcjax.Box([-bound], [bound]), "action_space": rcjax.Box([-1], 1)}
    return rcjax.Task(reset=reset, step=step, horizon=horizon, **spaces)


def logistic(rate=3.9):
    """Chaos: a change in the last bit of the state gives another return."""

    def reset(key, params):
        x = jax.random.uniform(key, (1,), minval=0.1, maxval=0.9)
        return x, x

    def step(key, x, action, params):
        x = rate * x * (1 - x)
        return x, x, x[0], False

    return dataclasses.replace(walk(), reset=reset, step=step, horizon=100)


def damp(seen):
    return -0.5 * seen


def side_by_side(task, policy, count=16):
    environment = Environment.of(task).replace(strict=True)
    ends = environment.observations, environment.actions
    actor = unrestricted(Map(names.read(policy, task), {}, *ends))
    return np.asarray(jax.jit(lambda: episodes.play(environment, actor, SEED.key(), count))())


@pytest.mark.parametrize(
    "options",
    ["wind=0.1", "wind=-0.3..0.3", "wind=0..0.2,obs.noise=0..0.5,act.delay=0..2"],
)
def test_each_episode_has_the_return_that_it_has_side_by_side(options):
    task = rcjax.make_task(f"{__file__}:walk,{options}")
    fast, loop = side_by_side(task, damp, 3), PlainLoop("damp", damp)
    plain = [loop.episode(task, SEED, index).earned for index in range(3)]
    assert np.ptp(plain) > 0.1
    np.testing.assert_allclose(plain, fast, rtol=1e-4, atol=1e-5)


def test_a_policy_with_memory_starts_each_episode_anew():
    policy = rcjax.Recurrent(lambda total, seen: (total + seen, -0.1 * total), np.ones(1))
    fast, loop = side_by_side(walk(), policy, 2), PlainLoop("sum", policy)
    plain = [loop.episode(walk(), SEED, index).earned for index in range(2)]
    np.testing.assert_allclose(plain, fast, rtol=1e-4)


def test_returns_of_another_variant_are_refused():
    with pytest.raises(ValueError, match=r"damp returns .* in a plain loop, but"):
        PlainLoop("damp", damp).hold(walk(0.2), SEED, side_by_side(walk(0.19), damp))


def test_a_policy_that_changes_late_in_python_is_refused():
    calls = []

    def tiring(seen):
        calls.append(None)
        return damp(seen) if len(calls) < 5 else 0 * seen + 1

    with pytest.raises(ValueError, match="from call to call"):
        PlainLoop("tiring", tiring).hold(walk(), SEED, side_by_side(walk(), damp))


def test_chaos_is_told_from_a_fault():
    loop, task = PlainLoop("damp", damp), logistic()
    rounded = side_by_side(logistic(float(np.nextafter(np.float32(3.9), np.float32(4)))), damp)
    plain = np.array([loop.episode(task, SEED, index).earned for index in range(4)])
    assert np.abs(plain - rounded[:4]).max() > 0.2
    loop.hold(task, SEED, rounded)
    with pytest.raises(ValueError, match="in a plain loop"):
        loop.hold(task, SEED, rounded + 100)


def test_an_observation_outside_its_space_is_refused():
    task, push = walk(bound=5), lambda seen: 0 * seen + 1
    fast = side_by_side(task, push)
    assert np.isnan(fast).all()
    with pytest.raises(ValueError, match="outside observation_space; widen the Box"):
        PlainLoop("push", push).hold(task, SEED, fast)
