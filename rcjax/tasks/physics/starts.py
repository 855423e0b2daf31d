"""Where the episodes of the user's model start: a keyframe or their pose, noise, and the limits."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from rcjax._errors import InputError, one_of, whole_number
from rcjax.tasks.physics import servos
from rcjax.tasks.physics.model import State
from rcjax.tasks.physics.simulator import Simulator

_FREE, _BALL = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_BALL)
_NO_LIMITS = int(mujoco.mjtDisableBit.mjDSBL_LIMIT) | int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)


class Start:
    """Moves the model's mocap bodies to the keyframe's poses, where they then stay."""

    def __init__(
        self,
        model: mujoco.MjModel,
        keyframe: str | int | None,
        pose: Callable[[jax.Array, Any], Any] | None,
        spread: float,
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
        if self._key is not None or model.actuator_biastype.any():  # else every control rests at 0
            self.holding = servos.holding(model, self.data(), moved=not self.is_default)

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

    def params(self, body: Simulator) -> dict[str, Any]:
        """The numbers of the start, apart from the program so that variants share it."""
        model, data = self._model, self.data()
        ranges = np.full((2, model.nq), [[-np.inf], [np.inf]])
        limited = (model.jnt_limited & self.has_limits).astype(bool)
        scalar = limited & (model.jnt_type != _BALL)
        ranges[:, model.jnt_qposadr[scalar]] = model.jnt_range[scalar].T
        return {
            "pose": [data.qpos.copy(), data.qvel.copy(), data.act.copy()],
            "ranges": ranges,
            "angles": np.where(limited, model.jnt_range.max(1), np.inf),
            "memory": body.memory(data),
            "control": self.holding and [self.holding.offset, self.holding.slope],
        }

    def asked(self, key: jax.Array, params: Any, own: Any) -> list[jax.Array]:
        """`qpos`, `qvel` and `act`, before the noise and the limits."""
        model, pose = self._model, self._pose(key, own) if self._pose else params["pose"]
        pose = [jnp.asarray(each, jnp.float32) for each in pose]
        shapes, wanted = [each.shape for each in pose], [(model.nq,), (model.nv,), (model.na,)]
        if shapes not in (wanted[:2], wanted):
            raise InputError(
                f"start returns shapes {shapes}; return qpos of {model.nq} and qvel of {model.nv}, "
                f"and if you like, act of {model.na}"
            )
        return [*pose, jnp.asarray(params["pose"][2], jnp.float32)][:3]

    def draw(self, key: jax.Array, params: Any, own: Any) -> State:
        model, (pose_key, noise_key) = self._model, jax.random.split(key)
        qpos, qvel, act = self.asked(pose_key, params, own)
        noise = jax.random.uniform(noise_key, (model.nq + model.nv,), minval=-1.0)
        # Uniform over what the range leaves of the spread. Clipping would pile starts on a limit.
        low, high = params["ranges"]
        qpos = jnp.clip(qpos, low, high)
        held = None
        if self.holding:
            offset, slope = params["control"]
            held = offset + (slope * qpos).sum(1)
        below, above = (jnp.minimum(self._spread, room) for room in (qpos - low, high - qpos))
        qpos += (above - below) / 2 + (above + below) / 2 * noise[: model.nq]
        qpos = self._with_rotations(jnp.clip(qpos, low, high), params["angles"])
        qvel += self._spread * noise[model.nq :]
        return State.at(model, qpos, qvel).replace(
            act=act, memory=params["memory"], start_ctrl=held
        )

    def _with_rotations(self, qpos: jax.Array, angles: Any) -> jax.Array:
        """Each quaternion gets unit length, and turns by no more than its joint's angle."""
        model = self._model
        for joint in np.flatnonzero(np.isin(model.jnt_type, (_FREE, _BALL))):
            first = model.jnt_qposadr[joint] + (3 if model.jnt_type[joint] == _FREE else 0)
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
