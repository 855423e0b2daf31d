"""Function spaces with memory.

A member sees the observation and the actions that reached the task. Its inputs are the
observation's features, and below them its memory.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax.core.networks.coordinates import Coordinates
from rcjax.core.networks.mlp import forward
from rcjax.core.networks.perceptrons import Perceptron
from rcjax.core.networks.products import product
from rcjax.core.seeds import Seed

MAX_HISTORY = 256


@dataclasses.dataclass(frozen=True, kw_only=True)
class History(Perceptron):
    """A perceptron of the last `steps` observations and actions, newest first and in turns.

    The first observation fills the past. `actions` is the number of an action's features.
    """

    steps: int
    actions: int = 0

    @property
    def name(self) -> str:
        return f"{super().name}+history:{self.steps}"

    def memory_size(self, inputs: int) -> int:
        """The last entry says whether the episode has had a step."""
        return self.steps * (inputs + self.actions) - inputs + 1

    def init(self, seed: Seed, inputs: int, outputs: int) -> Any:
        return super().init(seed, self.steps * (inputs + self.actions), outputs)

    def window(self, inputs: jax.Array, size: int) -> jax.Array:
        first = jnp.tile(jnp.pad(inputs[:size], ((0, self.actions), (0, 0))), (self.steps, 1))
        return jnp.where(inputs[-1] > 0, inputs[:-1], first)

    def apply(
        self, weights: Any, inputs: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        return forward(weights, self.window(inputs, source.size))

    def remember(
        self, weights: Any, inputs: jax.Array, action: jax.Array, source: Coordinates
    ) -> jax.Array:
        kept = self.window(inputs, source.size)[: -source.size - self.actions]
        return jnp.concatenate([action, kept, jnp.ones_like(action[:1])])


@dataclasses.dataclass(frozen=True, kw_only=True)
class GRU(Perceptron):
    """Gated recurrent units (Cho et al., 2014), as many as `hidden` says, and an affine readout."""

    actions: int = 0

    @property
    def name(self) -> str:
        return f"gru:{self.hidden[0]}"

    def memory_size(self, inputs: int) -> int:
        """The last action, and the units."""
        return self.actions + self.hidden[0]

    def init(self, seed: Seed, inputs: int, outputs: int) -> Any:
        [units], layer = self.hidden, Perceptron(())
        weights = {
            "gates": layer.init(seed.child("gates"), inputs + self.actions, 3 * units)["output"],
            "recurrent": layer.init(seed.child("recurrent"), units, 3 * units)["output"],
            "output": layer.init(seed, units, outputs)["output"],
        }
        # Units start with time scales from 1 to 32 steps, so that gradients reach that far back.
        scales = np.log(np.geomspace(1, 32, units, dtype=np.float32))[:, None]
        weights["gates"]["bias"] = np.pad(scales, ((0, 2 * units), (0, 0)))
        skip = {"skip": {"kernel": np.zeros((outputs, inputs), np.float32)}}
        return weights | (skip if self.skip else {})

    def apply(
        self, weights: Any, inputs: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        outputs = _affine(weights["output"], self._units(weights, inputs))
        if not self.skip:
            return outputs
        return outputs + product(weights["skip"]["kernel"], inputs[: source.size])

    def remember(
        self, weights: Any, inputs: jax.Array, action: jax.Array, source: Coordinates
    ) -> jax.Array:
        return jnp.concatenate([action, self._units(weights, inputs)])

    def _units(self, weights: Any, inputs: jax.Array) -> jax.Array:
        seen, before = jnp.split(inputs, [len(inputs) - self.hidden[0]])
        new = jnp.split(_affine(weights["gates"], seen), 3)
        old = jnp.split(_affine(weights["recurrent"], before), 3)
        keep, read = jax.nn.sigmoid(new[0] + old[0]), jax.nn.sigmoid(new[1] + old[1])
        return keep * before + (1 - keep) * jnp.tanh(new[2] + read * old[2])


def _affine(layer: Any, columns: jax.Array) -> jax.Array:
    return product(layer["kernel"], columns) + layer["bias"]
