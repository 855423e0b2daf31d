"""Run by `.ci/libraries`."""

import jax
import numpy as np
import pytest

import rcjax
from tests.tasks.test_environments import steps_of

gymnax = pytest.importorskip("gymnax")


@pytest.mark.parametrize(
    ("name", "changes", "action", "ends"),
    [
        ("CartPole-v1", {"gravity": 12.0}, np.int32(1), True),
        ("Pendulum-v1", {"max_steps_in_episode": 20}, np.float32([1.5]), False),
    ],
)
def test_steps_are_gymnaxs_and_its_time_limit_is_no_termination(name, changes, action, ends):
    options = ",".join(f"{key}={value}" for key, value in changes.items())
    task, (environment, params) = rcjax.make_task(f"gymnax/{name},{options}"), gymnax.make(name)
    params, key = params.replace(**changes), jax.random.key(3)
    _, observations, rewards, terminated = steps_of(task, [action] * 20)
    state = environment.reset_env(key, params)[1]
    for seen, reward in zip(observations, rewards, strict=True):
        wanted, state, paid, *_ = environment.step_env(key, state, action, params)
        np.testing.assert_allclose(seen, wanted, atol=1e-4)
        assert reward == pytest.approx(float(paid), abs=1e-4)
    assert (task.horizon, terminated[-1]) == (params.max_steps_in_episode, ends)


def test_an_environment_object_passes_the_check():
    assert rcjax.check(gymnax.make("CartPole-v1")[0]).passed


def test_an_envelope_says_that_a_parameter_which_gymnax_never_reads_has_no_effect():
    found = rcjax.envelope(
        "gymnax/CartPole-v1,horizon=20",
        policies=lambda seen: (seen[2] + seen[3] > 0).astype(int),
        vary=["masscart=0.5..2", "total_mass=0.5..2"],
        threshold=10,
        points=8,
        preset="quick",
        progress=False,
    )
    assert found.inert == ["masscart"]


def test_a_bandit_pays_its_arms_and_ends_at_once():
    task = rcjax.make_task("gymnax/SimpleBandit-bsuite")
    steps = [steps_of(task, [np.int32(arm)]) for arm in range(11)]
    np.testing.assert_allclose(sorted(each[2][0] for each in steps), np.linspace(0, 1, 11), 1e-6)
    assert all(each[3][0] for each in steps)
