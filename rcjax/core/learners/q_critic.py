"""SAC's critic: one network that gives a distribution over the value of an action.

It follows SimbaV2 (Lee et al., 2025) in keeping every quantity at a steady size: the inputs, the
hidden units, the weights and the values. That lets a small network learn at a high rate.
"""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.core.networks.mlp import forward
from rcjax.core.networks.perceptrons import Perceptron
from rcjax.core.networks.products import product
from rcjax.core.seeds import Seed

# In the critic's own units, the largest return so far has this size.
LARGEST_RETURN = 5.0
# The values among which the network chooses. They leave room for returns not yet met.
ATOMS = np.linspace(-6.0, 6.0, 33, dtype=np.float32)[:, None]
# A target is spread over the atoms as a Gaussian of this width (Farebrother et al., 2024).
BLUR = 0.75 * (ATOMS[1, 0] - ATOMS[0, 0])
# The survey of random actions counts as so many observations in the running moments.
SURVEY_COUNT = 16
# In the survey's units. An entry that stays constant is stretched no further.
MIN_VARIANCE = 1e-4


class QCritic(struct.PyTreeNode):
    """Besides the `layers`, its weights hold the running `units`, which no gradient moves."""

    weights: Any
    observations: Coordinates
    actions: Coordinates
    periodic: bool = struct.field(pytree_node=False)

    @classmethod
    def random(
        cls, width: int, periodic: bool, environment: Environment, seed: Seed, memory: int
    ) -> Self:
        """It has two hidden layers, and before them a `periodic` one if that is asked for."""
        size = environment.observations.size
        inputs = size + memory + environment.actions.size
        layers = Perceptron((width,) * (2 + periodic), skip=False).init(seed, inputs, len(ATOMS))
        if periodic:  # phases that are spread evenly are as good as random ones, and need no key
            phases = np.linspace(-np.pi, np.pi, width, dtype=np.float32)
            layers["hidden0"]["bias"] += phases[:, None]
        layers["output"]["kernel"] *= 0.1
        units = {
            "count": np.float32(SURVEY_COUNT),
            "mean": np.zeros((size, 1), np.float32),
            "variance": np.ones((size, 1), np.float32),
            "largest_return": np.float32(0),
        }
        weights = {"layers": layers, "units": units}
        return cls(weights, environment.observations, environment.actions, periodic)

    @property
    def reward_scale(self) -> jax.Array:
        """What brings the task's rewards into the units of `value`."""
        largest = self.weights["units"]["largest_return"]
        return jnp.where(largest > 0, LARGEST_RETURN / largest, 1.0)

    def value(self, inputs: jax.Array, action: jax.Array) -> jax.Array:
        logits = self._logits(inputs, action)
        odds = jnp.exp(logits - jax.lax.stop_gradient(logits.max(0)))
        return (odds * ATOMS).sum(0) / odds.sum(0)

    def loss(self, inputs: jax.Array, action: jax.Array, target: jax.Array) -> jax.Array:
        """The cross-entropy, whose gradient has one size however far off the value is."""
        distance = (ATOMS - jnp.clip(target, ATOMS[0], ATOMS[-1])) / BLUR
        wanted = jnp.exp(-(distance**2) / 2)
        wanted /= wanted.sum(0)
        return -(wanted * jax.nn.log_softmax(self._logits(inputs, action), axis=0)).sum(0).mean()

    def having_seen(self, inputs: jax.Array, returns: jax.Array) -> Self:
        """Its units take in one step of each environment, and the discounted sums of rewards."""
        units = dict(self.weights["units"])
        units["largest_return"] = jnp.maximum(units["largest_return"], jnp.abs(returns).max())
        if not isinstance(self.observations, OneHot):
            units["count"] += inputs.shape[1]
            share, offsets = inputs.shape[1] / units["count"], self._entries(inputs) - units["mean"]
            units["mean"] += share * offsets.mean(1, keepdims=True)
            units["variance"] += share * ((offsets**2).mean(1, keepdims=True) - units["variance"])
        return self.replace(weights={**self.weights, "units": units})

    def with_unit_rows(self) -> Self:
        """Hidden weights that grew would change less with each step, and learning would stall."""
        layers = dict(self.weights["layers"])
        for name in f"hidden{len(layers) - 3}", f"hidden{len(layers) - 2}":
            kernel = layers[name]["kernel"]
            length = jnp.linalg.norm(kernel, axis=1, keepdims=True)
            layers[name] = {**layers[name], "kernel": kernel / length}
        return self.replace(weights={**self.weights, "layers": layers})

    def _entries(self, inputs: jax.Array) -> jax.Array:
        """The observation's own entries, each in units of its spread in the survey.

        Whitened features would not do. Entries that move together under random actions part ways
        under a good policy, and whitening makes their difference swamp all else.
        """
        features = inputs[: self.observations.size]
        if isinstance(self.observations, OneHot):
            return features
        return product(self.observations.colouring / self.observations.spread, features)

    def _logits(self, inputs: jax.Array, action: jax.Array) -> jax.Array:
        """It sees the action that the task receives."""
        if not isinstance(self.actions, OneHot):
            action = self.actions.confine(action)
        units = jax.lax.stop_gradient(self.weights["units"])
        spread = jnp.sqrt(units["variance"] + MIN_VARIANCE)
        observation = (self._entries(inputs) - units["mean"]) / spread
        features = jnp.concatenate([observation, inputs[self.observations.size :], action])
        return forward(self.weights["layers"], features, _normalised_relu, self.periodic)


def _normalised_relu(units: jax.Array) -> jax.Array:
    return jax.nn.relu(units * jax.lax.rsqrt((units**2).mean(0) + 1e-6))
