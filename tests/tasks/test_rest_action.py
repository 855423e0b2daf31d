"""What a task gets from a late, a weak or a dead motor."""

import dataclasses

import jax
import mujoco
import numpy as np
import pytest

import rcjax
from rcjax import Box, Discrete, make_task
from rcjax.core.dynamics import separate
from tests.tasks.test_variants import PLANE, echo, echoes

GANTRY = """<mujoco><option timestep="0.01" gravity="0 0 0" integrator="implicitfast"/><worldbody>
<site name="origin"/><body><site name="tool"/><geom size="0.05" mass="1"/>
<joint name="x" type="slide" axis="1 0 0" damping="3"/>
<joint name="y" type="slide" axis="0 1 0" damping="3"/></body></worldbody><tendon>
<fixed name="belt"><joint joint="x" coef="0.5"/><joint joint="y" coef="-2"/></fixed></tendon>
<actuator>{drive}<motor joint="y"/></actuator>
<keyframe><key name="parked" qpos="0.4 -0.3" {key}/></keyframe></mujoco>"""
SERVO = '<position joint="x" kp="90"/>'


def gantry(drive=SERVO, key="", **options):
    options = {"keyframe": "parked", "spread": 0, "substeps": 5, **options}
    return rcjax.mjcf_task(GANTRY.format(drive=drive, key=key), reward=lambda *_: 0.0, **options)


def places(task, actions, count=1):
    return echoes(task, np.float32(actions), count)[..., :2]


@pytest.mark.parametrize(
    ("options", "landed"),
    [
        ("act.delay=2", [[0.5, 1], [0.5, 1], [-1, 3]]),
        ("obs.history=2,act.delay=1", [[0.5, 1], [-1, 3], [-1, 3]]),
        ("act.scale=0.5", [[-0.25, 2]] * 3),
        ("act.drop=0,act.delay=1", [[0.5, 1], [0.5, 3], [0.5, 3]]),
    ],
)
def test_the_keyframes_control_is_in_force_as_in_a_plain_loop(options, landed):
    model = mujoco.MjModel.from_xml_string(GANTRY.format(drive=SERVO, key='ctrl="0.5 1"'))
    mujoco.mj_resetDataKeyframe(model, data := mujoco.MjData(model), 0)
    task = make_task(gantry(key='ctrl="0.5 1"'), options)
    for ours, control in zip(places(task, [[-1, 3]] * 3)[0], landed, strict=True):
        data.ctrl[:] = control
        mujoco.mj_step(model, data, 5)
        np.testing.assert_allclose(ours, data.qpos, atol=1e-6)


@pytest.mark.parametrize(
    "drive",
    [
        SERVO,
        '<position joint="x" kp="90" gear="-3"/>',
        '<general tendon="belt" gainprm="0.2" biastype="affine" biasprm="7 -60 0"/>',
        '<pid joint="x" kp="90"/>',
        '<velocity joint="x" kv="5"/>',
    ],
)
@pytest.mark.parametrize("drawn", [False, True])
def test_without_a_control_a_servo_holds_the_pose_of_each_start(drive, drawn):
    def start(key, params):
        return jax.random.normal(key, (2,)), np.zeros(2)

    task = make_task(gantry(drive, start=start if drawn else None), "act.delay=4")
    seen = places(task, np.ones((5, *task.action_space.shape)), 3)
    np.testing.assert_allclose(seen[:, 3], seen[:, 0], atol=1e-5)
    assert np.abs(seen[:, 4] - seen[:, 3]).max(1).min() > 1e-4
    assert (np.ptp(seen[:, 0, 0]) > 0.1) == drawn


def test_robots_that_start_otherwise_share_a_program():
    keys = "", 'ctrl="0.4 0"', 'ctrl="0.1 2"'
    assert len({separate(make_task(gantry(key=key), "act.delay=1"))[0] for key in keys}) == 1


def test_a_rest_that_cannot_be_known_is_asked_for():
    cartesian = gantry('<position site="tool" refsite="origin" gear="1 0 0 0 0 0" kp="90"/>')
    rescaled = dataclasses.replace(gantry(), action_space=Box([-1, -1], 1))
    for task in (cartesian, rescaled):
        with pytest.raises(ValueError, match="rest_action="):
            separate(make_task(task, "act.delay=1"))
        told = make_task(dataclasses.replace(task, rest_action=[0.4, 0]), "act.delay=1")
        np.testing.assert_allclose(places(told, [[1, 1]])[0, 0], [0.4, -0.3], atol=1e-6)


@pytest.mark.parametrize(
    ("space", "rest", "options", "actions", "landed"),
    [
        (Discrete(3, start=4), 5, "act.delay=1", [6, 4], [5, 6]),
        (PLANE, [2, -4], "act.delay=1", [[0.0, 0], [1, 1]], [[2, -4], [0, 0]]),
        (PLANE, 2, "act.scale=0.25", [[6.0, -2]], [[3, 1]]),
    ],
)
def test_any_task_can_say_what_its_action_at_rest_is(space, rest, options, actions, landed):
    task = make_task(dataclasses.replace(echo(space), rest_action=rest), options)
    assert echoes(task, actions)[0].tolist() == landed


@pytest.mark.parametrize(
    ("space", "rest"), [(PLANE, 10), (PLANE, [0, 0, 0]), (PLANE, "home"), (Discrete(3), 0.5)]
)
def test_an_action_at_rest_lies_in_the_space(space, rest):
    with pytest.raises(ValueError, match="give an action in"):
        make_task(dataclasses.replace(echo(space), rest_action=rest), "act.delay=1")
