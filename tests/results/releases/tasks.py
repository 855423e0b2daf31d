"""The tasks and the code of the stored runs beside this file. No box is centred on 0."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

import rcjax

SEEN = rcjax.Box([1.0, -5.0], [3.0, -2.0])
ENCODER = nn.Sequential([nn.Dense(3), nn.tanh, nn.Dense(2)])


def acted(top=2.0):
    return rcjax.Box([0.0, -3.0], [top, -2.5])


def teacher(seen):
    return jnp.array([0.6 * seen[0] - 0.3, 0.1 * seen[1] - 2.4])


def _reset(key, params):
    seen = jax.random.uniform(key, (2,), minval=SEEN.low, maxval=SEEN.high)
    return seen, seen + params["shift"]


def stepping(policy):
    """One step, which pays for an action near the policy's."""

    def step(key, seen, action, params):
        miss = abs(action - policy(seen) - params["bias"]) / jnp.array([2.0, 0.5])
        return seen, seen, 1 - 2 * miss.mean(), True

    return step


_step = stepping(teacher)


def reach(shift=0.0, bias=0.0, top=2.0, step=_step):
    return rcjax.Task(
        reset=_reset,
        step=step,
        params={"shift": float(shift), "bias": np.float32([bias, 0])},
        observation_space=rcjax.Box(SEEN.low + shift, SEEN.high + shift),
        action_space=acted(top),
        horizon=1,
        threshold=0.85,
    )


def moved():
    return reach(shift=0.7, bias=0.5, top=3.0)
