"""What the `sim.*` options need to know of a model. MuJoCo works it out once, on the host."""

import copy

import mujoco
import numpy as np

from rcjax.interop.mujoco_warnings import quiet
from rcjax.tasks.robots.conditions import CHANGED, GAINS, NEUTRAL, Arrays, Physics
from rcjax.tasks.robots.model import BALL, FREE, SLIDE, label, renew_constants

# Which of an actuator's parameters are forces, by the kind of its gain or bias.
_FORCES = {"NONE": [], "FIXED": [0], "PID": [0], "AFFINE": [0, 1, 2], "MUSCLE": [2, 3]}
# A joint whose axis is this near to upright moves the base in no level direction.
_UPRIGHT = 1e-3


@quiet
def physics(model: mujoco.MjModel, arrays: Arrays) -> Physics:
    """An engine's `arrays`, with no option applied."""
    data = mujoco.MjData(model)
    mujoco.mj_fwdPosition(model, data)
    base, per_kg, lacks = _base(model, data), np.zeros(model.nbody), {}
    if base is None:
        lacks["payload"] = lacks["push"] = "the actuators do not drive one robot with one base"
    else:
        per_kg[base] = 1 / model.body_mass[base]
    facts = {"per_kg": per_kg, "push": _push(model, data, base or 0)}
    if base and not facts["push"].any():
        lacks["push"] = f"no joint lets the base, {label(model, 'body', base)}, move on the level"

    kinds = {GAINS[0]: model.actuator_gaintype, GAINS[1]: model.actuator_biastype}
    for (name, each), enum in zip(kinds.items(), (mujoco.mjtGain, mujoco.mjtBias), strict=True):
        facts[name] = np.zeros(getattr(model, name).shape)
        for actuator, kind in enumerate(each):
            forces = _FORCES.get(enum(kind).name.partition("_")[2])
            if forces is None or model.actuator_plugin[actuator] >= 0:
                lacks["motor"] = f"no gain sets the force of {label(model, 'actuator', actuator)}"
            facts[name][actuator, forces or []] = 1

    if "body_invweight0" in arrays:
        facts |= _of_inertia(model, data, per_kg)
    settings = {option: np.array(value, np.float32) for option, value in NEUTRAL.items()}
    return Physics(arrays, settings, facts, tuple(lacks.items()))


def changed(model: mujoco.MjModel, facts: Arrays, settings: Arrays) -> mujoco.MjModel:
    """A copy of the model with these options applied."""
    model = copy.copy(model)
    views = {
        name: getattr(model.opt if "__" in name else model, name.removeprefix("opt__"))
        for name in CHANGED
    }
    found = Physics(views, {option: np.array(x) for option, x in NEUTRAL.items()}, facts, ())
    for option, amount in settings.items():
        found = found.changed(option, np.float64(amount), np)
    for name, view in views.items():
        view[:] = found.arrays[name]
    renew_constants(model)
    return model


def _base(model: mujoco.MjModel, data: mujoco.MjData) -> int | None:
    """The first body that moves, of the one tree that the actuators drive."""
    rows = zip(data.moment_rowadr, data.moment_rownnz, strict=True)
    driven = {int(model.dof_treeid[x]) for at, n in rows for x in data.moment_colind[at : at + n]}
    if len(driven) != 1:
        return None
    first = model.dof_bodyid[model.tree_dofadr[driven.pop()]]
    if model.body_mass[first]:
        return int(first)
    # A body without mass can move, if it carries one that has some.
    return int((model.body_mass * (model.body_weldid == first)).argmax())


def _push(model: mujoco.MjModel, data: mujoco.MjData, base: int) -> np.ndarray:
    """The changes of `qvel` that give the base 1 m/s along x and along y, as far as it can move."""
    moves = np.zeros((3, model.nv))
    mujoco.mj_jacBody(model, data, moves, None, base)
    kinds = model.jnt_type[model.dof_jntid]
    place = np.arange(model.nv) - model.jnt_dofadr[model.dof_jntid]
    slides = (kinds == SLIDE) | ((kinds == FREE) & (place < 3))
    push = np.linalg.pinv(moves * slides).T[:2]
    return np.where(np.abs(push) > _UPRIGHT, push, 0)


def _of_inertia(model: mujoco.MjModel, data: mujoco.MjData, per_kg: np.ndarray) -> Arrays:
    """What lets a program renew the constants that follow from the masses.

    The inertia matrix and the subtrees' masses are linear in the options. So each is given as it
    is, with its change for one more of `mass`, and for 1 kg of `payload`.
    """
    inertias, subtrees = np.zeros((3, model.nv, model.nv)), np.zeros((3, model.nbody))
    for index, growth in enumerate([0 * per_kg, 1 + 0 * per_kg, per_kg]):
        heavier, own = copy.copy(model), mujoco.MjData(model)
        heavier.body_mass[:] *= 1 + growth
        heavier.body_inertia[:] *= 1 + growth[:, None]
        mujoco.mj_setConst(heavier, own)
        mujoco.mj_fwdPosition(heavier, own)
        mujoco.mj_fullM(heavier, own, inertias[index])
        subtrees[index] = heavier.body_subtreemass
    inverse = np.linalg.inv(inertias[0])
    inertias[1:] -= inertias[0]
    subtrees[1:] -= subtrees[0]

    found = {"inertias": inertias, "subtrees": subtrees}
    for name, rows in _jacobians(model, data).items():
        # They are scaled to give MuJoCo's own value, however it averages them.
        raw = np.einsum("wri,ij,wrj->w", rows, inverse, rows)
        scale = np.divide(getattr(model, name).ravel(), raw, out=0 * raw, where=raw > 0)
        found[name] = rows * np.sqrt(scale)[:, None, None]
    return found


def _jacobians(model: mujoco.MjModel, data: mujoco.MjData) -> Arrays:
    """For each inverse weight, the directions over which MuJoCo averages the inverse inertia."""
    bodies, dofs = np.zeros((model.nbody, 2, 3, model.nv)), np.zeros((model.nv, 3, model.nv))
    for body, (moves, turns) in enumerate(bodies):
        mujoco.mj_jacBodyCom(model, data, moves, turns, body)
        if not (moves.any() and turns.any()):  # one then stands in for the other
            moves[:] = turns[:] = moves + turns
    for dof, joint in enumerate(model.dof_jntid):
        is_spatial = model.jnt_type[joint] in (FREE, BALL)
        first = dof - (dof - model.jnt_dofadr[joint]) % 3
        dofs[dof, range(3), range(first, first + 3) if is_spatial else dof] = 1
    tendons = np.zeros((model.ntendon, model.nv))
    layout = model.ten_J_rownnz, model.ten_J_rowadr, model.ten_J_colind
    mujoco.mju_sparse2dense(tendons, data.ten_J, *layout)
    return {
        "body_invweight0": bodies.reshape(-1, 3, model.nv),
        "dof_invweight0": dofs,
        "tendon_invweight0": tendons[:, None],
    }
