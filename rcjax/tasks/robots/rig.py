"""The one MuJoCo task: a model in the engine that suits the device, a start and three functions."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from rcjax._errors import one_of
from rcjax.core import backend
from rcjax.core.spaces import Box, Space
from rcjax.core.spared import Spared
from rcjax.core.task import Task
from rcjax.tasks.robots import c_engine
from rcjax.tasks.robots.model import State, ctrl_names, needs_internals
from rcjax.tasks.robots.scene import Scene
from rcjax.tasks.robots.sent import Sent
from rcjax.tasks.robots.starts import Start, StartInputs


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Rig:
    """To vary a task, replace a field of its rig, and call `task` again.

    Attributes:
        physics: the engine that the user chose, if any.
        params: the functions' own. They get a dictionary that has `model` and `start` besides.
        shown: the model that a replay shows, if it has more to look at.
        control: from the state before a step and an action in the `action_space`, to `ctrl`.
        built_in: the tests hold it to Gymnasium, so it needs no trial. It carries no warm start,
            time or last action.
        treadmill: each step starts from x = 0, so the functions see in x how far it went. The
            floor must be the same everywhere. Far from 0, a float32 would blur that distance.
        tracks_base: the only sensor is the position of the first body, which is free. It shows
            RK4's last stage, as the bodies that Gymnasium reads do.
    """

    model: mujoco.MjModel
    substeps: int
    physics: str | None
    start: Start
    reward: Callable[[State, jax.Array, Any], Any]
    observation: Callable[[State, Any], Any]
    terminated: Callable[[State, Any], Any]
    params: dict[str, Any]
    shown: mujoco.MjModel | None = None
    control: Callable[[State, jax.Array, Any], Any] | None = None
    action_space: Space | None = None
    built_in: bool = False
    treadmill: bool = False
    tracks_base: bool = False

    @functools.cached_property
    def engine(self) -> Any:
        physics = self.physics
        if physics is None:
            physics = "mjx" if backend.accelerated() else "c"
        if one_of("physics", physics, ("c", "mjx", "warp")) == "c":
            return c_engine.Engine(self.model, self.substeps, self.tracks_base)
        from rcjax.tasks.robots import mjx_engine, warp_engine  # take seconds to import

        module = mjx_engine if physics == "mjx" else warp_engine
        with jax.core.eval_context():  # the caller may be tracing
            return module.Engine(self.model, self.substeps, self.tracks_base)

    @functools.cached_property
    def all_params(self) -> dict[str, Any]:
        """The model and the start are numbers here, so tasks share programs."""
        remembers = needs_internals(self.model) and not self.built_in
        internals = self.engine.internals(self.start.data()) if remembers else None
        own = {"model": self.engine.params, "start": self.start.params(internals)}
        return self.params | own | {"seconds": self.seconds}

    @property
    def seconds(self) -> float:
        """How long an action lasts."""
        return self.substeps * self.model.opt.timestep

    @functools.cached_property
    def actions(self) -> Space:
        limited, ranges = self.model.actuator_ctrllimited, self.model.actuator_ctrlrange.T
        return self.action_space or Box(*np.where(limited, ranges, [[-np.inf], [np.inf]]))

    @property
    def no_action(self) -> np.ndarray:
        return np.zeros(self.actions.shape, "f4" if isinstance(self.actions, Box) else "i4")

    def task(self, target_speed: float | None = None, **fields: Any) -> Task:
        """`fields` are those of `Task`, and a replay shows the `target_speed`."""
        model, holding, params = self.model, self.start.holding, self.all_params
        seen = jax.eval_shape(lambda: self.reset(jax.random.key(0), params)[1])
        if not self.control:
            fields["action_names"] = fields.get("action_names") or ctrl_names(model)
            fields["rest_action"] = holding and StartInputs(self.actions, holding.unknown)
        return Task(
            reset=self.reset,
            step=self.step,
            params=params,
            observation_space=Box(np.full(seen.shape, -np.inf), np.inf),
            action_space=self.actions,
            _scene=Scene(self.shown or model, self.seconds, target_speed),
            _rig=self,
            **fields,
        )

    def reset(self, key: jax.Array, params: Any) -> tuple[State, jax.Array]:
        state = self.start.draw(key, params)
        if self.tracks_base:
            state = state.replace(sensordata=state.qpos[:3])
        elif self.model.nsensordata:
            sensed = self.engine.sense(State(**state.physical()), params["model"])
            state = state.replace(sensordata=sensed)
        if self.engine.name == "c":
            state = state.replace(spared=Spared(jnp.array(False)))
        if not self.built_in:
            sent = Sent(jnp.asarray(self.no_action), jnp.array(False), self.actions)
            state = state.replace(time=jnp.float32(0), sent=sent)
        return state, jnp.asarray(self.observation(state, params))

    def step(self, key: jax.Array, state: State, action: jax.Array, params: Any) -> tuple[Any, ...]:
        origin = state.sensordata[0] if self.tracks_base else state.qpos[0]
        ctrl = action
        if self.control:
            ctrl = jnp.asarray(self.control(state, action, params), jnp.float32)
        state = advance(self.engine, self._shifted(state, -origin), ctrl, params["model"])
        if state.sent:
            # A sum of seconds would drift in float32.
            time = (jnp.round(state.time / params["seconds"]) + 1) * params["seconds"]
            state = state.replace(time=time, sent=state.sent.hearing(action, told=False))
        # A comparison in the reward would turn a divergence into a number.
        reward = jnp.where(jnp.isnan(state.qpos[0]), jnp.nan, self.reward(state, action, params))
        seen, ended = self.observation(state, params), self.terminated(state, params)
        return self._shifted(state, origin), seen, reward, ended

    def _shifted(self, state: State, distance: jax.Array) -> State:
        if self.tracks_base:
            state = state.replace(sensordata=state.sensordata.at[0].add(distance))
        return state.replace(qpos=state.qpos.at[0].add(distance)) if self.treadmill else state


def advance(engine: Any, state: State, ctrl: jax.Array, params: Any) -> State:
    """The next state; all NaN if the physics diverged, by MuJoCo's own limit."""
    moved = engine.step(State(**state.physical(), spared=state.spared), ctrl, params)
    numbers = jnp.concatenate([ctrl, moved.qpos, moved.qvel, moved.act, moved.sensordata])
    sound = (jnp.abs(numbers) < mujoco.mjMAXVAL).all()
    return state.replace(**jax.tree.map(lambda x: jnp.where(sound, x, jnp.nan), moved.physical()))
