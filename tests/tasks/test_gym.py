import os

import gymnasium
import jax
import numpy as np
import psutil
import pytest
from gymnasium import spaces

import rcjax
from rcjax.engine.seeds import Seed
from rcjax.learning import evaluation
from rcjax.learning.recording import record
from rcjax.tasks.dynamics import separate
from rcjax.tasks.gym import task as gym_task
from rcjax.tasks.gym import workers
from tests import probes


class Walk(gymnasium.Env):
    """A noisy walk of 30 steps, which can be made to misbehave at its fifth."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2, start=-1)

    def __init__(self, gain=1.0, fault=None):
        self.gain, self.fault = gain, fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=None if self.fault == "unseeded" else seed)
        self.place, self.time = self.np_random.normal(), 0
        return np.float32([self.place]), {}

    def step(self, action):
        self.time += 1
        self.place += self.gain * (2 * action + 1) + self.np_random.normal()
        if self.time == 5 and os.environ.get("WALK_FAULT"):
            if self.fault == "dies":
                os._exit(7)
            raise RuntimeError("the floor gave way")
        return np.float32([self.place]), 1.0, abs(self.place) > 9, False, {}


def walk(gain=1.0, fault=None):
    return gymnasium.wrappers.TimeLimit(Walk(gain, fault), 30)


@pytest.fixture
def in_workers(monkeypatch):
    monkeypatch.setattr(gym_task, "WORKER_STEP_SECONDS", 0)
    monkeypatch.setattr(gym_task, "WORKER_JOB_SECONDS", -1)
    monkeypatch.setattr(gym_task.limits, "cores", lambda: 2)
    yield
    workers.stop()


def returns(task):
    environment, policy = probes.ready(task)
    return evaluation.returns(environment, [policy], 1, Seed.of())


@pytest.mark.parametrize(
    ("name", "options", "action"),
    [("Pendulum-v1", {"g": 12}, np.float32([1.5])), ("FrozenLake-v1", {}, np.int32(1))],
)
def test_steps_are_gymnasiums_also_from_a_state_that_was_left_behind(name, options, action):
    text = "".join(f",{key}={value}" for key, value in options.items())
    dynamics, params = separate(rcjax.make_task(f"gym/{name.lower()}{text}"))
    key, plain = jax.random.key(0), gymnasium.make(name, **options)
    state, seen = dynamics.reset(key, params)
    np.testing.assert_array_equal(seen, plain.reset(seed=int(state.seed))[0])
    ended = False
    while not ended:
        wanted, paid, terminated, truncated, _ = plain.step(action)
        for _ in ("live", "played again"):
            following, seen, reward, fell = dynamics.step(key, state, action, params)
            np.testing.assert_array_equal(seen, wanted)
            assert (reward, fell) == (np.float32(paid), terminated)
        state, ended = following, terminated or truncated
    assert state.elapsed == 200 or terminated


def test_workers_and_a_fresh_start_give_the_same_episodes(request):
    def steps():
        environment, policy = probes.ready(rcjax.make_task(f"{__file__}:walk"))
        return record([(environment, policy)], Seed.of(), explores=True, steps=40)[0]

    here = steps()
    request.getfixturevalue("in_workers")
    jax.tree.map(np.testing.assert_array_equal, steps(), here)
    assert len(workers._workers) == 2
    assert 1 < here["ended"].sum(0).mean() < 3


@pytest.mark.parametrize(
    ("fault", "apart", "cause"),
    [
        ("raises", False, "RuntimeError: the floor gave way"),
        ("raises", True, "RuntimeError: the floor gave way"),
        ("dies", True, "worker process died with status 7"),
    ],
)
def test_a_fault_names_the_environment_and_leaves_no_process(
    fault, apart, cause, request, monkeypatch
):
    if apart:
        request.getfixturevalue("in_workers")
    task, before = rcjax.make_task(f"{__file__}:walk,fault={fault}"), psutil.Process().children()
    with monkeypatch.context() as patch:
        patch.setenv("WALK_FAULT", "1")
        with pytest.raises(ValueError, match=f"the environment Walk failed: .*{cause}"):
            returns(task)
    assert psutil.Process().children() == before
    assert np.isfinite(returns(task)).all()


def test_an_environment_is_known_by_its_code_and_values():
    def digest(environment):
        return rcjax.environment_task(environment).params.tobytes()

    def paid(bonus):
        return gymnasium.wrappers.TransformReward(walk(), lambda r: r + bonus * (r > 5))

    assert digest(walk) == digest(walk()) != digest(walk(gain=1.001))
    (used := walk()).reset()
    assert digest(used) == digest(walk)
    assert digest(paid(1)) == digest(paid(1)) != digest(paid(2))
    assert separate(rcjax.make_task(walk()))[0] == separate(rcjax.make_task(walk(2)))[0]


def test_a_copy_is_of_the_environment_as_it_was_given():
    changed, gains = walk(), [1.0]
    kept, late = rcjax.make_task(changed), rcjax.environment_task(lambda: walk(gains[0] + 0.5))
    changed.unwrapped.gain = gains[0] = 9.0
    np.testing.assert_array_equal(returns(kept), returns(rcjax.make_task(walk())))
    with pytest.raises(ValueError, match="copies act unlike each other"):
        returns(late)


def test_an_environment_that_ignores_its_seed_still_goes_on_from_the_start_that_was_seen():
    class Still(Walk):
        def step(self, action):
            return np.float32([self.place]), 0.0, False, False, {}

    dynamics, params = separate(rcjax.make_task(Still(fault="unseeded")))
    state, first = dynamics.reset(key := jax.random.key(0), params)
    assert dynamics.step(key, state, np.int32(0), params)[1] == first


def test_check_says_when_the_seed_is_ignored():
    assert rcjax.check(walk()).passed
    [finding] = rcjax.check(walk(fault="unseeded")).findings
    assert "ignores its seed" in finding["message"]


def with_spaces(observations, actions):
    class Echo(gymnasium.Env):
        observation_space, action_space = observations, actions

        def reset(self, *, seed=None, options=None):
            observations.seed(0)
            return observations.sample(), {}

        def step(self, action):
            assert actions.contains(action)
            return self.reset()[0], spaces.flatten(actions, action)[-1], False, False, {}

    return Echo()


UNIT = spaces.Box(0, 1, (2,))


@pytest.mark.parametrize(
    ("actions", "space", "last"),
    [
        (spaces.MultiDiscrete([2, 3]), rcjax.Discrete(6), np.int32(5)),
        (spaces.MultiBinary(2), rcjax.Discrete(4), np.int32(1)),
        (spaces.Dict(a=UNIT, b=UNIT), rcjax.Box(np.zeros(4), 1), np.float32([0, 0, 0, 1])),
    ],
)
def test_other_spaces_are_flattened(actions, space, last):
    task = rcjax.make_task(with_spaces(spaces.Tuple([UNIT, spaces.Discrete(3)]), actions))
    assert (task.observation_space.shape, task.action_space) == ((5,), space)
    dynamics, params = separate(task)
    state = dynamics.reset(key := jax.random.key(0), params)[0]
    assert dynamics.step(key, state, last, params)[2] == 1


def heavier():
    environment = gymnasium.make("InvertedPendulum-v5")
    environment.unwrapped.model.body_mass[:] *= 2
    return environment


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (lambda: "gym/CartPol-v1", "Did you mean: `CartPole`"),
        (lambda: "gym/Pendulum-v1,gravity=3", "gravity"),
        (lambda: "gym/LunarLander-v3", "pip install"),
        (lambda: with_spaces(spaces.Sequence(UNIT), UNIT), "Sequence, which has no fixed size"),
        (
            lambda: with_spaces(UNIT, spaces.Tuple([UNIT, spaces.Discrete(2)])),
            "actions are a Tuple",
        ),
        (heavier, "pass a function that makes it"),
    ],
)
def test_bad_input_names_its_cause(build, advice):
    with pytest.raises(ValueError, match=advice):
        rcjax.make_task(build())
