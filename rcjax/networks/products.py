"""The product of a small matrix and a long batch, which is most of the work of every stage."""

import jax
import jax.numpy as jnp

# A matrix with at most this many rows and columns is written out, and so fuses with its neighbours.
FEW_TERMS = 4


def product(matrix: jax.Array, columns: jax.Array) -> jax.Array:
    """`matrix @ columns`."""
    if max(matrix.shape) > FEW_TERMS:
        return jnp.matmul(matrix, columns)
    first, *rest = (weights[:, None] * row for weights, row in zip(matrix.T, columns, strict=True))
    return sum(rest, first)
