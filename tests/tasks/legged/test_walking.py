"""The example quadruped and its policy: the reward, falls and metrics, in both engines."""

from pathlib import Path

import jax
import mujoco
import numpy as np
import onnxruntime
import pytest
import yaml
from scipy.spatial.transform import Rotation

import rcjax
from rcjax.core.dynamics import separate
from rcjax.tasks.robots.model import State
from rcjax.verbs.envelope import command
from rcjax.verbs.envelope.plan import Plan

FOLDER = Path(rcjax.__file__).parent / "examples" / "quadruped"
NAME, POLICY = f"{FOLDER / 'deploy.yaml'},model={FOLDER / 'scene.xml'}", FOLDER / "policy.onnx"
FILE, KEY = yaml.safe_load((FOLDER / "deploy.yaml").read_text()), jax.random.key(0)


def walked(options, steps):
    """The states from the start on, and each step's action, reward and metrics, until a fall."""
    dynamics, params = separate(rcjax.make_task(f"{NAME},{options}"))
    session, (state, seen) = onnxruntime.InferenceSession(POLICY), dynamics.reset(KEY, params)
    states, rows = [State.within(state)], []
    for _ in range(steps):
        [action] = session.run(None, {session.get_inputs()[0].name: np.array([seen])})[0]
        state, seen, reward, fell, metrics = dynamics.measure(KEY, state, action, params)
        states.append(State.within(state))
        rows.append({"action": action, "reward": reward, **metrics})
        if fell:
            break
    return states, {key: np.array([row[key] for row in rows]) for key in rows[0]}


def test_the_reward_and_the_metrics_are_those_of_mujocos_own_quantities():
    states, ours = walked("turn=0.3,sim.motor=0.9", 50)
    qpos, qvel = (np.array([getattr(x, part) for x in states]) for part in ("qpos", "qvel"))
    base = Rotation.from_quat(np.roll(qpos[:, 3:7], -1, 1))
    yaw = base.as_euler("ZYX")[:, :1]
    moves = Rotation.from_euler("z", -yaw).apply(qvel[:, :3])[1:, :2]
    errors = np.linalg.norm(moves - [0.5, 0], axis=1), base.apply(qvel[:, 3:6])[1:, 2] - 0.3

    rule, targets = FILE["actions"]["JointPositionAction"], np.zeros((50, 12))
    targets[:, FILE["joint_ids_map"]] = ours["action"] * rule["scale"] + rule["offset"]
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_path(str(FOLDER / "scene.xml")))

    def torque(target, at):
        data.qpos, data.qvel = qpos[at], qvel[at]
        data.ctrl = FILE["stiffness"] * (target - data.qpos[7:]) - FILE["damping"] * data.qvel[6:]
        mujoco.mj_forward(model, data)
        return 0.9 * data.qfrc_actuator[6:]

    first, torques = ([*map(torque, targets, range(end, 51))] for end in (0, 1))
    right = {
        "reward": 1 / 2 + np.exp(-4 * errors[0] ** 2) / 3 + np.exp(-4 * errors[1] ** 2) / 6,
        "speed": moves[:, 0],
        "tracking_error": errors[0],
        "power": (np.abs(first * qvel[:-1, 6:]) + np.abs(torques * qvel[1:, 6:])).sum(1) / 2,
    }
    for name, values in right.items():
        np.testing.assert_allclose(ours[name], values, 1e-4, 1e-5, err_msg=name)
    changes = np.abs(np.diff(torques, axis=0)).mean(1)
    np.testing.assert_allclose(ours["torque_chatter"][1:], changes, 1e-4)
    astray = np.degrees(abs(yaw[-1, 0] - yaw[0, 0] - 0.3))
    assert ours["heading_drift"].mean() == pytest.approx(astray, 1e-3)
    assert ours["speed"][25:].mean() == pytest.approx(0.5, abs=0.1)

    states, limp = walked("turn=0.3,sim.motor=0", 50)
    standing = 0.15 * (np.cos(0.75) + np.cos(0.65)) + 0.02
    assert states[-1].qpos[2] < standing / 2 < states[-2].qpos[2]
    assert limp["reward"][-1] == 0 < limp["reward"][-2]


@pytest.mark.slow
def test_a_range_of_commands_reaches_the_policy():
    dynamics, params = separate(rcjax.make_task(f"{NAME},forward=0.2..0.6,turn=-0.5..0.5"))
    seen = jax.vmap(dynamics.reset, (0, None))(jax.random.split(KEY, 256), params)[1]
    ends = np.quantile(seen[:, 6:9], [0, 1], axis=0)
    np.testing.assert_allclose(ends, [[0.2, 0, -0.5], [0.6, 0, 0.5]], atol=0.04)
    with pytest.raises(ValueError, match=r"forward=0\.9 is outside"):
        rcjax.make_task(f"{NAME},forward=0.2..0.9")


@pytest.mark.slow
@pytest.mark.parametrize(("horizon", "sizes"), [(1000, (128, 16)), (1200, (64, 10))])
def test_long_episodes_get_a_smaller_envelope(horizon, sizes):
    options = dict.fromkeys(command.Options.__annotations__) | {"preset": "standard", "seed": 0}
    options |= {"policies": POLICY, "vary": "sim.payload=0..1"}
    plan = Plan.checked(f"{NAME},horizon={horizon}", options)
    assert (len(plan.points), plan.episodes) == sizes


@pytest.mark.long
def test_the_c_engine_and_mjx_agree():
    changed = "sim.payload=1,sim.mass=1.1,sim.friction=0.6,sim.motor=0.9,sim.damping=2,sim.slope=3"
    returns = {}
    for physics in ("c", "mjx"):
        task = rcjax.make_task(f"{NAME},horizon=75,physics={physics}")
        variant = rcjax.make_task(task, f"{changed},sim.push=0.2,act.delay=1")
        returns[physics] = rcjax.evaluate(POLICY, variant, KEY, episodes=4)
    np.testing.assert_allclose(returns["mjx"], returns["c"], atol=0.2)
    plain = rcjax.evaluate(POLICY, f"{NAME},horizon=75", KEY, episodes=4)
    assert (plain - returns["c"] > 1).all()
