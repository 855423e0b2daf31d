"""Where episodes start, and the actuator inputs that hold that pose until an action arrives."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from rcjax._errors import InputError, one_of, whole_number
from rcjax.core.spaces import Space
from rcjax.tasks.robots.model import BALL, FREE, HINGE, SLIDE, State, label

_NO_LIMITS = int(mujoco.mjtDisableBit.mjDSBL_LIMIT) | int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
_Gain, _Transmission = mujoco.mjtGain, mujoco.mjtTrn
_ON_JOINT = int(_Transmission.mjTRN_JOINT), int(_Transmission.mjTRN_JOINTINPARENT)
_WITH_INPUTS = int(_Gain.mjGAIN_PID), int(_Gain.mjGAIN_DCMOTOR)
_REMEDY = "say so with dataclasses.replace(task, rest_action=…)"


class Start:
    """A keyframe or a drawn `pose`, with noise and within the limits, unless `spread` is None.

    It moves the model's mocap bodies to the keyframe's poses, where they then stay.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        keyframe: str | int | None,
        pose: Callable[[jax.Array, Any], Any] | None,
        spread: float | None,
    ) -> None:
        self._model, self._pose, self._spread = model, pose, spread
        self._key = None if keyframe is None else _key_number(model, keyframe)
        self.is_default = keyframe is None and pose is None
        self.has_limits = not model.opt.disableflags & _NO_LIMITS
        if self._key is not None:
            data, bodies = self.data(), np.flatnonzero(model.body_mocapid >= 0)
            model.body_pos[bodies] = data.mocap_pos[model.body_mocapid[bodies]]
            model.body_quat[bodies] = data.mocap_quat[model.body_mocapid[bodies]]
        self.holding = None
        if self._key is not None or model.actuator_biastype.any():  # else every input rests at 0
            self.holding = _holding(model, self.data(), moved=not self.is_default)

    def data(self) -> mujoco.MjData:
        """Plain MuJoCo at the keyframe."""
        data = mujoco.MjData(self._model)
        self.reset(self._model, data)
        return data

    def reset(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        if self._key is None:
            mujoco.mj_resetData(model, data)
        else:
            mujoco.mj_resetDataKeyframe(model, data, self._key)

    def params(self, internals: np.ndarray | None) -> dict[str, Any]:
        """The numbers of the start, apart from the program so that tasks can share it."""
        model, data = self._model, self.data()
        ranges = np.full((2, model.nq), [[-np.inf], [np.inf]])
        limited = (model.jnt_limited & self.has_limits).astype(bool)
        scalar = limited & (model.jnt_type != BALL)
        ranges[:, model.jnt_qposadr[scalar]] = model.jnt_range[scalar].T
        return {
            "pose": [data.qpos.copy(), data.qvel.copy(), data.act.copy()],
            "ranges": ranges,
            "angles": np.where(limited, model.jnt_range.max(1), np.inf),
            "memory": internals,
            "control": self.holding and [self.holding.offset, self.holding.slope],
        }

    def asked(self, key: jax.Array, params: Any) -> list[jax.Array]:
        """`qpos`, `qvel` and `act`, before the noise and the limits."""
        model, keyframe = self._model, params["start"]["pose"]
        pose = self._pose(key, params) if self._pose else keyframe
        pose = [jnp.asarray(each, jnp.float32) for each in pose]
        shapes, wanted = [each.shape for each in pose], [(model.nq,), (model.nv,), (model.na,)]
        if shapes not in (wanted[:2], wanted):
            raise InputError(
                f"start returns shapes {shapes}; return qpos of {model.nq} and qvel of {model.nv}, "
                f"and if you like, act of {model.na}"
            )
        return [*pose, jnp.asarray(keyframe[2], jnp.float32)][:3]

    def draw(self, key: jax.Array, params: Any) -> State:
        """`params` are the task's."""
        model, own, sensors = self._model, params["start"], jnp.zeros(self._model.nsensordata)
        if self._spread is None:
            qpos, qvel, act = self.asked(key, params)
            return State(qpos, qvel, act, sensors, own["memory"])
        pose_key, noise_key = jax.random.split(key)
        qpos, qvel, act = self.asked(pose_key, params)
        noise = jax.random.uniform(noise_key, (model.nq + model.nv,), minval=-1.0)
        # Uniform over what the range leaves of the spread. Clipping would pile starts on a limit.
        low, high = own["ranges"]
        qpos = jnp.clip(qpos, low, high)
        held = None
        if self.holding:
            offset, slope = own["control"]
            held = offset + (slope * qpos).sum(1)
        below, above = (jnp.minimum(self._spread, room) for room in (qpos - low, high - qpos))
        qpos += (above - below) / 2 + (above + below) / 2 * noise[: model.nq]
        qpos = self._with_rotations(jnp.clip(qpos, low, high), own["angles"])
        qvel += self._spread * noise[model.nq :]
        return State(qpos, qvel, act, sensors, own["memory"], held)

    def _with_rotations(self, qpos: jax.Array, angles: Any) -> jax.Array:
        """Each quaternion gets unit length, and turns by no more than its joint's angle."""
        model = self._model
        for joint in np.flatnonzero(np.isin(model.jnt_type, (FREE, BALL))):
            first = model.jnt_qposadr[joint] + (3 if model.jnt_type[joint] == FREE else 0)
            turn = qpos[first : first + 4] / jnp.linalg.norm(qpos[first : first + 4])
            half, sine = jnp.minimum(angles[joint], np.pi) / 2, jnp.linalg.norm(turn[1:])
            furthest = jnp.append(
                jnp.copysign(jnp.cos(half), turn[0]), turn[1:] * jnp.sin(half) / (sine + 1e-12)
            )
            turn = jnp.where(jnp.abs(turn[0]) < jnp.cos(half), furthest, turn)
            qpos = qpos.at[first : first + 4].set(turn)
        return qpos


def _key_number(model: mujoco.MjModel, keyframe: Any) -> int:
    if not model.nkey:
        raise InputError(f"the model has no keyframe; add one, or leave out keyframe={keyframe}")
    names = [model.key(index).name or str(index) for index in range(model.nkey)]
    if isinstance(keyframe, str):
        return names.index(one_of("keyframe", keyframe, names))
    return whole_number("keyframe", keyframe, low=0, high=model.nkey - 1)


@dataclasses.dataclass(frozen=True)
class Holding:
    """The actuators' input is `offset + slope @ qpos`, unless some actuator is `unknown`."""

    offset: np.ndarray
    slope: np.ndarray
    unknown: str | None = None


def _holding(model: mujoco.MjModel, start: mujoco.MjData, *, moved: bool) -> Holding:
    """The keyframe's `ctrl`. If it has none, each position servo holds the pose of the start.

    `moved` says whether episodes may start elsewhere than at `qpos0`.
    """
    offset, slope, unknown = start.ctrl.copy(), np.zeros((model.nu, model.nq)), None
    if (offset != mujoco.MjData(model).ctrl).any():
        return Holding(offset, slope)
    for actuator in range(model.nactuator):
        ctrl, length = model.actuator_ctrladr[actuator], _length(model, actuator)
        if target := _target(model, actuator):
            offset[ctrl], factor = target
            if length is not None:
                slope[ctrl] = factor * length
                continue
            offset[ctrl] += factor * model.actuator_length0[model.actuator_outadr[actuator]]
        if moved and (target or model.actuator_gaintype[actuator] == int(_Gain.mjGAIN_SO3)):
            unknown = label(model, "actuator", actuator)
    return Holding(offset, slope, unknown)


def _target(model: mujoco.MjModel, actuator: int) -> tuple[float, float] | None:
    """For a position servo, the input that holds a length of 0, and its change with length."""
    kind = model.actuator_gaintype[actuator]
    if kind in _WITH_INPUTS:  # a position comes first among them
        takes_position = model.actuator_ctrlspec[actuator] & int(mujoco.mjtCtrlInput.mjINPUT_POS)
        return (0.0, 1.0) if takes_position else None
    gain = model.actuator_gainprm[actuator, 0]
    constant, spring = model.actuator_biasprm[actuator, :2]
    affine = model.actuator_biastype[actuator] == int(mujoco.mjtBias.mjBIAS_AFFINE)
    integrates = model.actuator_dyntype[actuator] == int(mujoco.mjtDyn.mjDYN_INTEGRATOR)
    if kind == int(_Gain.mjGAIN_FIXED) and affine and gain and spring and not integrates:
        return -constant / gain, -spring / gain
    return None


def _length(model: mujoco.MjModel, actuator: int) -> np.ndarray | None:
    """The actuator's length as weights on `qpos`, if it drives a joint or a fixed tendon."""
    kind, driven = model.actuator_trntype[actuator], model.actuator_trnid[actuator, 0]
    weights = np.zeros(model.nq)
    if kind in _ON_JOINT and model.jnt_type[driven] in (HINGE, SLIDE):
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
class StartInputs:
    """An `mjcf_task`'s `rest_action`. Its value is in the state, so variants need not know it."""

    ctrls: Space
    unknown: str | None

    def __call__(self, state: Any, actions: Space) -> jax.Array:
        if self.unknown:
            raise InputError(
                f"the input at which {self.unknown} holds the starting pose is not known; give "
                f"the keyframe a ctrl, or {_REMEDY}"
            )
        found = State.within(state)
        if actions != self.ctrls or found is None or found.start_ctrl is None:
            raise InputError(
                "the actions or the state of the mjcf_task were replaced, so it is not known "
                f"which action does nothing; {_REMEDY}"
            )
        return found.start_ctrl
