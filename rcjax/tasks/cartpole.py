"""The paper's cartpole: keep the pole within 24° of an equilibrium for 200 steps."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import one_of, quantity
from rcjax.core import backend
from rcjax.core.spaces import Box, Discrete
from rcjax.core.task import Pure, Task
from rcjax.tasks import sketches
from rcjax.tasks.robots import cartpole as cartpole_mjx
from rcjax.tasks.sketches import Sketch

TIME_STEP = 0.02
HORIZON = 200
ANGLE_LIMIT = math.radians(24)
START_SPREAD = 0.05

Params = dict[str, jax.Array]
# (state, force on the cart, params) -> (the cart's acceleration, the pole's)
Accelerations = Callable[[jax.Array, jax.Array, Params], tuple[jax.Array, jax.Array]]


def cartpole(
    upright: bool,
    /,
    *,
    gravity: float = 9.8,
    cart_mass: float = 1.0,
    pole_mass: float = 0.1,
    pole_length: float = 1.0,
    track_length: float = 4.8,
    force: float = 10.0,
    actions: str = "discrete",
    physics: str | None = None,
) -> Task:
    """State and observation are (position, velocity, angle, angular velocity), in SI units.

    Discrete actions are no force, left and right; a continuous one is a fraction of `force`.
    `gravity` is a magnitude: hanging is the same system with gravity reversed.
    """
    params = {
        "gravity": quantity("gravity", gravity, may_vanish=True),
        "gravity_sign": 1.0 if upright else -1.0,
        "cart_mass": quantity("cart_mass", cart_mass),
        "pole_mass": quantity("pole_mass", pole_mass),
        "pole_length": quantity("pole_length", pole_length),
        "track_length": quantity("track_length", track_length),
        "force": quantity("force", force, may_vanish=True),
    }
    discrete = one_of("actions", actions, ("discrete", "continuous")) == "discrete"
    return Task(
        reset=Pure(_reset),
        step=Pure(_step, _engine(physics), discrete),
        params=params,
        observation_space=Box(np.full(4, -np.inf), np.inf),
        action_space=Discrete(3) if discrete else Box([-1.0], [1.0]),
        horizon=HORIZON,
        threshold=HORIZON,
        observation_names=("position", "velocity", "angle", "angular velocity"),
        action_names=("no force", "left", "right") if discrete else ("force",),
        _scene=Sketch(_drawing, (4,), TIME_STEP),
    )


def _drawing(states: np.ndarray, actions: np.ndarray, params: sketches.Params) -> sketches.Parts:
    (x, _, angle, _), length, end = states.T, params["pole_length"], params["track_length"] / 2
    tip = x + length * np.sin(angle), -0.2, params["gravity_sign"] * length * np.cos(angle)
    yield sketches.rod((-end, 0, 0), (end, 0, 0), 0.02, sketches.GREY)
    yield sketches.box((x, 0, 0), (0.25, 0.1, 0.12), sketches.BLUE)
    yield sketches.rod((x, -0.2, 0), tip, 0.05, sketches.ORANGE)


def _engine(physics: str | None) -> Accelerations:
    if physics is None:
        physics = "mjx" if backend.accelerated() else "equations"
    if one_of("physics", physics, ("equations", "mjx")) == "equations":
        return _equations
    return cartpole_mjx.accelerations


def _equations(state: jax.Array, force: jax.Array, params: Params) -> tuple[jax.Array, jax.Array]:
    """A uniform rod on a frictionless cart."""
    _, _, angle, spin = state
    sin, cos = jnp.sin(angle), jnp.cos(angle)
    arm = params["pole_length"] / 2
    mass = params["cart_mass"] + params["pole_mass"]
    share = params["pole_mass"] / mass

    push = force / mass + share * arm * spin**2 * sin
    pull = params["gravity_sign"] * params["gravity"] * sin
    angular = (pull - push * cos) / (arm * (4 / 3 - share * cos**2))
    return push - share * arm * angular * cos, angular


def _reset(key: jax.Array, params: Params) -> tuple[jax.Array, jax.Array]:
    state = jax.random.uniform(key, (4,), minval=-START_SPREAD, maxval=START_SPREAD)
    return state, state


def _step(
    accelerations: Accelerations,
    discrete: bool,
    key: jax.Array,
    state: jax.Array,
    action: jax.Array,
    params: Params,
) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    fraction = (action == 2) * 1.0 - (action == 1) if discrete else action[0]
    linear, angular = accelerations(state, fraction * params["force"], params)
    # Explicit Euler, as in Gymnasium, for both engines: they are then the same task.
    state = state + TIME_STEP * jnp.stack([state[1], linear, state[3], angular])
    fallen = (jnp.abs(state[0]) > params["track_length"] / 2) | (jnp.abs(state[2]) > ANGLE_LIMIT)
    return state, state, 1.0 - fallen, fallen
