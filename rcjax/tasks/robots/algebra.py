"""Small matrices in plain arithmetic, which XLA fuses as it cannot fuse a call to a library."""

import jax
import jax.numpy as jnp
import numpy as np

# Each unknown adds a kernel to compile, so larger systems do go to a library.
MAX_ELIMINATED = 24
_SKEW = -np.cross(np.eye(3)[:, None], np.eye(3))


def matvec(matrices: jax.Array, vectors: jax.Array) -> jax.Array:
    return (matrices * vectors[..., None, :]).sum(-1)


def matmul(left: jax.Array, right: jax.Array) -> jax.Array:
    return (left[..., None] * right[..., None, :, :]).sum(-2)


def skew(vectors: jax.Array) -> jax.Array:
    """The matrices that take the cross product with `vectors`."""
    return (_SKEW * vectors[..., None, None, :]).sum(-1)


def cross(left: jax.Array, right: jax.Array) -> jax.Array:
    return matvec(skew(left), right)


def solve(matrix: jax.Array, vector: jax.Array) -> jax.Array:
    """The matrix must be positive definite, so that it needs no pivoting."""
    size = len(vector)
    if size > MAX_ELIMINATED:
        return jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(matrix), vector)
    rows = jnp.concatenate([matrix, vector[:, None]], 1)
    for index in range(size):
        pivot = rows[index, 1:] / rows[index, 0]
        rows = jnp.where(
            np.arange(size)[:, None] == index, pivot, rows[:, 1:] - rows[:, :1] * pivot
        )
    return rows[:, 0]
