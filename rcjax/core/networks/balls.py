"""Weights that are held within a ball about 0."""

from typing import Any

import jax
import jax.numpy as jnp


def nearest(weights: Any) -> Any:
    """The nearest point of the unit ball, with all the leaves taken as one vector."""
    factor = jax.lax.rsqrt(jnp.maximum(_dot(weights, weights), 1.0))
    return jax.tree.map(lambda leaf: factor * leaf, weights)


@jax.custom_vjp
def confine(weights: Any) -> Any:
    """`nearest`, but a gradient that leads back in is kept whole, so training can follow it."""
    return nearest(weights)


def _forward(weights: Any) -> tuple[Any, Any]:
    return confine(weights), weights


def _backward(weights: Any, gradient: Any) -> tuple[Any]:
    square = _dot(weights, weights)
    outward = jnp.where(square > 1, jnp.minimum(_dot(gradient, weights), 0) / square, 0)
    return (jax.tree.map(lambda each, weight: each - outward * weight, gradient, weights),)


def _dot(one: Any, other: Any) -> jax.Array:
    return sum(map(jnp.vdot, jax.tree.leaves(one), jax.tree.leaves(other)), jnp.float32(0))


confine.defvjp(_forward, _backward)
