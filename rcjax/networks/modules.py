"""The user's flax module, of either API, as a function space."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen, nnx

from rcjax._errors import summarise
from rcjax.engine import devices
from rcjax.engine.seeds import Seed, TracedSeed
from rcjax.networks.coordinates import Coordinates
from rcjax.tasks.dynamics import fingerprint

Module = linen.Module | nnx.Module


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Custom:
    """From one vector of features to one of features or logits. Weights have flax's own layout."""

    module: Module

    # Modules with lists among their fields cannot be hashed, so the object itself is the key.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Custom) and self.module is other.module

    def __hash__(self) -> int:
        return id(self.module)

    def __repr__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return f"flax:{type(self.module).__name__}"

    def init(self, seed: Seed, inputs: int, outputs: int) -> Any:
        with devices.numerics():
            weights = self._drawn(seed.key(), inputs)
        return weights if isinstance(seed, TracedSeed) else jax.device_get(weights)

    def apply(
        self, weights: Any, features: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        return jax.vmap(self._call, (None, 1), 1)(weights, features)

    def fingerprint(self, source: Coordinates) -> str:
        """Of how the module starts, and of what it computes."""
        with devices.numerics():
            return fingerprint(self._traced(source.size))

    def misfit(self, source: Coordinates, target: Coordinates) -> str | None:
        """Why the module is no map between these sets, if it is not."""
        try:
            with devices.numerics():
                weights, result = self._traced(source.size).out_info
        except Exception as error:
            return f"module fails on a vector of {source.size} features ({summarise(error)})"
        if getattr(result, "shape", None) != (target.size,):
            return f"module must map a vector of {source.size} features to one of {target.size}"
        is_nnx = isinstance(self.module, nnx.Module)
        if nnx.split_state(weights, nnx.Param, ...)[1] if is_nnx else set(weights) - {"params"}:
            return "module keeps state besides its parameters; use one without"
        return None

    def _traced(self, inputs: int) -> Any:
        def start(key: jax.Array, features: jax.Array) -> tuple[Any, jax.Array]:
            weights = self._drawn(key, inputs)
            return weights, self._call(weights, features)

        features = jax.ShapeDtypeStruct((inputs,), jnp.float32)
        return jax.jit(start).trace(jax.eval_shape(Seed.of().key), features)

    def _drawn(self, key: jax.Array, inputs: int) -> Any:
        if isinstance(self.module, linen.Module):
            return self.module.init(key, jnp.zeros(inputs))
        # An nnx module keeps no initialisers, so each array is drawn with the spread that it has.
        leaves, structure = jax.tree.flatten(nnx.state(self.module))
        return jax.tree.unflatten(structure, map(_like, jax.random.split(key, len(leaves)), leaves))

    def _call(self, weights: Any, features: jax.Array) -> Any:
        if isinstance(self.module, linen.Module):
            return self.module.apply(weights, features)
        return nnx.merge(nnx.graphdef(self.module), weights, copy=True)(features)


def _like(key: jax.Array, array: jax.Array) -> jax.Array:
    if not jnp.issubdtype(array.dtype, jnp.floating):
        return array
    return array.mean() + array.std() * jax.random.normal(key, array.shape, array.dtype)
