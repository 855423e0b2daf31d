"""Episodes as shapes and poses."""

import dataclasses

import jax
import mujoco
import numpy as np
import pytest

import rcjax
from rcjax.core.seeds import Seed
from rcjax.estimate import replays
from rcjax.estimate.learning.plain_loop import PlainLoop
from rcjax.estimate.problem import profiles
from rcjax.results.recordings import placed
from rcjax.results.report import player

WEDGE = """
<mujoco><asset><mesh name="wedge" vertex="0 0 0  1 0 0  0 1 0  0 0 2"/></asset><worldbody>
  <geom type="plane" size="1 1 1"/>
  <body pos="0 0 3" euler="10 20 30">
    <freejoint/><geom type="mesh" mesh="wedge" pos="0.5 0 0" euler="0 90 0"/>
    <body pos="1 0 0"><joint name="tail"/><geom size="0.1"/></body>
  </body>
</worldbody><actuator><motor joint="tail" ctrlrange="0 1"/></actuator></mujoco>
"""


def episode(task, steps=20):
    task = dataclasses.replace(task, horizon=min(steps, task.horizon))
    space = task.action_space
    action = np.int32(1) if isinstance(space, rcjax.Discrete) else space.high
    played = PlainLoop("constant", lambda _: action).episode(task, Seed.of(0), 0, keep_states=True)
    return replays.kept("failed", "task", played)


@pytest.mark.parametrize(
    "name",
    [
        "cartpole-down,pole_length=0.5..2,act.delay=1",
        "pendulum",
        "mountain-car",
        "acrobot",
        "navigation",
        "grasp",
        "parity",
    ],
)
def test_a_task_without_a_model_has_a_picture_that_moves(name):
    [row] = player.rows([episode(rcjax.make_task(name))])
    poses = np.array(row["data"]["films"][0]["poses"])
    assert np.ptp(poses, axis=0).max() > 0.005 * row["data"]["height"]


def test_a_mesh_lies_where_mujoco_has_it():
    task = rcjax.mjcf_task(WEDGE, reward=lambda *_: 0.0, physics="c")
    found = episode(task, 50)
    recording, model = found["recording"], mujoco.MjModel.from_xml_string(WEDGE)
    data = mujoco.MjData(model)
    data.qpos[:] = found["observations"][recording.steps[-2], : model.nq]
    mujoco.mj_kinematics(model, data)
    expected = data.geom_xpos[1] + model.mesh_vert @ data.geom_xmat[1].reshape(3, 3).T

    _, wedge, _ = recording.shapes
    on_body = placed(wedge.pose, recording.meshes[wedge.mesh][0])
    np.testing.assert_allclose(placed(recording.poses[-2, 1], on_body), expected, atol=1e-5)


def test_on_a_slope_a_falling_body_is_shown_to_fall_straight_down():
    recording = episode(rcjax.make_task("tests.falling:ball,sim.slope=20"), 100)["recording"]
    x, _, z = recording.poses[-1, 1, :3] - recording.poses[0, 1, :3]
    assert (x, z) == pytest.approx((0, -9.81 * 0.2**2 / 2), abs=0.005)


def test_a_task_that_is_rebuilt_around_a_built_in_one_only_loses_its_picture():
    inner = rcjax.make_task("cartpole-up")

    def reset(key, params):
        state, seen = inner.reset(key, inner.params)
        return (key, state), seen

    def step(key, state, action, params):
        following, *outcome = inner.step(state[0], state[1], action, inner.params)
        return (jax.random.fold_in(state[0], 0), following), *outcome

    task = dataclasses.replace(inner, reset=reset, step=step, params=None)
    profile, _ = profiles(task, task)
    seed = Seed.of(0)
    [found] = replays.side_by_side([("untrained", profile, profile.new_policy(seed))], seed)
    assert "recording" not in found
    assert found["return"] == found["rewards"].sum() > 0
