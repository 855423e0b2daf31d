"""A legged task's reward, its falls and its metrics, around the one MuJoCo task."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError
from rcjax.core.spaces import Box
from rcjax.core.task import Task
from rcjax.tasks.legged import senses
from rcjax.tasks.legged.contract import Contract, entries
from rcjax.tasks.legged.robot import Robot
from rcjax.tasks.robots import mjcf
from rcjax.tasks.robots.algebra import matvec
from rcjax.tasks.robots.model import State
from rcjax.tasks.robots.rig import Rig
from rcjax.tasks.robots.starts import Start

# The size of the noise on the start. The robot starts so much above the ground, too.
SPREAD = 0.01
# A robot has fallen if its base is below this share of its first height, or leans 60 degrees.
LOWEST, LEANING = 0.5, 0.5
# The shares of a step's reward: for staying up, for the velocity, and for the rate of turning.
STAYING, MOVING, TURNING = 1 / 2, 1 / 3, 1 / 6
# An error of this size, in m/s or rad/s, leaves 1/e of its share.
WIDTH = 0.5


class Walk(NamedTuple):
    """`astray` is the angle from the commanded heading. A `change` is that in the last step."""

    robot: State
    past: jax.Array
    torques: jax.Array
    torque_change: jax.Array
    power: jax.Array
    astray: jax.Array
    astray_change: jax.Array


@dataclasses.dataclass(frozen=True, eq=False)
class Walking:
    contract: Contract
    robot: Robot
    senses: senses.Senses
    own_fall: Callable[[State], Any] | None

    def task(self, params: dict[str, Any], physics: str | None, **fields: Any) -> Task:
        robot, driven = self.robot, self.contract.driven
        pose = robot.pose.copy()
        pose[robot.model.jnt_qposadr[robot.base] + 2] += SPREAD
        rig = Rig(
            model=robot.model,
            shown=robot.shown,
            substeps=robot.substeps,
            physics=physics,
            start=Start(robot.model, None, lambda *_: (pose, np.zeros(robot.model.nv)), SPREAD),
            reward=self.reward,
            observation=self.senses.frame,
            terminated=self.has_fallen,
            params=params,
            control=lambda state, action, params: self.targets(action),
            action_space=Box(np.full(len(driven), -np.inf), np.inf),
        )
        self.targets(np.zeros(len(driven)))  # its errors should name the contract, and no function

        def reset(key: jax.Array, params: Any) -> tuple[Walk, jax.Array]:
            state, frame = rig.reset(key, params)
            past, nothing = jnp.tile(frame, (self.senses.frames, 1)), jnp.zeros(())
            torques = self.torques(state, self.resting(), params)
            return Walk(state, past, torques, *[nothing] * 4), self.seen(past)

        def step(key: jax.Array, walk: Walk, action: jax.Array, params: Any) -> tuple[Any, ...]:
            state, frame, reward, fell = rig.step(key, walk.robot, action, params)
            past, torques = jnp.vstack([walk.past[1:], frame]), self.torques(state, action, params)
            turned = jnp.angle(self.heading(state) / self.heading(walk.robot))
            astray = walk.astray + turned - params["command"][2] * params["seconds"]
            change, drift = jnp.abs(torques - walk.torques).mean(), abs(astray) - abs(walk.astray)
            # A new target makes the torque jump, so a step's end alone would show too little.
            first, last = (self.power(each, action, params) for each in (walk.robot, state))
            walk = Walk(state, past, torques, change, (first + last) / 2, astray, drift)
            return walk, self.seen(past), reward, fell

        task = dataclasses.replace(
            mjcf.checked_task(rig, action_names=[robot.names[x] for x in driven], **fields),
            reset=reset,
            step=step,
            observation_space=Box(np.full(len(self.senses.picks), -np.inf), np.inf),
            observation_names=self.senses.names,
            metrics=self.metrics,
            rest_action=self.resting(),
        )
        return mjcf.held_to_mujoco(task, rig)

    def seen(self, past: jax.Array) -> jax.Array:
        return past.ravel()[self.senses.picks]

    def scale_and_offset(self) -> tuple[np.ndarray, np.ndarray]:
        rule, count = self.contract.action, len(self.contract.driven)
        scale = entries("action's scale", rule.scale, count, 1.0)
        return scale, entries("action's offset", rule.offset, count, 0.0)

    def resting(self) -> np.ndarray:
        """The action that holds the default pose, as the robot does until the first one lands."""
        scale, offset = self.scale_and_offset()
        away = np.array(self.contract.pose)[self.contract.driven] - offset
        return np.divide(away, scale, out=0 * away, where=scale != 0)

    def targets(self, action: Any) -> jax.Array:
        """The actuator inputs. A joint that no action moves holds its first position."""
        model, rule, driven = self.robot.model, self.contract.action, self.contract.driven
        scale, offset = self.scale_and_offset()
        targets = action * scale + offset
        if rule.clip:
            low, high = entries("action's clip", rule.clip, len(driven), 0.0).T
            if not (low <= high).all():
                raise InputError("each pair in the clip of the contract's action must rise")
            targets = jnp.clip(targets, low, high)
        held = self.robot.pose[model.jnt_qposadr[model.actuator_trnid[:, 0]]]
        return jnp.asarray(held, jnp.float32).at[self.robot.actuators[driven]].set(targets)

    def torques(self, state: State, action: Any, params: Any) -> jax.Array:
        return params["model"].settings["motor"] * self.robot.torques(state, self.targets(action))

    def power(self, state: State, action: jax.Array, params: Any) -> jax.Array:
        return jnp.abs(self.torques(state, action, params) * self.robot.velocities(state)).sum()

    def heading(self, state: State) -> jax.Array:
        """Where the base points on the ground, as a complex number of size 1."""
        x, y, _ = self.robot.axes(state)[:, 0]
        return jnp.exp(1j * jnp.arctan2(y, x))

    def velocity(self, state: State) -> jax.Array:
        """What a command asks for: forward, sideways, and the rate of turning."""
        moves, spin = self.robot.motion(state)
        along = (moves[0] + 1j * moves[1]) / self.heading(state)
        return jnp.stack([along.real, along.imag, matvec(self.robot.axes(state), spin)[2]])

    def has_fallen(self, state: State, params: Any) -> jax.Array:
        if self.own_fall:
            return self.own_fall(state)
        is_low = self.robot.height(state.qpos) < LOWEST * self.robot.height(self.robot.pose)
        return is_low | (self.robot.axes(state)[2, 2] < LEANING)

    def reward(self, state: State, action: jax.Array, params: Any) -> jax.Array:
        errors = ((self.velocity(state) - params["command"]) / WIDTH) ** 2
        earned = STAYING + MOVING * jnp.exp(-errors[:2].sum()) + TURNING * jnp.exp(-errors[2])
        return jnp.where(self.has_fallen(state, params), 0.0, earned)

    def metrics(self, walk: Walk, action: jax.Array, params: Any) -> dict[str, jax.Array]:
        velocity = self.velocity(walk.robot)
        return {
            "speed": velocity[0],
            "tracking_error": jnp.linalg.norm((velocity - params["command"])[:2]),
            # Its mean over an episode is the last angle, divided by the time.
            "heading_drift": jnp.degrees(walk.astray_change) / params["seconds"],
            "power": walk.power,
            "torque_chatter": walk.torque_change,
        }
