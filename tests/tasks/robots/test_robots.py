"""Ant, Hopper, HalfCheetah and InvertedPendulum against Gymnasium's own."""

import warnings

import gymnasium
import jax
import numpy as np
import pytest

from rcjax import make_task
from rcjax.core.dynamics import separate
from tests.gymnasium_steps import transitions

ROBOTS = {
    "ant": "Ant-v4",
    "hopper": "Hopper-v4",
    "half-cheetah": "HalfCheetah-v4",
    "inverted-pendulum": "InvertedPendulum-v4",
}


def reference(name):
    with warnings.catch_warnings(action="ignore"):  # that v5 exists
        return gymnasium.make(ROBOTS[name]).unwrapped


def placed(states, qpos, qvel):
    """Only Ant has a sensor, which is of its torso's position."""
    sensors = qpos[:, : states.sensordata.shape[1]]
    return states.replace(qpos=qpos, qvel=qvel, sensordata=sensors)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Gymnasium's HalfCheetah may write a log


def test_half_cheetah_has_gymnasiums_masses_without_a_warning():
    with warnings.catch_warnings(action="error", category=UserWarning):
        ours = make_task("half-cheetah")._rig.model
    np.testing.assert_array_equal(ours.body_mass, reference("half-cheetah").model.body_mass)


@pytest.mark.parametrize("name", ROBOTS)
def test_one_step_from_each_of_100_states(name):
    robot, task = reference(name), make_task(name)
    qpos, qvel, actions, *expected = transitions(robot)
    assert expected[-1].any() == (name != "half-cheetah")
    dynamics, params = separate(task)
    keys = jax.random.split(jax.random.key(0), len(qpos))
    states = jax.vmap(dynamics.reset, (0, None))(keys, params)[0]
    states = placed(states, qpos, qvel)
    outputs = jax.vmap(dynamics.step, (0, 0, 0, None))(keys, states, actions, params)[1:]
    for ours, theirs in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)
    np.testing.assert_allclose(task.action_space.high, robot.action_space.high)


@pytest.mark.slow
@pytest.mark.parametrize("name", ROBOTS)
def test_mjx_matches_gymnasium_as_closely_as_for_walker2d(name):
    qpos, qvel, actions, observations, rewards, ended = transitions(reference(name))
    dynamics, params = separate(make_task(f"{name},physics=mjx"))
    keys = jax.random.split(jax.random.key(0), len(qpos))
    states = jax.vmap(dynamics.reset, (0, None))(keys, params)[0]
    states = placed(states, qpos, qvel)
    outputs = jax.vmap(dynamics.step, (0, 0, 0, None))(keys, states, actions, params)[1:]
    errors, speeds = np.abs(outputs[0] - observations), qvel.shape[1]
    assert errors[:, :-speeds].max() < 1e-5
    assert errors[:, -speeds:].max() < 1e-3
    np.testing.assert_allclose(outputs[1], rewards, atol=1e-4)
    np.testing.assert_array_equal(outputs[2], ended)


@pytest.mark.parametrize("name", ROBOTS)
def test_starts_spread_like_gymnasiums(name):
    robot, (dynamics, params) = reference(name), separate(make_task(name))
    theirs = np.array([robot.reset(seed=seed)[0] for seed in range(500)])
    keys = jax.random.split(jax.random.key(0), 500)
    ours = np.array(jax.vmap(dynamics.reset, (0, None))(keys, params)[1])
    np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.15)
    assert (abs(ours.mean(0) - theirs.mean(0)) < 0.25 * theirs.std(0)).all()


@pytest.mark.parametrize(
    "physics", ["c", *(pytest.param(each, marks=pytest.mark.long) for each in ("mjx", "warp"))]
)
def test_ants_rewards_match_over_an_episode_in_which_its_torso_lags(physics):
    robot, (dynamics, params) = reference("ant"), separate(make_task(f"ant,physics={physics}"))
    state, _ = dynamics.reset(key := jax.random.key(0), params)
    robot.reset(seed=0)
    robot.set_state(np.array(state.qpos), np.array(state.qvel))
    for action in np.random.default_rng(0).uniform(-1, 1, (8, 8)).astype(np.float32):
        state, _, reward, _ = dynamics.step(key, state, action, params)
        assert reward == pytest.approx(robot.step(action)[1], abs=1e-4)
