"""The control that is in force when an episode starts, before any action has arrived."""

import dataclasses
from typing import Any

import jax
import mujoco
import numpy as np

from rcjax._errors import InputError
from rcjax.tasks.physics.model import State, label
from rcjax.tasks.spaces import Box, Space

_Gain, _Transmission = mujoco.mjtGain, mujoco.mjtTrn
_ON_JOINT = int(_Transmission.mjTRN_JOINT), int(_Transmission.mjTRN_JOINTINPARENT)
_SCALAR = int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)
_WITH_INPUTS = int(_Gain.mjGAIN_PID), int(_Gain.mjGAIN_DCMOTOR)
_REMEDY = "say so with dataclasses.replace(task, rest_action=…)"


@dataclasses.dataclass(frozen=True)
class Holding:
    """The control is `offset + slope @ qpos`, unless some actuator is `unknown`."""

    offset: np.ndarray
    slope: np.ndarray
    unknown: str | None = None


def holding(model: mujoco.MjModel, start: mujoco.MjData, *, moved: bool) -> Holding:
    """The keyframe's `ctrl`. If it has none, each position servo holds the pose of the start.

    `moved` says whether episodes may start elsewhere than at `qpos0`.
    """
    offset, slope, unknown = start.ctrl.copy(), np.zeros((model.nu, model.nq)), None
    if (offset != mujoco.MjData(model).ctrl).any():
        return Holding(offset, slope)
    for actuator in range(model.nactuator):
        control, length = model.actuator_ctrladr[actuator], _length(model, actuator)
        if target := _target(model, actuator):
            offset[control], factor = target
            if length is not None:
                slope[control] = factor * length
                continue
            offset[control] += factor * model.actuator_length0[model.actuator_outadr[actuator]]
        if moved and (target or model.actuator_gaintype[actuator] == int(_Gain.mjGAIN_SO3)):
            unknown = label(model, "actuator", actuator)
    return Holding(offset, slope, unknown)


def _target(model: mujoco.MjModel, actuator: int) -> tuple[float, float] | None:
    """For a position servo, the control that holds a length of 0, and its change with length."""
    kind = model.actuator_gaintype[actuator]
    if kind in _WITH_INPUTS:  # a position comes first among them
        takes_position = model.actuator_ctrlspec[actuator] & int(mujoco.mjtCtrlInput.mjINPUT_POS)
        return (0.0, 1.0) if takes_position else None
    gain, (constant, spring, *_) = (
        model.actuator_gainprm[actuator, 0],
        model.actuator_biasprm[actuator],
    )
    affine = model.actuator_biastype[actuator] == int(mujoco.mjtBias.mjBIAS_AFFINE)
    integrates = model.actuator_dyntype[actuator] == int(mujoco.mjtDyn.mjDYN_INTEGRATOR)
    if kind == int(_Gain.mjGAIN_FIXED) and affine and gain and spring and not integrates:
        return -constant / gain, -spring / gain
    return None


def _length(model: mujoco.MjModel, actuator: int) -> np.ndarray | None:
    """The actuator's length as weights on `qpos`, if it drives a joint or a fixed tendon."""
    kind, driven = model.actuator_trntype[actuator], model.actuator_trnid[actuator, 0]
    weights = np.zeros(model.nq)
    if kind in _ON_JOINT and model.jnt_type[driven] in _SCALAR:
        weights[model.jnt_qposadr[driven]] = 1
    elif kind == int(_Transmission.mjTRN_TENDON):
        parts = model.tendon_adr[driven] + np.arange(model.tendon_num[driven])
        if (model.wrap_type[parts] != int(mujoco.mjtWrap.mjWRAP_JOINT)).any():
            return None
        np.add.at(weights, model.jnt_qposadr[model.wrap_objid[parts]], model.wrap_prm[parts])
    else:
        return None
    return model.actuator_gear[model.actuator_outadr[actuator], 0] * weights


@dataclasses.dataclass(frozen=True)
class StartControl:
    """An `mjcf_task`'s `rest_action`. It is kept in the state, so variants pass it on unawares."""

    controls: Box
    unknown: str | None

    def __call__(self, state: Any, actions: Space) -> jax.Array:
        if self.unknown:
            raise InputError(
                f"the control at which {self.unknown} holds the start is not known; give the "
                f"keyframe a ctrl, or {_REMEDY}"
            )
        nodes = jax.tree.leaves(state, lambda node: isinstance(node, State))
        found = [node.start_ctrl for node in nodes if isinstance(node, State)]
        if actions != self.controls or len(found) != 1 or found[0] is None:
            raise InputError(
                "the actions or the state of the mjcf_task were replaced, so it is not known "
                f"which action does nothing; {_REMEDY}"
            )
        return found[0]
