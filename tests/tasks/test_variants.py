import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rcjax import Box, Discrete, make_task
from rcjax.core.dynamics import separate
from tests import probes

KEY = jax.random.key(0)


def echo(space):
    """Observes the action that it has just received."""
    first = 1 if isinstance(space, Discrete) else space.high
    return dataclasses.replace(
        probes.counter(),
        reset=lambda key, params: (0, first),
        step=lambda key, state, action, params: (state, action, 1.0, False),
        observation_space=space,
        action_space=space,
    )


CONTINUOUS, DISCRETE = echo(Box([-4, -4, 1], 4)), echo(Discrete(3))
ACTIONS = {CONTINUOUS: [[1.0, 2, 3], [-2.0, -2, 2]], DISCRETE: [2, 0]}


@pytest.mark.parametrize(
    ("task", "options", "expected"),
    [
        (CONTINUOUS, "obs.hide=0+2", [[0, 4, 1], [0, 2, 1], [0, -2, 1]]),
        (CONTINUOUS, "obs.delay=1", [[4, 4, 4], [4, 4, 4], [1, 2, 3]]),
        (CONTINUOUS, "obs.delay=0,obs.noise=0", [[4, 4, 4], [1, 2, 3], [-2, -2, 2]]),
        (CONTINUOUS, "obs.history=2", [[4] * 6, [1, 2, 3, 4, 4, 4], [-2, -2, 2, 1, 2, 3]]),
        (CONTINUOUS, "act.scale=0.5", [[4, 4, 4], [0.5, 1, 2], [-1, -1, 1.5]]),
        (CONTINUOUS, "act.drop=1,obs.hide=0", [[0, 4, 4], [0, 0, 3], [0, 0, 2]]),
        (DISCRETE, "obs.hide=0", [0, 0, 0]),
        (DISCRETE, "obs.delay=1", [1, 1, 2]),
        (DISCRETE, "obs.history=2", [1 + 3, 2 + 3, 0 + 6]),
        (DISCRETE, "act.drop=0", [1, 2, 1]),
    ],
)
def test_what_a_policy_sees(task, options, expected):
    dynamics, params = separate(make_task(task, options))
    state, seen = dynamics.reset(KEY, params)
    history = [seen]
    for action in ACTIONS[task]:
        state, seen, *_ = dynamics.step(KEY, state, jnp.array(action), params)
        history.append(seen)
    np.testing.assert_array_equal(history, expected)


def test_noise_has_the_given_size_and_stays_in_the_space():
    def seen(task, action):
        dynamics, params = separate(make_task(task, "obs.noise=0.3"))
        step = jax.vmap(dynamics.step, (0, None, None, None))
        return step(jax.random.split(KEY, 5000), 0, jnp.array(action), params)[1]

    blurred = seen(CONTINUOUS, [0.0, 0, 1])
    np.testing.assert_allclose(np.cov(blurred[:, :2].T), 0.09 * np.eye(2), atol=0.005)
    assert blurred[:, 2].min() == 1
    np.testing.assert_allclose(np.bincount(seen(DISCRETE, 2)) / 5000, [0.1, 0.1, 0.8], atol=0.02)


def test_variants_come_from_a_name_and_share_programs_with_their_kind():
    one, other = (
        make_task(f"cartpole-up,obs.hide={i},gravity={g}") for i, g in [(0, 9), ("1+3", 5)]
    )
    assert other.name == "cartpole-up,obs.hide=1+3,gravity=5"
    assert separate(one)[0] == separate(other)[0]
    assert separate(other)[0].reset(KEY, other.params)[1][1::2].tolist() == [0, 0]


def test_a_variants_base_is_the_task_before_every_variant_option():
    plain = make_task("cartpole-up,gravity=5")
    variant = make_task(make_task("cartpole-up,obs.hide=1,gravity=5,act.drop=0"), "obs.history=2")
    assert (variant._base.name, variant._base.params) == (plain.name, plain.params)
    assert separate(variant._base)[0] == separate(plain)[0]
    assert (plain._base, variant._base._base) == (None, None)
    assert make_task("cartpole-up,obs.delay=1")._base.name == "cartpole-up"
    assert dataclasses.replace(variant, name="blind")._base is variant._base


@pytest.mark.parametrize(
    "change",
    [
        {"params": ({}, np.zeros(3, bool))},
        {"step": DISCRETE.step},
        {"reset": DISCRETE.reset},
        {"action_space": Box([0, 0, 1], 2)},
        {"horizon": 2},
        {"floor": -1.0},
        {"reward_floor": 0.0},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_variant_that_is_changed_by_hand_has_no_base(change):
    variant = make_task(CONTINUOUS, "obs.hide=0")
    assert variant._base.step is CONTINUOUS.step
    assert dataclasses.replace(variant, **change)._base is None


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (CONTINUOUS, "obs.hid=0", "did you mean obs.hide"),
        (CONTINUOUS, "obs.hide=3", "indices from 0 to 2"),
        (CONTINUOUS, "obs.delay=0.5", "whole number"),
        (CONTINUOUS, "obs.noise=-1", "0 or more"),
        (CONTINUOUS, "act.scale=2", "give 0 to 1"),
        (CONTINUOUS, "mass=2", "no option 'mass'"),
        (DISCRETE, "obs.noise=2", "a probability"),
        (DISCRETE, "obs.history=7", "keep fewer steps"),
        (DISCRETE, "act.scale=0.5", "needs continuous actions"),
        (DISCRETE, "act.drop=0+1+2", "leaves no action"),
    ],
)
def test_a_bad_variant_is_named(task, options, message):
    with pytest.raises(ValueError, match=message):
        make_task(task, options)


PLANE = Box([-9.0, -9.0], [9.0, 9.0])


def echoes(task, actions, count=1):
    def play(key):
        def step(state, inputs):
            return task.step(inputs[0], state, inputs[1], task.params)[:2]

        keys = jax.random.split(key, len(actions))
        return jax.lax.scan(step, task.reset(key, task.params)[0], (keys, np.array(actions)))[1]

    return np.asarray(jax.vmap(play)(jax.random.split(jax.random.key(0), count)))


@pytest.mark.parametrize(("delay", "landed"), [(0, [1, 2, 3, 4]), (2, [0, 0, 1, 2]), (9, [0] * 4)])
def test_a_late_action_lands_after_those_at_rest(delay, landed):
    task = make_task(echo(Discrete(5)), f"act.delay={delay}")
    assert echoes(task, [1, 2, 3, 4])[0].tolist() == landed


@pytest.mark.parametrize("key", ["act.delay", "obs.delay"])
def test_a_range_of_delays_draws_each_whole_number_alike(key):
    seen = echoes(make_task(echo(Discrete(16)), f"{key}=7..10"), [*range(1, 13)], 2000)
    shares = np.bincount(12 - seen[:, -1], minlength=12) / 2000
    np.testing.assert_allclose(shares, [0] * 7 + [0.25] * 4 + [0], atol=0.04)


@pytest.mark.parametrize("key", ["act.noise", "obs.noise"])
def test_noise_and_bias_take_a_number_for_each_entry(key):
    task = make_task(echo(PLANE), f"{key}=0+5e-1,obs.bias=1e+0+-2")
    seen = echoes(task, np.zeros((1, 2), "f4"), 2000)[:, 0]
    np.testing.assert_allclose([seen.mean(0), seen.std(0)], [[1, -2], [0, 0.5]], atol=0.04)


def test_noise_on_discrete_actions_is_the_chance_of_a_random_one():
    seen = echoes(make_task(echo(Discrete(4)), "act.noise=0.4"), [1], 4000)
    assert (seen != 1).mean() == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("act.delay=1.5", "whole number"),
        ("act.delay=0..2.5", "whole ends"),
        ("act.delay=0..300", "from 0 to 256"),
        ("obs.bias=1+2+3", "one number, or 2 joined by"),
        ("act.noise=1+-1", "0 or more"),
        ("obs.bias=left", "finite number"),
    ],
)
def test_a_bad_delay_noise_or_bias_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        make_task(echo(PLANE), options)


def test_any_task_takes_a_threshold_and_a_floor_by_name():
    task = make_task("cartpole-up,threshold=150,floor=10,act.delay=1")
    assert (task.threshold, task.floor) == (150, 10)
