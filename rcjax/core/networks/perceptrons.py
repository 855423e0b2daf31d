"""The function space of perceptrons, on which tables and function spaces with memory build."""

import dataclasses
from typing import Any

import jax
import numpy as np

from rcjax.core.networks.coordinates import Coordinates
from rcjax.core.networks.mlp import forward, shapes
from rcjax.core.seeds import Seed


@dataclasses.dataclass(frozen=True)
class Perceptron:
    """Networks of tanh layers; with none, the affine maps. `skip` adds an affine map to them."""

    hidden: tuple[int, ...]
    skip: bool = True

    @property
    def name(self) -> str:
        return "mlp:" + "x".join(map(str, self.hidden)) if self.hidden else "affine"

    @property
    def holds_affine(self) -> bool:
        return self.skip or not self.hidden

    def init(self, seed: Seed, inputs: int, outputs: int) -> Any:
        """LeCun's initialisation. Biases and the affine part start at 0."""
        weights: Any = {
            name: {part: np.zeros(shape, np.float32) for part, shape in layer.items()}
            for name, layer in shapes(inputs, self.hidden, outputs, self.skip).items()
        }
        layers = [layer for name, layer in weights.items() if name != "skip"]
        draws = seed.normal(sum(layer["kernel"].size for layer in layers))
        for layer in layers:
            size, shape = layer["kernel"].size, layer["kernel"].shape
            layer["kernel"], draws = draws[:size].reshape(shape) * shape[1] ** -0.5, draws[size:]
        return weights

    def apply(
        self, weights: Any, features: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        return forward(weights, features)
