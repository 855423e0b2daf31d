"""What `check` asks of a MuJoCo model: its start, what moves it, and how each engine steps it."""

from collections.abc import Iterator

import jax
import mujoco
import numpy as np

from rcjax._errors import InputError
from rcjax.core import backend
from rcjax.core.task import Task
from rcjax.tasks.robots import agreement, mjx_engine
from rcjax.tasks.robots.model import label
from rcjax.tasks.robots.rig import Rig
from rcjax.verbs.check.result import Finding, Findings

STARTS = 16
# A pose on a limit may be rounded to just beyond it.
SLACK = 1e-5
NAMED = 3


def findings(task: Task, model: mujoco.MjModel) -> dict[str, list[Finding]]:
    rig, lacking = task._rig, [*_lacking(model)]
    # A task with a range has no rig, and the tests hold the built-in robots to Gymnasium.
    if rig is None or rig.built_in:
        return {"MJX": lacking}
    # Warp's kernels take minutes to compile, so it is tried only for a task that asks for it.
    warp = {"Warp": [*_engine(rig, "warp", task.horizon)]} if rig.physics == "warp" else {}
    return {
        "start": [*_start(rig)],
        "mocap": [*_mocap(model)],
        "C engine": [*_engine(rig, "c", task.horizon)],
        "MJX": lacking or [*_engine(rig, "mjx", task.horizon)],
        **warp,
    }


def _lacking(model: mujoco.MjModel) -> Findings:
    try:
        mjx_engine.converted(model)
    except InputError as error:
        yield "warning", f"{error}, which is the default on a CPU alone"


def _engine(rig: Rig, physics: str, horizon: int) -> Findings:
    if mismatch := agreement.mismatch(rig, physics, horizon):
        # A task that names another engine never runs in this one.
        matters = mismatch.wrong and rig.physics in (None, physics)
        yield "error" if matters else "warning", mismatch.message


def _start(rig: Rig) -> Findings:
    model, start = rig.model, rig.start
    data = start.data()
    with backend.numerics():
        keys = jax.random.split(jax.random.key(0), STARTS)
        poses = jax.jit(jax.vmap(lambda key: start.asked(key, rig.all_params)[0]))(keys)
    beyond: dict[str, str] = {}
    for pose in np.asarray(poses) if start.has_limits else ():
        data.qpos[:] = pose
        for name, value, (low, high) in _limited(model, data):
            if not low - SLACK <= value <= high + SLACK:
                said = f"{name} is at {value:.4g}, outside {low:.4g} to {high:.4g}"
                beyond.setdefault(name, said)
    if beyond:
        listed = ", and ".join([*beyond.values()][:NAMED])
        others = f", with {len(beyond) - NAMED} more like them" if len(beyond) > NAMED else ""
        remedy = "give a start or a keyframe inside the ranges"
        if start.is_default and model.nkey:
            remedy = f"start from the model's keyframe, with keyframe={model.key(0).name or 0!r}"
        effect = "A joint is moved to its limit, and a tendon snaps back"
        yield "warning", f"at the start, {listed}{others}. {effect}; {remedy}"


def _limited(model: mujoco.MjModel, data: mujoco.MjData) -> Iterator[tuple[str, float, np.ndarray]]:
    """Each joint and tendon that has a range, with its value at `data.qpos`."""
    for joint in np.flatnonzero(model.jnt_limited):
        position = data.joint(joint).qpos
        value = position[0]
        if len(position) == 4:
            value = 2 * np.arctan2(np.linalg.norm(position[1:]), abs(position[0]))
        yield label(model, "joint", joint), value, model.jnt_range[joint]
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon):
        stage(model, data)
    for tendon in np.flatnonzero(model.tendon_limited):
        yield label(model, "tendon", tendon), data.ten_length[tendon], model.tendon_range[tendon]


def _mocap(model: mujoco.MjModel) -> Findings:
    """A mocap body that is only a marker or an obstacle is no fault. One tied to the robot is."""
    ties = np.isin(model.eq_type, [int(mujoco.mjtEq.mjEQ_WELD), int(mujoco.mjtEq.mjEQ_CONNECT)])
    for tie in np.flatnonzero(ties & model.eq_active0):
        ends = [model.eq_obj1id[tie], model.eq_obj2id[tie]]
        if model.eq_objtype[tie] == int(mujoco.mjtObj.mjOBJ_SITE):
            ends = model.site_bodyid[ends].tolist()
        for held, holder in (ends, ends[::-1]):
            root = model.body_rootid[holder]
            if model.body_mocapid[root] >= 0 and model.body_rootid[held] != root:
                message = (
                    f"{label(model, 'body', held)} is tied to mocap {label(model, 'body', root)}, "
                    "which no action moves; if it should, give it joints and position actuators "
                    "in place of mocap"
                )
                yield "warning", message
