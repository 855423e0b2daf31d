"""Gymnasium's Pendulum-v1, MountainCar-v0 and Acrobot-v1, as equations in JAX."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import finite_number, quantity
from rcjax.core.spaces import Box, Discrete
from rcjax.core.task import Pure, Task
from rcjax.tasks import sketches
from rcjax.tasks.sketches import Sketch

Params = dict[str, jax.Array]
Start = tuple[jax.Array, jax.Array]
Transition = tuple[jax.Array, jax.Array, jax.Array, jax.Array]

PENDULUM_STEP, PENDULUM_SPEED = 0.05, 8.0
CAR_LEFT, CAR_RIGHT, CAR_GOAL, CAR_SPEED = -1.2, 0.6, 0.5, 0.07
ACROBOT_STEP, ACROBOT_SPEEDS = 0.2, np.array([4 * np.pi, 9 * np.pi], np.float32)
# Of the three discrete actions, the middle one does nothing.
COAST = 1
_JOINTS = ("shoulder", "elbow")


def pendulum(
    *, g: float = 10.0, mass: float = 1.0, length: float = 1.0, max_torque: float = 2.0
) -> Task:
    """The state is the angle from upright and its speed. An action is a torque."""
    limit = quantity("max_torque", max_torque)
    high = np.array([1.0, 1.0, PENDULUM_SPEED])
    return Task(
        reset=Pure(_pendulum_reset),
        step=Pure(_pendulum_step),
        params={
            "g": quantity("g", g, may_vanish=True),
            "mass": quantity("mass", mass),
            "length": quantity("length", length),
        },
        observation_space=Box(-high, high),
        action_space=Box([-limit], [limit]),
        horizon=200,
        observation_names=("cosine of the angle", "sine of the angle", "angular velocity"),
        action_names=("torque",),
        _scene=Sketch(_pendulum_drawing, (2,), PENDULUM_STEP),
    )


def _pendulum_drawing(states: np.ndarray, actions: np.ndarray, params: dict) -> sketches.Parts:
    angle, length = states[:, 0], params["length"]
    tip = -length * np.sin(angle), 0, length * np.cos(angle)
    yield sketches.rod((0, 0.2, -length), (0, 0.2, length), 0.01 * length, sketches.GREY)
    yield sketches.rod((0, 0, 0), tip, 0.07 * length, sketches.ORANGE)


def _pendulum_observation(state: jax.Array) -> jax.Array:
    return jnp.stack([jnp.cos(state[0]), jnp.sin(state[0]), state[1]])


def _pendulum_reset(key: jax.Array, params: Params) -> Start:
    state = jax.random.uniform(key, (2,), minval=-1.0) * jnp.array([jnp.pi, 1.0])
    return state, _pendulum_observation(state)


def _pendulum_step(
    key: jax.Array, state: jax.Array, action: jax.Array, params: Params
) -> Transition:
    (angle, speed), torque, length = state, action[0], params["length"]
    cost = _wrapped(angle) ** 2 + 0.1 * speed**2 + 0.001 * torque**2
    pull = 1.5 * params["g"] / length * jnp.sin(angle)
    push = 3 * torque / (params["mass"] * length**2)
    speed = jnp.clip(speed + PENDULUM_STEP * (pull + push), -PENDULUM_SPEED, PENDULUM_SPEED)
    state = jnp.stack([angle + PENDULUM_STEP * speed, speed])
    return state, _pendulum_observation(state), -cost, jnp.asarray(False)


def mountain_car(
    *, goal_velocity: float = 0.0, force: float = 0.001, gravity: float = 0.0025
) -> Task:
    """State and observation are position and velocity. Actions push left, not at all, or right."""
    return Task(
        reset=Pure(_car_reset),
        step=Pure(_car_step),
        params={
            "goal_velocity": finite_number("goal_velocity", goal_velocity),
            "force": quantity("force", force, may_vanish=True),
            "gravity": quantity("gravity", gravity, may_vanish=True),
        },
        observation_space=Box([CAR_LEFT, -CAR_SPEED], [CAR_RIGHT, CAR_SPEED]),
        action_space=Discrete(3),
        horizon=200,
        threshold=-110,
        floor=-200,
        rest_action=COAST,
        observation_names=("position", "velocity"),
        action_names=("left", "coast", "right"),
        _scene=Sketch(_car_drawing, (2,), 1 / 30, timed=False),
    )


def _car_drawing(states: np.ndarray, actions: np.ndarray, params: dict) -> sketches.Parts:
    def road(position: np.ndarray | float, above: float = 0) -> sketches.Place:
        return position, 0, 0.3 * np.sin(3 * position) + above

    for start, end in itertools.pairwise(np.linspace(CAR_LEFT, CAR_RIGHT, 25)):
        yield sketches.rod(road(start), road(end), 0.008, sketches.GREY)
    yield sketches.rod(road(CAR_GOAL), road(CAR_GOAL, 0.2), 0.012, sketches.GREEN)
    yield sketches.ball(road(states[:, 0], 0.06), 0.05, sketches.BLUE)


def _car_reset(key: jax.Array, params: Params) -> Start:
    state = jnp.stack([jax.random.uniform(key, minval=-0.6, maxval=-0.4), 0.0])
    return state, state


def _car_step(key: jax.Array, state: jax.Array, action: jax.Array, params: Params) -> Transition:
    position, velocity = state
    velocity += (action - COAST) * params["force"] - params["gravity"] * jnp.cos(3 * position)
    velocity = jnp.clip(velocity, -CAR_SPEED, CAR_SPEED)
    position = jnp.clip(position + velocity, CAR_LEFT, CAR_RIGHT)
    # The left end is a wall.
    velocity = jnp.where(position <= CAR_LEFT, jnp.maximum(velocity, 0.0), velocity)
    arrived = (position >= CAR_GOAL) & (velocity >= params["goal_velocity"])
    state = jnp.stack([position, velocity])
    return state, state, jnp.asarray(-1.0), arrived


def acrobot(*, upper_mass: float = 1.0, lower_mass: float = 1.0, torque: float = 1.0) -> Task:
    """The state is the shoulder's angle from hanging, the elbow's, and their speeds."""
    high = np.concatenate([np.ones(4), ACROBOT_SPEEDS])
    return Task(
        reset=Pure(_acrobot_reset),
        step=Pure(_acrobot_step),
        params={
            "upper_mass": quantity("upper_mass", upper_mass),
            "lower_mass": quantity("lower_mass", lower_mass),
            "torque": quantity("torque", torque, may_vanish=True),
        },
        observation_space=Box(-high, high),
        action_space=Discrete(3),
        horizon=500,
        threshold=-100,
        floor=-500,
        rest_action=COAST,
        observation_names=(
            *(f"{part} of the {joint}" for joint in _JOINTS for part in ("cosine", "sine")),
            *(f"{joint} velocity" for joint in _JOINTS),
        ),
        action_names=("clockwise", "coast", "anticlockwise"),
        _scene=Sketch(_acrobot_drawing, (4,), ACROBOT_STEP),
    )


def _acrobot_drawing(states: np.ndarray, actions: np.ndarray, params: dict) -> sketches.Parts:
    angles = states[:, :2].cumsum(1).T
    (elbow_x, tip_x), (elbow_z, tip_z) = np.sin(angles).cumsum(0), -np.cos(angles).cumsum(0)
    yield sketches.rod((-2, 0.3, 1), (2, 0.3, 1), 0.02, sketches.GREEN)
    yield sketches.rod((0, 0, 0), (elbow_x, 0, elbow_z), 0.08, sketches.BLUE)
    yield sketches.rod((elbow_x, -0.2, elbow_z), (tip_x, -0.2, tip_z), 0.08, sketches.ORANGE)


def _acrobot_observation(state: jax.Array) -> jax.Array:
    cos, sin = jnp.cos(state[:2]), jnp.sin(state[:2])
    return jnp.stack([cos[0], sin[0], cos[1], sin[1], state[2], state[3]])


def _acrobot_reset(key: jax.Array, params: Params) -> Start:
    state = jax.random.uniform(key, (4,), minval=-0.1, maxval=0.1)
    return state, _acrobot_observation(state)


def _acrobot_rates(state: jax.Array, torque: jax.Array, params: Params) -> jax.Array:
    """Each link is 1 m long, with an inertia of 1 kg m² about its middle. Gravity is 9.8 m/s²."""
    shoulder, elbow, shoulder_speed, elbow_speed = state
    upper, lower = params["upper_mass"], params["lower_mass"]

    # The mass matrix is [[whole, shared], [shared, forearm]].
    forearm = lower / 4 + 1
    shared = forearm + lower / 2 * jnp.cos(elbow)
    whole = upper / 4 + 1 + lower + 2 * shared - forearm

    coriolis = lower / 2 * jnp.sin(elbow)
    forearm_weight = 9.8 * lower / 2 * jnp.sin(shoulder + elbow)
    weight = 9.8 * (upper / 2 + lower) * jnp.sin(shoulder) + forearm_weight
    on_shoulder = coriolis * elbow_speed * (elbow_speed + 2 * shoulder_speed) - weight
    on_elbow = torque - coriolis * shoulder_speed**2 - forearm_weight

    elbow_rate = (on_elbow - shared / whole * on_shoulder) / (forearm - shared**2 / whole)
    shoulder_rate = (on_shoulder - shared * elbow_rate) / whole
    return jnp.stack([shoulder_speed, elbow_speed, shoulder_rate, elbow_rate])


def _acrobot_step(
    key: jax.Array, state: jax.Array, action: jax.Array, params: Params
) -> Transition:
    torque = (action - COAST) * params["torque"]
    # One step of the classical Runge-Kutta method.
    rates = [_acrobot_rates(state, torque, params)]
    for share in (0.5, 0.5, 1.0):
        rates.append(_acrobot_rates(state + share * ACROBOT_STEP * rates[-1], torque, params))
    state += ACROBOT_STEP / 6 * (rates[0] + 2 * rates[1] + 2 * rates[2] + rates[3])

    speeds = jnp.clip(state[2:], -ACROBOT_SPEEDS, ACROBOT_SPEEDS)
    state = jnp.concatenate([_wrapped(state[:2]), speeds])
    raised = -jnp.cos(state[0]) - jnp.cos(state[0] + state[1]) > 1
    return state, _acrobot_observation(state), raised - 1.0, raised


def _wrapped(angle: jax.Array) -> jax.Array:
    return (angle + jnp.pi) % (2 * jnp.pi) - jnp.pi
