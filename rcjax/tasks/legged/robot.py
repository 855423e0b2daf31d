"""The user's model, with the contract's servos, standing on its ground."""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from rcjax._errors import InputError, one_of
from rcjax.tasks.legged.contract import Contract
from rcjax.tasks.robots import model as models
from rcjax.tasks.robots.mjcf import MAX_SUBSTEPS, check_supported
from rcjax.tasks.robots.model import FREE, HINGE, SLIDE, State, label

# The robot is lowered in such steps, from above its place in the model to below it, in metres.
LOWERING, ABOVE, BELOW = 0.002, 0.5, 2.0


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Robot:
    """Each actuator input of its `model` is the target of a joint.

    Attributes:
        shown: the model with its meshes and textures, for a replay.
        actuators: the actuator of each of the policy's joints.
        base: the number of the free joint.
        pose: the `qpos` in which it stands, with its lowest point on the ground.
        ground: the height of that point.
    """

    model: mujoco.MjModel
    shown: mujoco.MjModel
    substeps: int
    actuators: np.ndarray
    base: int
    pose: np.ndarray
    ground: float

    @classmethod
    def of(cls, source: Any, contract: Contract, joints: str | Sequence[str] | None) -> Self:
        shown = models.load(source)
        check_supported(shown)
        model = models.without_visuals(source, shown)
        order = _order(model, contract, joints)
        _make_servos(model, order, contract)
        model.opt.timestep = contract.timestep or model.opt.timestep
        actuators, base = order[contract.order], _free_joint(model)
        pose = model.qpos0.copy()
        pose[model.jnt_qposadr[model.actuator_trnid[order, 0]]] = 0
        pose[model.jnt_qposadr[model.actuator_trnid[actuators, 0]]] = contract.pose
        pose[model.jnt_qposadr[base] + 2], ground = _lowered(model, pose, base)
        robot = cls(
            model=model,
            shown=shown,
            substeps=_substeps(model, contract),
            actuators=actuators,
            base=base,
            pose=pose,
            ground=ground,
        )
        _check_names(contract, [robot.names[index] for index in contract.driven])
        return robot

    @property
    def joints(self) -> np.ndarray:
        """The model's numbers for the policy's joints."""
        return self.model.actuator_trnid[self.actuators, 0]

    @property
    def names(self) -> list[str]:
        return [self.model.joint(joint).name or f"joint {joint}" for joint in self.joints]

    def positions(self, state: State) -> jax.Array:
        return state.qpos[self.model.jnt_qposadr[self.joints]]

    def velocities(self, state: State) -> jax.Array:
        return state.qvel[self.model.jnt_dofadr[self.joints]]

    def height(self, qpos: Any) -> Any:
        return qpos[self.model.jnt_qposadr[self.base] + 2] - self.ground

    def axes(self, state: State) -> jax.Array:
        """The base's own axes, as columns."""
        first = self.model.jnt_qposadr[self.base] + 3
        w, x, y, z = state.qpos[first : first + 4]
        return jnp.eye(3) + 2 * jnp.array(
            [
                [-y * y - z * z, x * y - w * z, x * z + w * y],
                [x * y + w * z, -x * x - z * z, y * z - w * x],
                [x * z - w * y, y * z + w * x, -x * x - y * y],
            ]
        )

    def motion(self, state: State) -> tuple[jax.Array, jax.Array]:
        """The base's velocity along the world's axes, and its spin about its own."""
        first = self.model.jnt_dofadr[self.base]
        return state.qvel[first : first + 3], state.qvel[first + 3 : first + 6]

    def torques(self, state: State, targets: jax.Array) -> jax.Array:
        """The torques that the servos of the policy's joints give at their full strength."""
        model, own, joints = self.model, self.actuators, self.joints
        _, spring, damper = model.actuator_biasprm[own, :3].T
        torques = spring * (self.positions(state) - targets[own]) + damper * self.velocities(state)
        for limited, ranges in (
            (model.actuator_forcelimited[own], model.actuator_forcerange[own]),
            (model.jnt_actfrclimited[joints], model.jnt_actfrcrange[joints]),
        ):
            torques = jnp.clip(torques, *np.where(limited, ranges.T, [[-np.inf], [np.inf]]))
        return torques


def _order(model: mujoco.MjModel, contract: Contract, given: Any) -> np.ndarray:
    """The actuators in the robot's order: the user's, or else that of the model."""
    count = model.nactuator
    if len(contract.stiffness) != count:
        raise InputError(
            f"the contract has gains for {len(contract.stiffness)} joints, but the model has "
            f"{count} actuators; check that both are of the same robot"
        )
    for actuator in range(count):
        if not _is_plain(model, actuator):
            raise InputError(
                f"{label(model, 'actuator', actuator)} is neither a motor nor a position servo "
                "on a joint of its own; write the task with mjcf_task(control=…)"
            )
    joints = model.actuator_trnid[:, 0]
    names = [model.joint(joint).name for joint in joints]
    if given is None:
        # unitree_rl_gym's script reads joints in their order, and drives motors in theirs.
        if contract.timestep and (np.diff(joints) < 0).any():
            raise InputError(
                "the model lists its actuators in another order than its joints; give the "
                f"contract's order, as in joints={'+'.join(names[:2])}+…"
            )
        return np.arange(count)
    listed = [each.strip() for each in given.split("+")] if isinstance(given, str) else given
    if not isinstance(listed, Sequence) or not len(listed) == len({*map(str, listed)}) == count:
        raise InputError(f"joints must name each of the {count} driven joints once, joined by +")
    return np.array([names.index(one_of("joint", each, names)) for each in listed])


def _is_plain(model: mujoco.MjModel, actuator: int) -> bool:
    joint, is_servo = model.actuator_trnid[actuator, 0], model.actuator_biastype[actuator]
    return bool(
        model.actuator_trntype[actuator] == int(mujoco.mjtTrn.mjTRN_JOINT)
        and model.jnt_type[joint] in (HINGE, SLIDE)
        and (model.actuator_trnid[:, 0] == joint).sum() == 1
        and model.actuator_dyntype[actuator] == int(mujoco.mjtDyn.mjDYN_NONE)
        and model.actuator_gaintype[actuator] == int(mujoco.mjtGain.mjGAIN_FIXED)
        and is_servo in (0, int(mujoco.mjtBias.mjBIAS_AFFINE))
        and model.actuator_plugin[actuator] < 0
    )


def _make_servos(model: mujoco.MjModel, order: np.ndarray, contract: Contract) -> None:
    """MuJoCo then works out the PD torque in every time step, within the motor's limits."""
    unlimited = np.array([-mujoco.mjMAXVAL, mujoco.mjMAXVAL])
    for actuator, stiffness, damping in zip(
        order, contract.stiffness, contract.damping, strict=True
    ):
        own = model.actuator(actuator)
        forces = own.forcerange if own.forcelimited else unlimited
        if own.ctrllimited and not own.biastype:  # a motor's inputs are forces
            forces = np.clip(np.sort(own.gainprm[0] * own.ctrlrange), *forces)
            own.forcelimited = True
        own.forcerange = np.sort(own.gear[0] * forces)
        # A rotor's inertia and damping reach the joint through the square of the gear.
        for field in ("armature", "damping", "dampingpoly"):
            getattr(model, f"actuator_{field}")[actuator] *= own.gear[0] ** 2
        own.gear[0], own.ctrllimited, own.biastype = 1, False, mujoco.mjtBias.mjBIAS_AFFINE
        own.gainprm[0], own.biasprm[:3] = stiffness, (0, -stiffness, -damping)
    models.renew_constants(model)


def _free_joint(model: mujoco.MjModel) -> int:
    roots = {*model.body_rootid[model.jnt_bodyid[model.actuator_trnid[:, 0]]]}
    found = np.flatnonzero((model.jnt_type == FREE) & np.isin(model.jnt_bodyid, [*roots]))
    if len(roots) != 1 or not len(found):
        raise InputError("the actuators must drive one robot, whose base has a <freejoint/>")
    return int(found[0])


def _lowered(model: mujoco.MjModel, pose: np.ndarray, base: int) -> tuple[float, float]:
    """The heights of the base and of the ground, when the robot first touches that."""
    data, place = mujoco.MjData(model), model.jnt_qposadr[base] + 2
    is_robot = model.body_rootid[model.geom_bodyid] == model.jnt_bodyid[base]
    is_ground = model.body_weldid[model.geom_bodyid] == 0
    data.qpos[:], was_clear = pose, False
    for height in np.arange(pose[place] + ABOVE, pose[place] - BELOW, -LOWERING):
        data.qpos[place] = height
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        pairs, points = data.contact.geom, data.contact.pos
        touches = is_robot[pairs].any(1) & is_ground[pairs].any(1) & (data.contact.dist <= 0)
        if touches.any() and was_clear:
            return height, points[touches, 2].min()
        was_clear = not touches.any()
    raise InputError("the robot has no ground to stand on; give the scene, which has the floor")


def _substeps(model: mujoco.MjModel, contract: Contract) -> int:
    ratio = contract.seconds / model.opt.timestep
    if not (math.isclose(ratio, round(ratio), rel_tol=1e-6) and ratio <= MAX_SUBSTEPS):
        raise InputError(
            f"the contract's step of {contract.seconds:g} s must be a whole number of the model's "
            f"time steps of {model.opt.timestep:g} s, up to {MAX_SUBSTEPS:,}; change the model's "
            "<option timestep=…/>"
        )
    return round(ratio)


def _check_names(contract: Contract, names: list[str]) -> None:
    """Isaac Lab chooses the joints of an action by patterns, and not always in their order."""
    patterns = contract.action.joint_names or [".*"]
    try:
        fits = np.array([[bool(re.fullmatch(each, name)) for name in names] for each in patterns])
    except re.error as error:
        raise InputError(f"the contract's joint_names has a broken pattern ({error})") from error
    absent, unnamed = np.array(patterns)[~fits.any(1)], np.array(names)[~fits.any(0)]
    if len(absent) or len(unnamed):
        raise InputError(
            "the contract's joint_names differ from the joints that it drives in the model: only "
            f"the contract has {', '.join(absent) or 'none'}, and only the model has "
            f"{', '.join(unnamed) or 'none'}"
        )
