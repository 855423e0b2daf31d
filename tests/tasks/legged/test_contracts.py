"""What a policy sees and drives under each kind of contract, against the robot's own loop."""

import collections
from pathlib import Path

import jax
import mujoco
import numpy as np
import onnx
import pytest
import yaml

import rcjax
from rcjax.core.dynamics import separate
from rcjax.tasks.robots.model import State

FOLDER = Path(rcjax.__file__).parent / "examples" / "quadruped"
SCENE, CONTRACT = ((FOLDER / name).read_text() for name in ("scene.xml", "deploy.yaml"))
LAB, KEY = yaml.safe_load(CONTRACT), jax.random.key(0)
GYM = """
simulation_dt: 2e-3
control_decimation: 5
kps: [30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41]
kds: [1, 0.5, 0.5, 1, 0.5, 0.5, 1, 0.5, 0.5, 1, 0.5, 0.5]
default_angles: [0, 0.8, -1.5, 0, 0.8, -1.5, 0, 0.8, -1.5, 0, 0.8, -1.5]
ang_vel_scale: 0.25
dof_pos_scale: 1.5
dof_vel_scale: 0.05
action_scale: 0.25
cmd_scale: [2.0, 2.0, 0.25]
num_actions: 12
num_obs: 47
cmd_init: [0.3, 0.1, -0.4]
"""
# As Isaac Lab writes them.
TERMS = """observations:
  last_action: {params: {}, clip: !!python/tuple [-0.5, 0.5], scale: [2.0], history_length: 3}
  joint_pos_rel:
    params:
      asset_cfg: {name: robot, joint_ids: [5, 2], body_ids: !!python/object/apply:builtins.slice [null, null, null]}
    scale: [1.0, -3.0]
    history_length: 2
  joint_vel_rel:
    params:
      asset_cfg:
        joint_ids: !!python/object/apply:builtins.slice [null, null, null]
  projected_gravity: {clip: null, scale: null, history_length: 0}
  base_lin_vel: {}
  gait_phase: {params: {period: 0.6}}
  height_scan: {params: {sensor_cfg: !!python/name:os.system ''}, scale: 2}
"""  # noqa: E501
ACTIONS = np.random.default_rng(0).normal(size=(8, 12)).astype("f4") * 2


@pytest.fixture
def task_of(tmp_path):
    def make(contract=CONTRACT, scene=SCENE, **options):
        (tmp_path / "robot.yaml").write_text(contract)
        return rcjax.legged_task(tmp_path / "robot.yaml", model=scene, **options)

    return make


def observed(task):
    """The first state, and every observation."""
    dynamics, params = separate(task)
    state, seen = dynamics.reset(KEY, params)
    first, found = State.within(state), [seen]
    for action in ACTIONS:
        state, seen, *_ = dynamics.step(KEY, state, action, params)
        found.append(seen)
    return first, np.array(found)


def on_the_robot(first, observe, targets, gains, timestep, substeps, slope=0):
    """The PD loop of a deployment, on the model's torque motors."""
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(SCENE))
    model.opt.timestep, data.qpos, data.qvel = timestep, first.qpos, first.qvel
    model.opt.gravity = -9.81 * np.array([np.sin(slope), 0, np.cos(slope)])
    found, saturated = [], False
    for sent, target in [(np.zeros(12), None), *zip(ACTIONS, targets, strict=True)]:
        for _ in range(0 if target is None else substeps):
            data.ctrl = gains[0] * (target - data.qpos[7:]) - gains[1] * data.qvel[6:]
            saturated |= np.abs(data.ctrl).max() > 8
            mujoco.mj_step(model, data)
        mujoco.mj_kinematics(model, data)
        found.append(observe(data, sent, data.xmat[1].reshape(3, 3).T, model.opt.gravity / 9.81))
    assert saturated
    return np.array(found)


def test_a_deploy_yaml_with_histories_a_delay_and_a_slope(task_of):
    text = CONTRACT[: CONTRACT.index("observations:")] + TERMS
    text = text.replace("clip: null\n    joint_ids", f"clip: {[[-2, 1]] * 12}\n    joint_ids")
    task = task_of(text, terms={"height_scan": lambda state: state.qpos[2]})
    first, ours = observed(rcjax.make_task(task, "act.delay=2,sim.slope=10"))

    order, rule = LAB["joint_ids_map"], LAB["actions"]["JointPositionAction"]
    landed, targets = np.vstack([np.zeros((2, 12)), ACTIONS[:-2]]), np.zeros((8, 12))
    targets[:, order] = np.clip(landed * rule["scale"] + rule["offset"], -2, 1)
    pasts = collections.deque(maxlen=3), collections.deque(maxlen=2)

    def observe(data, sent, to_base, gravity):
        bent = (data.qpos[7:][order] - LAB["default_joint_pos"])[[5, 2]] * [1, -3]
        for past, value in zip(pasts, [2 * sent.clip(-0.5, 0.5), bent], strict=True):
            past.extend([value] * (1 if past else past.maxlen))
        phase, moves = 2 * np.pi * data.time / 0.6, to_base @ data.qvel[:3]
        rest = data.qvel[6:][order], to_base @ gravity, moves, np.sin(phase), np.cos(phase)
        return np.hstack([*pasts[0], *pasts[1], *rest, 2 * data.qpos[2]])

    gains = LAB["stiffness"], LAB["damping"]
    right = on_the_robot(first, observe, targets, gains, 0.005, 4, np.radians(10))
    np.testing.assert_allclose(ours, right, atol=1e-3)
    assert task.observation_names[0] == "last_action front_left_hip, 2 back"
    assert task.observation_names[39] == "joint_pos_rel rear_left_hip"
    assert task.action_names[:2] == ("front_left_hip", "front_right_hip")


@pytest.mark.slow
def test_a_configuration_of_unitree_rl_gym(task_of):
    task, file = task_of(GYM), yaml.safe_load(GYM)
    first, ours = observed(task)

    def observe(data, sent, to_base, gravity):
        phase = 2 * np.pi * data.time / 0.8
        base = data.qvel[3:6] * 0.25, to_base @ gravity, [0.6, 0.2, -0.1]
        joints = (data.qpos[7:] - file["default_angles"]) * 1.5, data.qvel[6:] * 0.05
        return np.hstack([*base, *joints, sent, np.sin(phase), np.cos(phase)])

    targets = ACTIONS * 0.25 + file["default_angles"]
    right = on_the_robot(first, observe, targets, (file["kps"], file["kds"]), 0.002, 5)
    np.testing.assert_allclose(ours, right, atol=1e-3)
    assert task.horizon == 1000
    assert first.qpos[2] == pytest.approx(0.15 * (np.cos(0.8) + np.cos(0.7)) + 0.03, abs=0.012)


def test_gears_and_servos_give_the_same_torques_as_motors(task_of):
    geared = SCENE.replace('<motor ctrlrange="-8 8"/>', '<motor gear="-4" ctrlrange="-2 2"/>')
    servos = SCENE.replace('ctrlrange="-8 8"', 'kp="1" ctrlrange="0 1" forcerange="-8 8"')
    models = [task_of(scene=x)._rig.model for x in (geared, servos.replace("<motor", "<position"))]
    forces = []
    for model in models:
        data = mujoco.MjData(model)
        data.ctrl = np.tile([0.25, -3, 3], 4)
        mujoco.mj_forward(model, data)
        forces.append(data.qfrc_actuator[6:])
    np.testing.assert_allclose(forces, [np.tile([4, -8, 8], 4)] * 2)


def test_a_history_of_whole_frames_and_another_order_of_joints(task_of):
    text = CONTRACT.replace("history_length: 1", "history_length: 2")
    joints = [*reversed(task_of().action_names)]
    task = task_of(text + "  use_gym_history: true\n", joints="+".join(joints))
    assert task.action_names == tuple(joints[index] for index in LAB["joint_ids_map"])
    now = task.observation_names[45:]
    assert task.observation_names[:45] == tuple(f"{name}, 1 back" for name in now)


def test_until_an_action_lands_the_robot_holds_its_default_pose(task_of):
    task = task_of(changed("offset: [0, 0, 0, 0, 0.75,", "offset: [0.3, 0, 0, 0, 0,"))
    np.testing.assert_allclose(task.rest_action, [-2, 0, 0, 0, 2.5, *[0] * 7], atol=1e-6)


def changed(old, new, text=CONTRACT):
    assert old in text
    return text.replace(old, new, 1)


CLOCK = CONTRACT + "  gait_phase: {params: {period: 0.5}}\n"


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"contract": "a: [1"}, "is not YAML"),
        ({"contract": "a: 1"}, "neither a deploy.yaml"),
        ({"contract": CONTRACT + "step_dt: 1"}, "step_dt is given twice"),
        ({"contract": changed("step_dt", "dt")}, "lacks step_dt"),
        ({"contract": changed("0.02", "0,02")}, "step_dt is '0,02', and should be a valid number"),
        ({"contract": changed("0.02", "0.012")}, "0.012 s must be a whole number.*0.005 s"),
        ({"contract": changed("[16, ", "[")}, "stiffness has 11 and damping has 12"),
        ({"contract": changed("[0, 3,", "[12, 3,")}, "has joint 12, but stiffness has only 12"),
        ({"contract": changed("[0, 3,", "[3, 3,")}, "each only once"),
        ({"contract": changed("[0.15, ", "[")}, "scale has 11 entries, and should have 12"),
        ({"contract": changed("[0.25, ", "[")}, "base_ang_vel.scale has 2 entries"),
        ({"contract": changed("[.*]", "[.*_hip, .*_calf]")}, "has .._calf.*has front_left_thigh"),
        ({"contract": changed("Position", "Velocity")}, "actions are JointVelocityAction"),
        ({"contract": changed("projected_gravity", "height_scan")}, "term height_scan is none"),
        (
            {"contract": changed("history_length: 1", "skip: 2")},
            "has observations.base_ang_vel.skip",
        ),
        ({"contract": changed("47", "48", GYM)}, "num_obs is 48.*make 45, or 47"),
        ({"contract": CLOCK, "forward": 0}, "clock_stops=true"),
        ({"terms": {"scan": len}}, "no term scan"),
        ({"terms": {"last_action": lambda state: state.xpos}}, "the term last_action.*fails"),
        ({"forward": 2}, "outside the contract's range of 0 to 0.8"),
        ({"joints": "front_left_hip"}, "each of the 12"),
        ({"scene": None}, "model=scene.xml"),
        (
            {"scene": changed('<motor joint="rear_left_hip"/>', "", SCENE)},
            "12 joints.*11 actuators",
        ),
        ({"scene": changed('conaffinity="1"', "", SCENE)}, "no ground"),
        ({"scene": changed('<freejoint name="trunk"/>', "", SCENE)}, "freejoint"),
        ({"scene": changed("<motor joint", '<general dyntype="filter" joint', SCENE)}, "neither"),
    ],
)
def test_a_contract_that_does_not_fit_is_refused(task_of, options, advice):
    with pytest.raises(ValueError, match=advice):
        task_of(**options)


def test_a_policy_that_does_not_fit_is_refused_with_the_sizes_or_names(task_of, tmp_path):
    with pytest.raises(ValueError, match=r"not 47 observations.*12 last_action \+ 2 gait_phase"):
        rcjax.import_policy(FOLDER / "policy.onnx", task_of(CLOCK))
    task, graph = task_of(), onnx.load(FOLDER / "policy.onnx")
    names = [*task.action_names]
    for metadata, advice in [
        ({"joint_names": ",".join(names[::-1])}, "action 0 is for rear_right_knee.*front_left_hip"),
        ({"dof_names": str(["tail", *names[1:]])}, "drives front_left_hip.*has tail"),
    ]:
        onnx.helper.set_model_props(graph, metadata)
        onnx.save(graph, tmp_path / "named.onnx")
        with pytest.raises(ValueError, match=advice):
            rcjax.import_policy(tmp_path / "named.onnx", task)
    onnx.helper.set_model_props(graph, {"joint_names": ",".join([*names, "tail"])})
    onnx.save(graph, tmp_path / "named.onnx")
    assert rcjax.import_policy(tmp_path / "named.onnx", task)(np.zeros(45)).shape == (12,)
