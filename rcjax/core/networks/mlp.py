"""The multilayer perceptron of every policy, adapter, critic and fit."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from rcjax.core.networks.products import few_launches, joined, product, summed

# A rollout's batch is at most so wide. On a GPU its products cost less than launching them.
NARROW = 64
# With few cells, so do those of a batch up to this wide.
MINIBATCH = 256


def shapes(inputs: int, hidden: tuple[int, ...], outputs: int, skip: bool) -> dict[str, dict]:
    """Of the weights. `skip` is an affine map beside the hidden layers."""
    names = [*(f"hidden{depth}" for depth in range(len(hidden))), "output"]
    sizes = zip(names, itertools.pairwise([inputs, *hidden, outputs]), strict=True)
    layers = {
        name: {"bias": (rows, 1), "kernel": (rows, columns)} for name, (columns, rows) in sizes
    }
    return layers | ({"skip": {"kernel": (outputs, inputs)}} if skip and hidden else {})


# Jitted, so that a network is traced once for all the places in which a program uses it.
@functools.partial(jax.jit, static_argnums=(2, 3))
def forward(
    weights: Any, features: jax.Array, activation: Callable = jnp.tanh, periodic: bool = False
) -> jax.Array:
    """A `periodic` first layer gives learned Fourier features, which fit fine detail sooner."""

    def through(layer: Callable[..., jax.Array]) -> jax.Array:
        units = features
        for name in (f"hidden{depth}" for depth in range(len(weights))):
            if name in weights:
                bend = _wave if periodic and name == "hidden0" else activation
                units = bend(layer([weights[name]["kernel"]], [units], weights[name]["bias"]))
        kernels = [weights[name]["kernel"] for name in ("output", "skip") if name in weights]
        return layer(kernels, [units, features][: len(kernels)], weights["output"]["bias"])

    batch, leaves = features.shape[1], jax.tree.leaves(weights)
    is_small = max(map(len, leaves)) <= NARROW
    if few_launches.value and is_small and batch <= MINIBATCH and all(x.ndim == 2 for x in leaves):
        return through(joined)
    if is_small and 1 < batch <= NARROW:
        return jax.lax.platform_dependent(
            cuda=lambda: through(_layer_of(summed)), default=lambda: through(_layer_of(product))
        )
    return through(_layer_of(product))


def _layer_of(times: Callable[[jax.Array, jax.Array], jax.Array]) -> Callable[..., jax.Array]:
    return lambda kernels, parts, bias: sum(map(times, kernels, parts), bias)


def _wave(phase: jax.Array) -> jax.Array:
    """Within 0.06 of the sine, from parabolas. On a CPU the sine costs more than the layers."""
    turns = phase / (2 * jnp.pi)
    turns -= jnp.round(turns)
    return 8 * turns * (1 - 2 * jnp.abs(turns))
