"""One model in the engine that suits the device."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from rcjax._errors import one_of
from rcjax.engine import devices
from rcjax.tasks.physics import c_engine
from rcjax.tasks.physics.model import State


class Simulator:
    """Steps of `seconds`. A task keeps `params` among its own, so variants share programs.

    Args:
        remembers: whether states have a `memory`.
        senses_late: whether position sensors show RK4's last stage, as the bodies that Gymnasium
            reads do. After `mj_step` they show its first.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        seconds: float,
        physics: str | None,
        *,
        remembers: bool = False,
        senses_late: bool = False,
    ) -> None:
        if physics is None:
            physics = "mjx" if devices.accelerated() else "c"
        substeps = round(seconds / model.opt.timestep)
        if one_of("physics", physics, ("c", "mjx", "warp")) == "c":
            self.engine: Any = c_engine.Engine(
                model, substeps, remembers=remembers, senses_late=senses_late
            )
        else:
            from rcjax.tasks.physics import mjx_engine, warp_engine  # take seconds to import

            module = mjx_engine if physics == "mjx" else warp_engine
            self.engine = module.Engine(model, substeps, senses_late=senses_late)
        self.model, self.seconds, self.params = model, seconds, self.engine.params
        self.physics, self.substeps, self._remembers = physics, substeps, remembers

    def memory(self, data: mujoco.MjData) -> np.ndarray | None:
        """Of a state that goes on from `data`."""
        return self.engine.memory(data) if self._remembers else None

    def step(self, state: State, control: jax.Array, params: Any) -> State:
        """The next state; all NaN if the physics diverged, by MuJoCo's own limit."""
        held = state.start_ctrl
        state = self.engine.step(state.replace(start_ctrl=None), control, params)
        numbers = jnp.concatenate([control, state.qpos, state.qvel, state.act, state.sensordata])
        sound = (jnp.abs(numbers) < mujoco.mjMAXVAL).all()
        state = jax.tree.map(lambda leaf: jnp.where(sound, leaf, jnp.nan), state)
        return state.replace(start_ctrl=held)

    def sense(self, state: State, params: Any) -> State:
        """`state` with the readings of its sensors, before any step or control."""
        return self.engine.sense(state, params) if self.model.nsensordata else state
