import math

import gymnasium
import jax
import numpy as np
import pytest

from rcjax import make_task
from rcjax.core.dynamics import separate
from rcjax.core.seeds import Seed
from rcjax.estimate.learning import evaluation
from tests import probes

VARIANT = "gravity=12,cart_mass=2,pole_mass=0.5,pole_length=0.6,force=7"
ENGINES = "equations", "mjx"
GENERATOR = np.random.default_rng(0)
STATES = (GENERATOR.uniform(-1, 1, (300, 4)) * [2.5, 2, 0.45, 2]).astype(np.float32)
ACTIONS = GENERATOR.integers(3, size=300)


def steps(name, actions=ACTIONS):
    task = make_task(name)
    step = jax.jit(jax.vmap(task.step, (None, 0, 0, None)))
    return step(jax.random.key(0), STATES, actions, task.params)


@pytest.mark.parametrize(("name", "sign"), [("cartpole-up", 1), ("cartpole-down", -1)])
@pytest.mark.parametrize("options", ["", VARIANT])
def test_steps_match_gymnasium(name, sign, options):
    reference = gymnasium.make("CartPole-v1").unwrapped
    reference.theta_threshold_radians = math.radians(24)
    if options:
        reference.gravity, reference.length, reference.force_mag = 12, 0.3, 7
        reference.masspole, reference.total_mass, reference.polemass_length = 0.5, 2.5, 0.15
    reference.gravity *= sign
    force = reference.force_mag

    _, observations, rewards, terminated = steps(f"{name},physics=equations,{options}")
    assert 0 < terminated.sum() < len(STATES)
    for index, (state, action) in enumerate(zip(STATES, ACTIONS, strict=True)):
        reference.reset()
        reference.state, reference.force_mag = state.astype(float), force * (action != 0)
        observation, _, fallen, *_ = reference.step(int(action == 2))
        np.testing.assert_allclose(observations[index], observation, atol=1e-5, rtol=0)
        assert (terminated[index], rewards[index]) == (fallen, 1 - fallen)


def test_mjx_matches_the_equations_with_parameters_under_vmap():
    names = ["cartpole-up", "cartpole-down", f"cartpole-up,{VARIANT}"]
    tasks = [make_task(f"{name},physics=mjx") for name in names]
    params = jax.tree.map(lambda *values: np.array(values), *(task.params for task in tasks))
    step = jax.vmap(jax.vmap(tasks[0].step, (None, 0, 0, None)), (None, None, None, 0))
    states = jax.jit(step)(jax.random.key(0), STATES, ACTIONS, params)[0]
    for name, simulated in zip(names, states, strict=True):
        expected = steps(f"{name},physics=equations")[0]
        np.testing.assert_allclose(simulated, expected, atol=1e-5, rtol=0)


def test_mjx_comes_down_to_little_more_than_the_equations():
    counts = [separate(make_task(f"cartpole-up,physics={each}"))[0].operations for each in ENGINES]
    assert counts[0] < counts[1] < 3 * counts[0]


def test_continuous_forces_span_the_discrete_ones():
    forces = np.array([[0.0], [-1.0], [1.0]])[ACTIONS]
    continuous = steps("cartpole-up,actions=continuous", forces)[0]
    np.testing.assert_allclose(continuous, steps("cartpole-up")[0], atol=1e-6)


def test_variants_share_their_dynamics():
    up, down = (
        separate(make_task(name))[0] for name in ("cartpole-up", f"cartpole-down,{VARIANT}")
    )
    assert up == down


@pytest.mark.parametrize(("name", "expected"), [("cartpole-up", 49.4), ("cartpole-down", 200)])
def test_return_with_no_force(name, expected):
    environment, policy = probes.ready(make_task(name))
    still = policy.constant(np.eye(3)[:, :1])
    returns = evaluation.returns(environment, [still], 8192, Seed.of())
    assert returns.mean() == pytest.approx(expected, abs=0.5)
