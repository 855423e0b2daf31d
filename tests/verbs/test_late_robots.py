"""Memory, end to end: in adapters, in policies and in exports."""

import json

import flax.linen as nn
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

import rcjax
from rcjax.verbs.export import onnx_file as onnx_export
from rcjax.verbs.export.onnx_file import Stateful, stacked_by

QUICK = {"preset": "quick", "progress": False}
LATE = "cartpole-up,obs.hide=1+3,act.delay=3"
WAIT = 10


def push(seen):
    return jnp.where(seen @ jnp.array([0.1, 0.5, 5.0, 1.0]) > 0, 2, 1)


def in_onnxruntime(path, name, episodes=64):
    """The mean return of a plain loop, in which the graph keeps its own past."""
    task, session = rcjax.make_task(name), onnxruntime.InferenceSession(path)
    reset, step = jax.vmap(task.reset, (0, None)), jax.jit(jax.vmap(task.step, (0, 0, 0, None)))
    keys = jax.random.split(jax.random.key(1), (task.horizon + 1, episodes))
    now, seen = reset(keys[0], task.params)
    state = np.zeros((episodes, session.get_inputs()[1].shape[1]), np.float32)
    earned, running = np.zeros(episodes), np.ones(episodes, bool)
    for each in keys[1:]:
        action, state = session.run(None, {"observation": np.asarray(seen), "state": state})
        now, seen, reward, ended = step(each, now, action, task.params)
        earned += running * reward
        running &= ~np.asarray(ended)
    return earned.mean()


def cue():
    """It shows a cue at the first step, a call to answer after ten more, and the cue throughout.

    An early answer ends the episode, so actions cannot carry the cue. Waiting earns 1 in all, and
    so does the right answer.
    """

    def seen(sign, time):
        return jnp.array([sign * (time == 0), time == WAIT, sign])

    def reset(key, params):
        sign = jax.random.rademacher(key, (), jnp.float32)
        return (sign, jnp.int32(0)), seen(sign, 0)

    def step(key, state, action, params):
        sign, time = state
        reward = jnp.where(time == WAIT, action == 1 + (sign > 0), (action == 0) / WAIT)
        return (sign, time + 1), seen(sign, time + 1), reward, action > 0

    return rcjax.Task(
        reset=reset,
        step=step,
        observation_space=rcjax.Box(-np.ones(3), 1.0),
        action_space=rcjax.Discrete(3),
        horizon=WAIT + 1,
        threshold=1.99,
        floor=1.0,
    )


@pytest.mark.slow
def test_an_observer_carries_a_policy_to_a_late_robot_and_so_does_its_export(tmp_path):
    ladder = "affine+history:8,affine+history:9"
    result = rcjax.transfer(push, "cartpole-up", LATE, ladder=ladder, **QUICK)
    row, above = result.adapters
    assert (above["encoder"], above["return"]) == ("affine+history:9", row["return"])
    assert row["observer"]
    assert row["gap"] < 0.02
    assert row["random_gap"] > 0.5
    assert above["random_gap"] is above["random_return"] is None
    rcjax.export(result, tmp_path / "robot.onnx", policy=push)
    assert in_onnxruntime(tmp_path / "robot.onnx", LATE) == pytest.approx(row["return"], abs=3)
    about = onnxruntime.InferenceSession(tmp_path / "robot.onnx").get_modelmeta()
    [part] = json.loads(about.custom_metadata_map["rcjax.state"])
    assert "affine+history:8" in part["holds"]


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("a,obs.hide=1, OBS.History = 3,act.delay=2", 3),
        ("a,obs.history=3,obs.noise=0.1", 1),
        ("obs.history=3.py:make", 1),
    ],
)
def test_only_a_last_history_is_kept_by_the_graph(name, steps):
    assert stacked_by(name) == steps


@pytest.mark.parametrize("space", [rcjax.Box(np.full((2, 1), -9.0), 9.0), rcjax.Discrete(3, -1)])
def test_a_graph_stacks_observations_as_its_task_does(space):
    key = jax.random.key(0)
    shown = jax.random.randint(key, (10, *space.shape), -1, 2).astype("f4" if space.shape else "i4")
    plain = rcjax.Task(
        reset=lambda key, params: (0, shown[0]),
        step=lambda key, time, action, params: (time + 1, shown[time + 1], 0.0, False),
        observation_space=space,
        action_space=rcjax.Box(np.full(6 if space.shape else 1, -99.0), 99.0),
        horizon=9,
    )
    task = rcjax.make_task(plain, "obs.history=3")
    policy = Stateful(rcjax.import_policy(lambda seen: 1.0 * seen.ravel(), task), 3)
    saved = onnx_export.convert(policy, policy.shape, policy.discrete, state_size=policy.size)
    assert onnx_export.largest_error(policy, saved) == (0, True)
    session, state = onnxruntime.InferenceSession(saved), np.zeros((1, policy.size), "f4")
    now, stack = task.reset(key, task.params)
    for newest in shown[:6]:
        seen = np.asarray(newest, "f4" if space.shape else "i8").reshape(1, *policy.shape)
        action, state = session.run(None, {"observation": seen, "state": state})
        np.testing.assert_array_equal(action[0], np.ravel(stack))
        now, stack, _, _ = task.step(key, now, action[0], task.params)


@pytest.mark.parametrize(
    ("encoder", "policy"), [("gru:3", "mlp:4+history:2"), (nn.LSTMCell(3), "gru:2")]
)
@pytest.mark.slow
def test_every_kind_of_memory_is_written(encoder, policy):
    game = rcjax.Game(LATE, "cartpole-up", policy=policy, encoder=encoder, progress=False)
    act = Stateful(game.wrapped(game.init(jax.random.key(0), 1.0)), 1)
    saved = onnx_export.convert(act, act.shape, False, state_size=act.size)
    assert onnx_export.largest_error(act, saved) == (0, True)


def test_a_graph_that_forgets_is_not_written():
    task = rcjax.make_task("cartpole-up,obs.history=2")
    policy = Stateful(rcjax.import_policy(lambda seen: push(seen[:4]), task), 2)

    def forgetful(state, seen):
        return 0 * state, policy(state, seen)[1]

    saved = onnx_export.convert(forgetful, policy.shape, False, state_size=policy.size)
    assert not onnx_export.largest_error(policy, saved)[1]


@pytest.mark.long
@pytest.mark.parametrize(("options", "space"), [("", "gru:32"), (",obs.history=2", None)])
def test_a_policy_with_memory_balances_without_velocities(options, space, tmp_path):
    name = "cartpole-up,obs.hide=1+3"
    trained = rcjax.train(name + options, policy_space=space, progress=False)
    assert trained.mean_return > 198
    rcjax.export(trained, tmp_path / "policy.onnx")
    assert in_onnxruntime(tmp_path / "policy.onnx", name) > 195


@pytest.mark.long
@pytest.mark.parametrize(
    ("encoder", "known"), [("affine+history:4", 0.5), ("affine+history:11", 0), ("gru:16", 0)]
)
def test_a_cue_needs_a_memory_that_is_long_enough(encoder, known):
    def answer(seen):
        return jnp.where(seen[1] > 0.5, 1 + (seen[2] > 0), 0)

    hidden = rcjax.make_task(cue(), "obs.hide=2")
    result = rcjax.compare(hidden, cue(), encoder=encoder, expert2=answer, **QUICK)
    assert result.complexity == pytest.approx(known, abs=0.02)


@pytest.mark.long
def test_a_late_robot_reduces_with_memory_alone():
    without = rcjax.compare(LATE, "cartpole-up", **QUICK)
    assert without.complexity > 0.3
    assert "history" in str(without)
    result = rcjax.compare(LATE, "cartpole-up", encoder="mlp:32x32+history:8", **QUICK)
    assert result.verdict == "reduces"


def swing(seen):
    """Pumps energy into Gymnasium's pendulum, and catches it at the top."""
    cosine, sine, speed = seen
    pump = -speed * (speed**2 / 2 + 15 * (cosine - 1))
    return jnp.where(cosine > 0.85, -10 * sine - 2 * speed, pump).clip(-2, 2)[None]


@pytest.mark.long
def test_gymnasiums_pendulum_is_carried_without_its_velocity(tmp_path):
    source, ladder = "gym/Pendulum-v1", "identity,mlp:32x32+history:2"
    result = rcjax.transfer(swing, source, f"{source},obs.hide=2", ladder=ladder, **QUICK)
    assert result.adapters[-1]["gap"] < 0.02
    assert result.adapters[-1]["random_gap"] > 0.5
    rcjax.export(result, tmp_path / "robot.onnx", policy=swing)
    session, plain = (
        onnxruntime.InferenceSession(tmp_path / "robot.onnx"),
        gymnasium.make(source[4:]),
    )
    returns = np.zeros(200)
    for seed in range(len(returns)):
        seen, state = (
            plain.reset(seed=seed)[0],
            np.zeros((1, session.get_inputs()[1].shape[1]), "f4"),
        )
        for _ in range(200):
            given = {"observation": seen[None] * np.float32([1, 1, 0]), "state": state}
            action, state = session.run(None, given)
            seen, reward, *_ = plain.step(action[0])
            returns[seed] += reward
    [saved] = [row for row in result.adapters if row["space"] == result.saved]
    assert returns.mean() == pytest.approx(saved["return"], abs=30)
