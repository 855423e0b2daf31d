import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax.engine.seeds import Seed
from rcjax.learning.environment import Environment
from rcjax.tasks import families
from tests import probes


def showing(seen):
    return rcjax.Task(
        reset=lambda key, params: (0.0, seen(params)),
        step=lambda key, state, action, params: (state, seen(params), 0.0, False),
        observation_space=rcjax.Box(np.full(2, -np.inf), np.inf),
        action_space=rcjax.Discrete(2),
        horizon=3,
    )


def in_params(a=0.0, b=0.0):
    return dataclasses.replace(showing(jnp.array), params=[a, b], threshold=a + 1)


def closed_over(a=0.0, b=0.0):
    return showing(lambda _: jnp.array([a, b]))


def concrete(a=0.0):
    return closed_over(float(a))


def sized(a=0.0):
    return probes.counter(horizon=int(a))


def first_steps(task, action, count=2000):
    environment, key = Environment.of(task), Seed.of().key()
    states, first = environment.reset(key, count)
    return first, environment.step(Seed.of(1).key(), states, jnp.tile(action, count))[1]


@pytest.mark.parametrize("function", ["in_params", "closed_over"])
def test_options_are_drawn_evenly_and_apart_and_last_for_an_episode(function):
    task = rcjax.make_task(f"{__file__}:{function},a=1..3,b=-1..0")
    first, second = first_steps(task, jnp.eye(2)[:, :1])
    np.testing.assert_array_equal(first, second)
    quantiles = np.quantile(first, [0, 0.25, 0.5, 0.75, 1], axis=1)
    np.testing.assert_allclose(quantiles, np.linspace([1, -1], [3, 0], 5), atol=0.08)
    assert abs(np.corrcoef(first)[0, 1]) < 0.15
    assert task.threshold == (pytest.approx(3) if function == "in_params" else None)


@pytest.mark.slow
def test_a_range_reaches_the_physics_and_a_dotted_option():
    def pushes(options):
        task = rcjax.make_task(f"cartpole-up,actions=continuous,{options}")
        first, second = first_steps(task, jnp.ones((1, 1)))
        return np.quantile(second[1] - first[1], [0, 1])

    ends = [pushes("force=5")[0], pushes("force=10")[1]]
    np.testing.assert_allclose(pushes("force=5..10"), ends, rtol=0.02)
    np.testing.assert_allclose(pushes("act.scale=0.5..1"), ends, rtol=0.02)


def test_a_robots_mass_can_be_drawn():
    task = rcjax.make_task("inverted-pendulum,mass=1..2,physics=c")
    first, second = jax.jit(lambda: first_steps(task, jnp.ones((1, 1)), 200))()
    gained = np.asarray(second[2] - first[2])
    assert gained.max() / gained.min() == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("cartpole-up,force=3..1", "LOW..HIGH"),
        ("cartpole-up,force=1...3", "LOW..HIGH"),
        ("cartpole-up,pole_mass=0..1", "above 0"),
        ("cartpole-up,obs.delay=0..2.5", "whole number"),
        (f"{__file__}:concrete,a=1..2", "in the task's params"),
        (f"{__file__}:sized,a=1..9", "horizon change with a"),
    ],
)
def test_a_range_that_cannot_be_drawn_is_refused(name, advice):
    with pytest.raises(ValueError, match=advice):
        Environment.of(rcjax.make_task(name))


def test_vary_takes_even_steps_beside_values_and_ranges():
    family = families.expand(("cartpole-up",), "force=0.1..0.7:4,2,3..4", most=9, taker="it")
    values = [task.name.partition("=")[2] for task in family]
    assert values == ["0.1", "0.3", "0.5", "0.7", "2", "3..4"]
