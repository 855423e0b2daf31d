"""A MuJoCo model with other masses, friction, gravity or constraint solver, and its state."""

import copy
import os
import warnings
from collections.abc import Mapping
from importlib import metadata
from typing import Any, Self

import jax
import mujoco
import numpy as np
from flax import struct

from rcjax._errors import InputError, one_of, quantity, user_path
from rcjax.core import trees
from rcjax.core.spared import Spared
from rcjax.interop.mujoco_warnings import quiet
from rcjax.tasks.robots.sent import Sent

FREE, BALL, SLIDE, HINGE = (
    int(getattr(mujoco.mjtJoint, f"mjJNT_{kind}")) for kind in ("FREE", "BALL", "SLIDE", "HINGE")
)
# Between these shapes, every engine finds the same contacts.
ROUND = [int(getattr(mujoco.mjtGeom, f"mjGEOM_{kind}")) for kind in ("PLANE", "SPHERE", "CAPSULE")]
_Part = mujoco.mjtState
SEEN = _Part.mjSTATE_QPOS.value | _Part.mjSTATE_QVEL.value | _Part.mjSTATE_ACT.value
# The time, histories, plastic and plugin state, and the constraint solver's warm start. No step
# changes the rest, such as the mocap poses.
HIDDEN = (_Part.mjSTATE_FULLPHYSICS.value | _Part.mjSTATE_WARMSTART.value) & ~SEEN
# Within these, Newton's method ends at the same answer wherever it starts.
ENOUGH_ITERATIONS, TIGHT_TOLERANCE = 20, 1e-7


class State(struct.PyTreeNode):
    """All that a task sees, in any engine. `sensordata` is of the last forward pass.

    `internals` is the rest of MuJoCo's state, in the engine's own form, if the model depends on it.
    `start_ctrl` is the actuator input that holds the episode's start, if that may be other than 0.
    The built-in robots do without `time`, in seconds since the episode began, and `last_action`.
    """

    qpos: jax.Array
    qvel: jax.Array
    act: jax.Array
    sensordata: jax.Array
    internals: jax.Array | None = None
    start_ctrl: jax.Array | None = None
    time: jax.Array | None = None
    sent: Sent | None = None
    spared: Spared | None = None

    @classmethod
    def blank(cls, model: mujoco.MjModel, action: np.ndarray) -> Self:
        """A state of NumPy's zeros, on which to try the user's functions."""
        zeros: Any = map(np.zeros, (model.nq, model.nv, model.na, model.nsensordata))
        sent: Any = action, False, None
        return cls(*zeros).replace(time=np.zeros(()), sent=Sent(*sent))

    @property
    def last_action(self) -> jax.Array | None:
        """The action as the policy sent it, before any delay or noise. It is 0 at the start."""
        return self.sent.action if self.sent else None

    def physical(self) -> dict[str, Any]:
        """The fields that an engine steps."""
        return {
            name: getattr(self, name) for name in ("qpos", "qvel", "act", "sensordata", "internals")
        }

    @classmethod
    def within(cls, state: Any) -> Self | None:
        """The one that a wrapping task keeps in its own `state`, if there is just one."""
        found = trees.nodes(state, cls)
        return found[0] if len(found) == 1 else None


def needs_internals(model: mujoco.MjModel) -> bool:
    """Whether a step, or a sensor, depends on the `HIDDEN` state."""
    only_time_and_warm_start = mujoco.mj_stateSize(model, HIDDEN) == 1 + model.nv
    reads_time = model.nplugin or int(mujoco.mjtSensor.mjSENS_CLOCK) in model.sensor_type
    return bool(reads_time or not only_time_and_warm_start or stops_early(model))


def stops_early(model: mujoco.MjModel) -> bool:
    """Whether the constraint solver may stop short of its answer."""
    return bool(
        model.opt.solver != mujoco.mjtSolver.mjSOL_NEWTON
        or min(model.opt.iterations, model.opt.ls_iterations) < ENOUGH_ITERATIONS
        or model.opt.tolerance > TIGHT_TOLERANCE
    )


@quiet
def load(source: Any) -> mujoco.MjModel:
    """A model of our own, from a file, its text, an `MjSpec` or an `MjModel`."""
    if isinstance(source, mujoco.MjModel):
        return copy.copy(source)
    if not isinstance(source, mujoco.MjSpec | str | os.PathLike):
        raise InputError(f"a model is an MJCF file or text, or MuJoCo's, not {source!r:.40}")
    is_text = _is_text(source)
    if not (is_text or isinstance(source, mujoco.MjSpec) or user_path(source).is_file()):
        raise InputError(f"there is no file {str(source)!r}; check the path")
    try:
        if isinstance(source, mujoco.MjSpec):
            return source.compile()
        if is_text:
            return mujoco.MjModel.from_xml_string(str(source)[str(source).index("<") :])
        return mujoco.MjModel.from_xml_path(str(user_path(source)))
    except ValueError as error:
        raise InputError(f"MuJoCo refuses the model: {' '.join(str(error).split())}") from error


@quiet
def without_visuals(source: Any, model: mujoco.MjModel) -> mujoco.MjModel:
    """The `model` of that source, without the meshes and textures that only a picture needs.

    They are most of a real robot's size, and each task that is played has its own copy.
    """
    sees_them = int(mujoco.mjtSensor.mjSENS_RANGEFINDER) in model.sensor_type
    if sees_them or isinstance(source, mujoco.MjModel) or _is_text(source):
        return copy.copy(model)
    is_spec = isinstance(source, mujoco.MjSpec)
    try:
        spec = source.copy() if is_spec else mujoco.MjSpec.from_file(str(user_path(source)))
        spec.compiler.discardvisual = True
        return spec.compile()
    except ValueError:  # something refers to them
        return copy.copy(model)


def _is_text(source: Any) -> bool:
    return isinstance(source, str) and source.lstrip("\ufeff \t\r\n").startswith("<")


def label(model: mujoco.MjModel, kind: str, index: int | np.integer) -> str:
    """A joint, a body or the like, as a message names it."""
    name = getattr(model, kind)(int(index)).name
    return f"{kind} {name!r}" if name else f"{kind} {index}"


def position_names(model: mujoco.MjModel) -> list[str]:
    """A name for each entry of `qpos`."""
    return _joint_names(model, "", ["x", "y", "z"], ["qw", "qx", "qy", "qz"])


def velocity_names(model: mujoco.MjModel) -> list[str]:
    return _joint_names(model, "velocity", ["vx", "vy", "vz"], ["wx", "wy", "wz"])


def _joint_names(model: mujoco.MjModel, one: str, moves: list[str], turns: list[str]) -> list[str]:
    parts = {FREE: moves + turns, BALL: turns}
    return [
        f"{model.joint(joint).name or model.body(body).name or f'joint {joint}'} {part}".strip()
        for joint, body in enumerate(model.jnt_bodyid)
        for part in parts.get(model.jnt_type[joint], [one])
    ]


def ctrl_names(model: mujoco.MjModel) -> list[str]:
    """An actuator without a name goes by that of the joint which it drives."""
    names: list[str] = []
    for actuator, count in enumerate(model.actuator_ctrlnum):
        name = model.actuator(actuator).name
        if not name and model.actuator_trntype[actuator] == int(mujoco.mjtTrn.mjTRN_JOINT):
            name = model.joint(model.actuator_trnid[actuator, 0]).name
        name = name or f"actuator {actuator}"
        names += [name] if count == 1 else [f"{name} {index}" for index in range(count)]
    return names


def from_gymnasium(file: str, *, tracks_base: bool = False, **options: float) -> mujoco.MjModel:
    """One of the installed Gymnasium's models, with other values for some of MuJoCo's options."""
    # Finding it this way imports nothing.
    path = metadata.distribution("gymnasium").locate_file(f"gymnasium/envs/mujoco/assets/{file}")
    spec = mujoco.MjSpec.from_file(str(path))
    if tracks_base:
        position, body = mujoco.mjtSensor.mjSENS_FRAMEPOS, mujoco.mjtObj.mjOBJ_XBODY
        spec.add_sensor(type=position, objtype=body, objname=spec.bodies[1].name)
    # HalfCheetah has a deprecated setting. `mj_setTotalmass` in its place leaves `stat` stale, and
    # that scales the constraint solver's tolerance.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "compiler attribute 'settotalmass'")
        return with_options(load(spec), **options)


def with_options(model: mujoco.MjModel, **options: Any) -> mujoco.MjModel:
    model = copy.copy(model)
    for name, value in options.items():
        setattr(model.opt, name, value)
    return model


@quiet
def vary(
    model: mujoco.MjModel,
    masses: Mapping[str, float],
    *,
    mass: float = 1.0,
    friction: float = 1.0,
    gravity: float | None = None,
) -> None:
    """The named bodies get `masses`, and then `mass` scales all. Shapes stay; inertias follow.

    What drives the robot was made for its old masses, and does not grow with them.
    """
    factors = np.full(model.nbody, quantity("mass", mass))
    massive = {model.body(i).name: i for i in np.flatnonzero(model.body_mass) if model.body(i).name}
    for name, kilograms in masses.items():
        body = massive[one_of("body with a mass", name, massive)]
        factors[body] *= quantity(f"the mass of {name}", kilograms) / model.body_mass[body]
    model.body_mass[:] *= factors
    model.body_inertia[:] *= factors[:, None]
    model.body_gravcomp[:] /= factors
    model.geom_friction[:, 0] *= quantity("friction", friction)
    if gravity is not None:
        model.opt.gravity[:] = 0.0, 0.0, -quantity("gravity", gravity, may_vanish=True)
    renew_constants(model)


def renew_constants(model: mujoco.MjModel) -> None:
    """Contacts and limits take their stiffness from constants that follow from the masses."""
    # A muscle's strength is worked out from another such constant.
    strengths = model.actuator_acc0.copy()
    mujoco.mj_setConst(model, mujoco.MjData(model))
    model.actuator_acc0[:] = strengths
