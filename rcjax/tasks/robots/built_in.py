"""Gymnasium's robots, as in v4, and the paper's tasks on Walker2d: walk at a given speed."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from rcjax._errors import InputError, finite_number, one_of, quantity
from rcjax.core.task import Task

if TYPE_CHECKING:
    from rcjax.tasks.robots.model import State
    from rcjax.tasks.robots.rig import Rig

HORIZON = 1000
MAX_SPEED = 2.0
# Each sets some of MuJoCo's options. Integrator 0 is Euler's.
CONSTRAINT_SOLVERS: dict[str, dict[str, float]] = {
    "fast": {
        "integrator": 0,
        "timestep": 0.004,
        "iterations": 4,
        "ls_iterations": 6,
        "tolerance": 1e-4,
    },
    "stock": {},
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Robot:
    """One of Gymnasium's models and three functions, which are those of a `Rig`.

    Attributes:
        reward: a function of the forward speed and the action.
        seconds: how long an action lasts.
        spread: the size of the start's noise. It is uniform, unless the velocities are `gaussian`.
        hidden: how many of the first positions the observation leaves out.
    """

    file: str
    reward: Callable[[jax.Array, jax.Array], Any]
    observation: Callable[["State"], Any]
    terminated: Callable[["State"], Any]
    seconds: float
    spread: float
    hidden: int = 1
    gaussian: bool = False
    treadmill: bool = True
    tracks_base: bool = False

    def __call__(
        self,
        *,
        mass: float = 1.0,
        friction: float = 1.0,
        gravity: float = 9.81,
        physics: str | None = None,
    ) -> Task:
        rig = self.rig(physics, {}, masses={}, mass=mass, friction=friction, gravity=gravity)
        return self.task(rig)

    def task(self, rig: "Rig", target_speed: float | None = None, **fields: Any) -> Task:
        from rcjax.tasks.robots import model

        names = model.position_names(rig.model)[self.hidden :] + model.velocity_names(rig.model)
        return rig.task(target_speed, horizon=HORIZON, observation_names=names, **fields)

    def rig(self, physics: str | None, options: Mapping[str, float], **changes: Any) -> "Rig":
        from rcjax.tasks.robots import model, rig, starts  # MuJoCo is slow to import

        robot = model.from_gymnasium(self.file, tracks_base=self.tracks_base, **options)
        model.vary(robot, **changes)

        def start(key: jax.Array, params: Any) -> tuple[jax.Array, jax.Array]:
            keys = jax.random.split(key)
            draw = jax.random.normal if self.gaussian else _uniform
            qpos = robot.qpos0 + self.spread * _uniform(keys[0], (robot.nq,))
            return qpos, self.spread * draw(keys[1], (robot.nv,))

        return rig.Rig(
            model=robot,
            substeps=round(self.seconds / robot.opt.timestep),
            physics=physics,
            start=starts.Start(robot, None, start, spread=None),
            reward=lambda state, action, _: self.reward(self.speed(state), action),
            observation=lambda state, _: self.observation(state),
            terminated=lambda state, _: self.terminated(state),
            params={},
            built_in=True,
            treadmill=self.treadmill,
            tracks_base=self.tracks_base,
        )

    def speed(self, state: "State") -> jax.Array:
        return (state.sensordata if self.tracks_base else state.qpos)[0] / self.seconds


def _uniform(key: jax.Array, shape: tuple[int]) -> jax.Array:
    return jax.random.uniform(key, shape, minval=-1.0)


def _with_clipped_speeds(state: "State") -> jax.Array:
    return jnp.append(state.qpos[1:], jnp.clip(state.qvel, -10, 10))


def _hopper_fell(state: "State") -> jax.Array:
    calm = (jnp.abs(jnp.append(state.qpos[2:], state.qvel)) < 100).all()
    return ~(calm & (state.qpos[1] > 0.7) & (jnp.abs(state.qpos[2]) < 0.2))


def _walker_fell(state: "State") -> jax.Array:
    return ~((state.qpos[1] > 0.8) & (state.qpos[1] < 2.0) & (jnp.abs(state.qpos[2]) < 1.0))


ant = Robot(
    file="ant.xml",
    reward=lambda speed, action: 1 + speed - 0.5 * (action**2).sum(),
    observation=lambda state: jnp.append(state.qpos[2:], state.qvel),
    terminated=lambda state: ~((state.qpos[2] >= 0.2) & (state.qpos[2] <= 1.0)),
    seconds=0.05,
    spread=0.1,
    hidden=2,
    gaussian=True,
    tracks_base=True,
)
hopper = Robot(
    file="hopper.xml",
    reward=lambda speed, action: 1 + speed - 1e-3 * (action**2).sum(),
    observation=_with_clipped_speeds,
    terminated=_hopper_fell,
    seconds=0.008,
    spread=5e-3,
)
half_cheetah = Robot(
    file="half_cheetah.xml",
    reward=lambda speed, action: speed - 0.1 * (action**2).sum(),
    observation=lambda state: jnp.append(state.qpos[1:], state.qvel),
    terminated=lambda state: False,
    seconds=0.05,
    spread=0.1,
    gaussian=True,
)
inverted_pendulum = Robot(
    file="inverted_pendulum.xml",
    reward=lambda speed, action: 1.0,
    observation=lambda state: jnp.append(state.qpos, state.qvel),
    terminated=lambda state: ~(jnp.abs(state.qpos[1]) <= 0.2),
    seconds=0.04,
    spread=0.01,
    hidden=0,
    treadmill=False,
)
_walker = dataclasses.replace(hopper, file="walker2d.xml", terminated=_walker_fell)


def walker2d(
    *,
    speed: float | None = None,
    mass: float = 1.0,
    torso_mass: float | None = None,
    thigh_mass: float | None = None,
    leg_mass: float | None = None,
    foot_mass: float | None = None,
    friction: float = 1.0,
    gravity: float = 9.81,
    solver: str | None = None,
    physics: str | None = None,
) -> Task:
    """Without a `speed`, the reward and the default `solver` are Gymnasium's.

    `mass` and `friction` are factors on the whole model. The parts' masses are in kg.
    """
    parts = {"torso": torso_mass, "thigh": thigh_mass, "leg": leg_mass, "foot": foot_mass}
    masses = {part: quantity(f"{part}_mass", kg) for part, kg in parts.items() if kg is not None}
    masses |= {f"{part}_left": kg for part, kg in masses.items() if part != "torso"}
    # A policy that learned on Gymnasium's constraint solver falls sooner on the fast one.
    if solver is None:
        solver = "stock" if speed is None else "fast"
    options = CONSTRAINT_SOLVERS[one_of("solver", solver, CONSTRAINT_SOLVERS)]
    rig = _walker.rig(
        physics, options, masses=masses, mass=mass, friction=friction, gravity=gravity
    )
    if speed is None:
        return _walker.task(rig)
    if abs(speed := finite_number("speed", speed)) >= MAX_SPEED:
        raise InputError(
            f"speed must be below {MAX_SPEED:g} m/s; from there on, a walker at rest earns most "
            "by falling, and so never learns"
        )
    rig = dataclasses.replace(rig, reward=_at_a_speed, params={"speed": speed})
    return _walker.task(rig, speed, reward_floor=0.0)


def _at_a_speed(state: "State", action: jax.Array, params: Any) -> jax.Array:
    nearness = 1 - jnp.abs(_walker.speed(state) - params["speed"])
    return jnp.where(_walker_fell(state), 0.0, _walker.reward(nearness, action))
