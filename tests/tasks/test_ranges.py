import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax.core.environment import Environment
from rcjax.core.seeds import Seed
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


def ratio(force=10.0, mass=1.0):
    return closed_over(force / mass)


def branched(a=0.0):
    return closed_over(1.0 if 1.2 < a < 1.4 else 0.0)


def typed(a: float = 0.0):
    """Python sees the value, and params holds what it made of it."""
    return in_params(math.sqrt(a))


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


def test_a_ratio_that_is_the_same_at_both_ends_takes_all_its_values():
    task = rcjax.make_task(f"{__file__}:ratio,force=5..20,mass=0.5..2")
    drawn = first_steps(task, jnp.eye(2)[:, :1])[0][0]
    generator = np.random.default_rng(0)
    truth = generator.uniform(5, 20, 100_000) / generator.uniform(0.5, 2, 100_000)
    shares = [0.1, 0.5, 0.9]
    np.testing.assert_allclose(np.quantile(drawn, shares), np.quantile(truth, shares), rtol=0.1)


def test_a_branch_of_python_inside_a_range_is_taken_as_often_as_it_should_be():
    task = rcjax.make_task(f"{__file__}:branched,a=1..2")
    assert first_steps(task, jnp.eye(2)[:, :1])[0][0].mean() == pytest.approx(0.2, abs=0.03)


def test_an_option_that_cannot_be_traced_is_drawn_through_params():
    drawn = first_steps(rcjax.make_task(f"{__file__}:typed,a=0..4"), jnp.eye(2)[:, :1])[0][0]
    np.testing.assert_allclose(np.quantile(drawn**2, [0.25, 0.75]), [1, 3], atol=0.15)


@pytest.mark.slow
def test_a_range_reaches_the_physics_and_a_variant_option():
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


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [("1000000..1000001:101", 1e6, 1e6 + 1), ("-5e9..-4.9999e9:101", -5e9, -4.9999e9)],
)
def test_steps_over_a_narrow_range_of_large_numbers_are_all_kept(text, first, last):
    values = [*map(float, families.steps(text))]
    np.testing.assert_allclose(np.diff(values), (last - first) / 100, rtol=0.01)


def test_steps_over_a_whole_option_of_gymnasium_are_passed_as_whole_numbers():
    vary = "max_episode_steps=10..30:3"
    family = families.expand(("gym/CartPole-v1",), vary, most=9, taker="it")
    assert [task.horizon for task in family] == [10, 20, 30]
