import pytest

import rcjax
from rcjax.tasks.robots import rig as rigs
from rcjax.verbs.check import physics as check_physics

MODEL = """<mujoco><compiler angle="radian"/><worldbody>
<body name="target" mocap="true" pos="0 0 -0.2"/>
<body name="shin"><joint name="knee" axis="0 1 0" armature="0.01" damping="0.1" {joint}/>
<geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.02" mass="0.2"/></body></worldbody>
<actuator><motor name="quad" joint="knee" ctrlrange="-1 1" {motor}/></actuator>
<keyframe><key name="home" qpos="-1.8"/></keyframe>{more}</mujoco>"""
BENT = 'range="-2.7 -0.8"'
TENDON = '<tendon><fixed name="strap" range="1 2"><joint joint="knee" coef="1"/></fixed></tendon>'


def leg(joint="", motor="", more="", **options):
    text = MODEL.format(joint=joint, motor=motor, more=more)
    return rcjax.mjcf_task(text, reward=lambda s, a, p: s.qpos[0] ** 2, horizon=20, **options)


def findings(task):
    checkup = rcjax.check(task)
    assert {"start", "mocap", "C engine", "MJX"} <= {*checkup.checks}
    return {(each["check"], each["level"]): each["message"] for each in checkup.findings}


def test_a_sound_model_with_a_mocap_marker_has_no_finding():
    assert findings(leg()) == {}


@pytest.mark.parametrize(("physics", "level"), [(None, "error"), ("c", "warning")])
def test_what_mjx_ignores_is_an_error_unless_the_task_never_runs_there(physics, level):
    found = findings(leg(motor='damping="5"', physics=physics))
    assert [*found] == [("MJX", level)]
    assert "the damping of actuator 'quad'" in found["MJX", level]


def test_a_c_engine_that_loses_state_is_caught(monkeypatch):
    rig = leg(motor='delay="0.004" nsample="3"')._rig
    assert not [*check_physics._engine(rig, "c", 20)]
    monkeypatch.setattr(rigs, "needs_internals", lambda model: False)
    [(level, message)] = check_physics._engine(rig, "c", 20)
    assert level == "error"
    assert "the delay of actuator 'quad'" in message


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"joint": BENT}, ["joint 'knee' is at 0, outside -2.7 to -0.8", "keyframe='home'"]),
        ({"joint": BENT, "start": lambda key, params: ([-3.0], [0.0])}, ["'knee' is at -3"]),
        ({"more": TENDON}, ["tendon 'strap' is at 0, outside 1 to 2"]),
    ],
)
def test_a_start_beyond_a_limit_is_named(options, words):
    [(level, message)] = check_physics._start(leg(**options)._rig)
    assert level == "warning"
    assert all(each in message for each in words)


def test_a_keyframe_within_the_limits_is_fine():
    assert not [*check_physics._start(leg(joint=BENT, keyframe="home")._rig)]


def test_a_body_that_a_mocap_body_drives_is_named():
    task = leg(more='<equality><weld body1="target" body2="shin"/></equality>')
    [(_, message)] = check_physics._mocap(task._rig.model)
    assert "body 'shin' is tied to mocap body 'target'" in message
