"""The value of a state, and the advantage of an action."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.episodes import Transition, as_columns
from rcjax.core.learners.train_state import TrainState
from rcjax.core.networks import coordinates
from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.function_spaces import Perceptron
from rcjax.core.networks.maps import Map
from rcjax.core.seeds import Seed
from rcjax.core.spaces import Box

_VALUES = coordinates.unscaled(Box(-jnp.inf, jnp.inf))
# Running moments follow about this many of the latest batches.
RECENT_BATCHES = 10
# No spread is taken to be less, in the units of `reward_scale`: rounding would pass for a signal.
MIN_STD = 1e-4


class Moments(struct.PyTreeNode):
    """Running estimates of the sizes of values and of advantages."""

    batches: jax.Array
    value_mean: jax.Array
    value_variance: jax.Array
    advantage_variance: jax.Array

    @classmethod
    def start(cls) -> Self:
        return cls(*jnp.zeros(4))

    @property
    def value_std(self) -> jax.Array:
        return jnp.sqrt(self.value_variance + MIN_STD**2)

    @property
    def advantage_std(self) -> jax.Array:
        return jnp.sqrt(self.advantage_variance + MIN_STD**2)

    def updated(self, advantage: jax.Array, q_value: jax.Array) -> Self:
        batches = jnp.minimum(self.batches + 1, RECENT_BATCHES)

        def blend(old: jax.Array, samples: jax.Array) -> jax.Array:
            return old + (samples.mean() - old) / batches

        mean = blend(self.value_mean, q_value)
        variance = blend(self.value_variance, (q_value - mean) ** 2)
        return type(self)(batches, mean, variance, blend(self.advantage_variance, advantage**2))


def new_critic(
    hidden: tuple[int, ...], environment: Environment, seed: Seed, memory: int = 0
) -> Map:
    # Of the coordinates of features and memory together, only the size matters.
    seen = OneHot(environment.observations.size + memory) if memory else environment.observations
    return Map.random(Perceptron(hidden, skip=False), seen, _VALUES, seed).rescaled(0.1)


def values(critic: Map, inputs: jax.Array) -> jax.Array:
    """A critic that was made for less memory leaves the rest out."""
    return critic(inputs[: critic.source.size])[0]


def rescaled(critic: TrainState, factor: jax.Array, offset: jax.Array) -> TrainState:
    """The critic whose values are `factor` times these, plus `offset`."""
    layer = critic.parameters["output"]
    layer = {"kernel": factor * layer["kernel"], "bias": factor * layer["bias"] + offset}
    return critic.replace(parameters={**critic.parameters, "output": layer})


def advantages(
    environment: Environment, critic: Map, transitions: Transition, gae_lambda: float
) -> tuple[jax.Array, jax.Array]:
    """Generalised advantage estimates, and the estimates of Q that go with them.

    Only a termination ends the future. At the time limit the critic's value stands in for it.
    """
    values = _values(critic, transitions.inputs)
    horizon = None if environment.dynamics.truncates else environment.dynamics.horizon
    future = _next_values(critic, transitions, values, horizon)
    errors = environment.reward_scale * transitions.reward + environment.discount * future - values
    carried = jnp.where(transitions.ended, 0.0, environment.discount * gae_lambda)

    # Each round doubles the steps that are summed, so a GPU launches a few kernels and no loop.
    estimates, reach = errors, 1
    while reach < len(errors):
        later, further = (jnp.pad(x[reach:], ((0, reach), (0, 0))) for x in (estimates, carried))
        estimates, carried, reach = estimates + carried * later, carried * further, 2 * reach
    return estimates, estimates + values


def _values(critic: Map, inputs: jax.Array) -> jax.Array:
    time, _, batch = inputs.shape
    return values(critic, as_columns(inputs)[0]).reshape(time, batch)


def _next_values(
    critic: Map, steps: Transition, values: jax.Array, horizon: int | None
) -> jax.Array:
    """The value after each step. Most are among `values`, so the critic sees only the rest."""
    if horizon is None:  # the task truncates when it likes
        return jnp.where(steps.terminated, 0.0, _values(critic, steps.next_inputs))
    # An environment meets its time limit at most once in each stretch of `horizon` steps.
    stretch = np.arange(len(values)) // horizon
    cut_short = jnp.where((steps.ended & ~steps.terminated)[:, None], steps.next_inputs, 0.0)
    at_limit = jnp.tensordot(np.eye(stretch[-1] + 1, dtype=np.float32)[stretch].T, cut_short, 1)

    rest = _values(critic, jnp.concatenate([at_limit, steps.next_inputs[-1:]]))
    following = jnp.concatenate([values[1:], rest[-1:]])
    return jnp.where(steps.terminated, 0.0, jnp.where(steps.ended, rest[stretch], following))
