"""The paper's Proposition 4: grasp a known object in one step, from a camera's view of it."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, finite_number
from rcjax.core.spaces import Box, Discrete
from rcjax.core.task import Task
from rcjax.tasks import sketches
from rcjax.tasks.frames import Frame

# In metres, from the point to be gripped. The handle runs along x, and z is up.
KEYPOINTS = np.array(
    [
        [[-0.04, 0.0, 0.01], [0.10, 0.03, 0.02], [0.10, -0.03, 0.02]],  # a hammer
        [[-0.03, 0.0, 0.06], [0.08, 0.04, 0.09], [0.08, -0.04, 0.09]],  # a mug
        [[-0.06, 0.0, 0.03], [0.14, 0.05, 0.04], [0.14, -0.05, 0.04]],  # a pan
    ],
    np.float32,
)
HALF_TABLE = 0.15
# The gripper comes down over one of four spots, with its jaws closing along y or along x.
SPOTS = HALF_TABLE / 2 * np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]], np.float32)
REACH = 0.11
MAX_TWIST = math.radians(60)
CAMERA_DISTANCE = 1.0
_CAMERA_AXES = ("right", "down", "forward")


def grasp(*, azimuth: float = 0.0, elevation: float = 45.0) -> Task:
    """The observation lists the object's keypoints in the camera's frame.

    The camera looks at the table's centre. Its angles are in degrees. From the table's plane or
    below, it sees nothing, and observes zeros.
    """
    if abs(finite_number("elevation", elevation)) > 90:
        raise InputError(f"elevation must be from -90 to 90 degrees, not {elevation}")
    rotation = _camera(math.radians(finite_number("azimuth", azimuth)), math.radians(elevation))
    shift, actions = np.array([0.0, 0.0, CAMERA_DISTANCE]), 2 * len(SPOTS)
    return Task(
        reset=_reset,
        step=_step,
        params={"rotation": rotation, "shift": shift, "sees": elevation > 0},
        observation_space=Box(np.full(KEYPOINTS.shape[1:], -np.inf), np.inf),
        action_space=Discrete(actions),
        horizon=1,
        threshold=1.0,
        observation_names=[f"keypoint {n} {way}" for n in "123" for way in _CAMERA_AXES],
        action_names=[f"spot {n + 1}, jaws along {way}" for n in range(len(SPOTS)) for way in "yx"],
        _scene=sketches.Sketch(_drawing, (4,), 1.0, timed=False, view=(110, -35)),
        _frame=Frame("grasp", rotation, shift, np.arange(actions)),
    )


def _drawing(states: np.ndarray, actions: np.ndarray, params: dict) -> sketches.Parts:
    """The object as rods between its keypoints. The jaws come down where the policy chose."""
    kind, x, y, yaw = states[0]
    along, across, up = KEYPOINTS[int(kind)].T
    cos, sin = np.cos(yaw), np.sin(yaw)
    end, left, right = zip(
        x + cos * along - sin * across, y + sin * along + cos * across, up, strict=True
    )
    fork = (*np.add(left, right) / 2,)
    yield sketches.box((0, 0, -0.01), (1.6 * HALF_TABLE, 1.6 * HALF_TABLE, 0.01), sketches.GREY)
    yield sketches.rod(end, fork, 0.008, sketches.ORANGE)
    yield sketches.rod(left, right, 0.016, sketches.RED)
    spot, jaws = np.divmod(np.nan_to_num(actions[-1]).astype(int), 2)
    heights = np.where(np.isnan(actions), 0.2, 0.0)
    for side in (-0.04, 0.04):
        x, y = SPOTS[spot] + side * np.array([jaws, 1 - jaws])
        yield sketches.rod((x, y, heights + 0.01), (x, y, heights + 0.1), 0.007, sketches.BLUE)


def _camera(azimuth: float, elevation: float) -> np.ndarray:
    """Its rows are the camera's right, down and forward, in the table's frame."""
    level = np.array([math.cos(azimuth), math.sin(azimuth), 0.0])
    forward = -math.cos(elevation) * level - [0.0, 0.0, math.sin(elevation)]
    right = np.cross([0.0, 0.0, 1.0], level)
    return np.array([right, np.cross(forward, right), forward])


def _reset(key: jax.Array, params: dict) -> tuple[jax.Array, jax.Array]:
    """The state is the object, its x and y, and its yaw."""
    low = jnp.array([0.0, -HALF_TABLE, -HALF_TABLE, -math.pi])
    high = jnp.array([len(KEYPOINTS), HALF_TABLE, HALF_TABLE, math.pi])
    state = jax.random.uniform(key, (4,), minval=low, maxval=high)
    return state, _observe(state, params)


def _observe(state: jax.Array, params: dict) -> jax.Array:
    kind, x, y, yaw = state
    along, across, up = jnp.asarray(KEYPOINTS)[kind.astype(int)].T
    cos, sin = jnp.cos(yaw), jnp.sin(yaw)
    points = jnp.stack([x + cos * along - sin * across, y + sin * along + cos * across, up], 1)
    return params["sees"] * (points @ params["rotation"].T + params["shift"])


def _step(
    key: jax.Array, state: jax.Array, action: jax.Array, params: dict
) -> tuple[jax.Array, jax.Array, jax.Array, bool]:
    spot, jaws = jnp.divmod(action, 2)
    near = (abs(state[1:3] - jnp.asarray(SPOTS)[spot]) <= REACH).all()
    across = abs(jnp.cos(state[3] - jaws * math.pi / 2)) >= math.cos(MAX_TWIST)
    return state, _observe(state, params), near & across, True
