import jax
import mujoco
import numpy as np
import pytest

import rcjax
from rcjax.core.dynamics import separate

ARM = """
<mujoco><option timestep="0.01" {option}/><worldbody><body name="link">
  <joint name="shoulder" axis="0 1 0" damping="0.1"/>
  <geom type="capsule" fromto="0 0 0 0 0 -0.5" size="0.02"/>
  <body name="payload" pos="0 0 -0.5"><geom size="0.05" mass="{mass}"/><site name="tip"/></body>
</body></worldbody>
<actuator><motor joint="shoulder" ctrlrange="0 2"/></actuator>
<sensor><framepos objtype="site" objname="tip"/></sensor></mujoco>
"""


def arm(model=None, **options):
    options = {"reward": lambda state, action, params: state.qpos[0], **options}
    return rcjax.mjcf_task(model or ARM.format(option="", mass=1), **options)


@pytest.mark.parametrize(
    ("physics", "option"),
    [("c", ""), ("c", 'integrator="RK4"'), pytest.param("mjx", "", marks=pytest.mark.slow)],
    ids=str,
)
def test_steps_and_first_readings_are_those_of_mujoco(physics, option, tmp_path):
    (tmp_path / "arm.xml").write_text(ARM.format(option=option, mass=1))
    task = arm(
        tmp_path / "arm.xml",
        observation=lambda state, params: state.sensordata,
        terminated=lambda state, limit: state.qpos[0] < limit,
        start=lambda key, params: (np.array([1.0]), np.zeros(1)),
        params=0.9,
        spread=0,
        substeps=4,
        masses={"payload": 3.0},
        physics=physics,
    )
    model = mujoco.MjModel.from_xml_string(ARM.format(option=option, mass=3))
    data = mujoco.MjData(model)
    data.qpos[:], data.ctrl[:] = 1.0, 1.5
    mujoco.mj_forward(model, data)
    dynamics, params = separate(task)
    state, seen = dynamics.reset(jax.random.key(0), params)
    np.testing.assert_allclose(seen, data.sensordata, atol=1e-6)
    for _ in range(5):
        state, _, reward, ended = dynamics.step(jax.random.key(0), state, np.float32([1.5]), params)
        mujoco.mj_step(model, data, 4)
        assert reward == pytest.approx(data.qpos[0], abs=1e-5)
        assert ended == (data.qpos[0] < 0.9)
        np.testing.assert_allclose(state.sensordata, data.sensordata, atol=1e-5)
    assert ended
    assert task.action_space == rcjax.Box([0], [2])


def test_payloads_share_a_program_and_leave_the_users_model_alone():
    model = mujoco.MjModel.from_xml_string(ARM.format(option="", mass=1))
    light, heavy = (separate(arm(model, masses={"payload": kg})) for kg in (0.5, 2.0))
    assert light[0] == heavy[0]
    assert not np.array_equal(*(each[1]["model"].arrays["digest"] for each in (light, heavy)))
    assert model.body("payload").mass == 1


def test_a_noisy_start_has_unit_quaternions():
    model = ARM.format(option="", mass=1).replace("<geom size", '<joint type="ball"/><geom size')
    task = arm(model, spread=0.3)
    state, _ = task.reset(jax.random.key(0), task.params)
    assert np.linalg.norm(state.qpos[1:]) == pytest.approx(1)
    assert state.qpos[1] < 0.999


SERVO = """<mujoco><compiler angle="radian"/><option gravity="0 0 0"/><worldbody>
<body name="target" mocap="true"><site name="mark"/></body>
<body><joint name="elbow" axis="0 1 0" range="1 1.3" damping="1" armature="0.01"/>
<geom size="0.1"/><body><joint type="ball" range="0 0.1"/><geom size="0.1"/></body>
</body></worldbody>
<actuator><intvelocity joint="elbow" kp="20" ctrlrange="-1 1" actrange="-2 2"/></actuator>
<sensor><framepos objtype="site" objname="mark"/><clock/></sensor>
<keyframe><key name="home" time="2" qpos="1.2 1 0 0 0" act="1.2" mpos="1 2 3"/></keyframe>
</mujoco>"""
HOME = np.array([1.2, 1, 0, 0, 0]), np.zeros(4), np.array([1.2])


@pytest.mark.parametrize(
    ("options", "readings"),
    [
        ({"keyframe": "home"}, [1, 2, 3, 2.498]),
        ({"keyframe": 0, "start": lambda key, params: HOME[:2]}, [1, 2, 3, 2.498]),
        ({"start": lambda key, params: HOME}, [0, 0, 0, 0.498]),
    ],
)
def test_a_servo_holds_the_pose_that_it_starts_in(options, readings):
    task, key = arm(SERVO, spread=0, substeps=250, **options), jax.random.key(0)
    state = task.step(key, task.reset(key, task.params)[0], np.zeros(1, "f"), task.params)[0]
    np.testing.assert_allclose(state.qpos, HOME[0], atol=1e-5)
    np.testing.assert_allclose(state.sensordata, readings, atol=1e-5)


@pytest.mark.parametrize(("keyframe", "low", "high"), [(None, 1, 1.15), ("home", 1.05, 1.3)])
def test_starts_are_uniform_within_the_limits(keyframe, low, high):
    task, keys = (
        arm(SERVO, spread=0.15, keyframe=keyframe),
        jax.random.split(jax.random.key(0), 999),
    )
    qpos = jax.jit(jax.vmap(task.reset, (0, None)))(keys, task.params)[0].qpos
    quantiles = np.quantile(qpos[:, 0], np.linspace(0, 1, 5))
    np.testing.assert_allclose(quantiles, np.linspace(low, high, 5), atol=0.012)
    assert np.float32(1) <= quantiles[0] < quantiles[-1] <= np.float32(1.3)
    assert 2 * np.arcsin(np.linalg.norm(qpos[:, 2:], axis=1).max()) == pytest.approx(0.1, rel=1e-4)


def test_a_payload_leaves_gains_and_springs_as_they_were_compiled():
    text = ARM.replace("<motor", '<position kp="9" dampratio="1"')
    text = text.replace('damping="0.1"', 'springdamper="0.1 1"')
    light, heavy = (mujoco.MjModel.from_xml_string(text.format(option="", mass=m)) for m in (1, 5))
    loaded = arm(light, masses={"payload": 5})._rig.model
    np.testing.assert_allclose(loaded.dof_invweight0, heavy.dof_invweight0)
    for field in ("actuator_biasprm", "jnt_stiffness", "dof_damping"):
        np.testing.assert_array_equal(getattr(loaded, field), getattr(light, field))
        assert not np.allclose(getattr(heavy, field), getattr(light, field))


@pytest.mark.parametrize(
    ("body", "actuator"),
    [
        ("", '<muscle joint="j" lengthrange="-1 1"/>'),
        ("", '<muscle tendon="t" lengthrange="-1 1" scale="50"/>'),
        ('gravcomp="1"', '<motor joint="j"/>'),
    ],
    ids=["muscle", "muscle on a tendon", "gravity compensation"],
)
def test_a_load_does_not_strengthen_what_carries_it(body, actuator):
    text = f"""<mujoco><worldbody><body name="load" {body}><joint name="j" type="slide"/>
    <geom size="0.05" mass="1"/></body></worldbody><actuator>{actuator}</actuator>
    <tendon><fixed name="t"><joint joint="j" coef="1"/></fixed></tendon></mujoco>"""

    def force(kg):
        task, key = arm(text, masses={"load": kg}, spread=0), jax.random.key(0)
        state = task.reset(key, task.params)[0]
        state = task.step(key, state.replace(act=state.act + 1), np.ones(1, "f"), task.params)[0]
        return kg * (float(state.qvel[0]) / 0.002 + 9.81)

    assert abs(force(1)) > 10
    assert force(10) == pytest.approx(force(1), rel=1e-4)


def test_a_feature_that_mjx_lacks_is_named():
    model = ARM.format(option='solver="PGS"', mass=1)
    with pytest.raises(ValueError, match=r"MJX lacks .*PGS.*physics=c"):
        arm(model, physics="mjx")
    [finding] = rcjax.check(arm(model, horizon=20, floor=-10)).findings
    assert (finding["check"], "PGS" in finding["message"]) == ("MJX", True)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"model": "nowhere.xml"}, "no file"),
        ({"model": "<mujoco><oops/></mujoco>"}, "oops"),
        ({"model": "<mujoco/>"}, "no actuator"),
        ({"model": "<mujoco><worldbody><body mocap='true'/></worldbody></mujoco>"}, "mocap body"),
        ({"keyframe": "home"}, "no keyframe"),
        ({"model": SERVO, "keyframe": "hom"}, "did you mean home"),
        ({"model": SERVO, "keyframe": 1}, "from 0 to 0"),
        ({"masses": {"paylod": 1}}, "did you mean payload"),
        ({"masses": {"payload": 0}}, "above 0"),
        ({"observation": lambda state: state.qpos}, r"observation\(state, params\)"),
        ({"terminated": lambda state, params: state.qpos[1] > 0}, "terminated.*out of bounds"),
        ({"reward": lambda state, *_: state.xpos[0]}, "add a sensor"),
        ({"start": lambda key, params: (np.zeros(2), np.zeros(1))}, "qpos of 1"),
    ],
)
def test_bad_input_names_its_cause(options, advice):
    with pytest.raises(ValueError, match=advice):
        arm(**options)
