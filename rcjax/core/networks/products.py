"""The product of a small matrix and a long batch, which is most of the work of every stage."""

import jax
import jax.numpy as jnp

# A matrix with at most this many rows and columns is written out, and so fuses with its neighbours.
FEW_TERMS = 4
# So are matrices that differ from column to column, with at most this many entries.
FEW_ENTRIES = 128
# Training's own derivative is a tenth faster on a CPU, and is for reverse mode alone.
forward_mode = jax.make_user_context(False)
# On where a GPU has so few cells that a kernel takes longer to launch than to run.
few_launches = jax.make_user_context(False)


def product(matrix: jax.Array, columns: jax.Array) -> jax.Array:
    """`matrix @ columns`. A matrix with a third axis has a layer of its own for each column."""
    if matrix.ndim == 3:
        return _each(matrix, columns)
    return (_product if forward_mode.value or few_launches.value else _reversed)(matrix, columns)


def summed(matrix: jax.Array, columns: jax.Array) -> jax.Array:
    """Unlike a call of cuBLAS, this fuses with its neighbours."""
    return (jnp.atleast_3d(matrix) * columns).sum(1)


def joined(matrices: list[jax.Array], parts: list[jax.Array], bias: jax.Array) -> jax.Array:
    """The sum of these products and the bias. On a GPU it is one kernel, as is its gradient."""
    if sum(map(len, parts)) <= FEW_TERMS:
        return sum(map(_written_out, matrices, parts), bias)
    return summed(jnp.hstack([*matrices, bias]), jnp.vstack([*parts, jnp.ones_like(parts[0][:1])]))


def _each(matrices: jax.Array, columns: jax.Array) -> jax.Array:
    """Written out, a policy's step is four times as fast on a CPU, but takes longer to compile."""
    if len(matrices) * len(columns) > FEW_ENTRIES:
        return summed(matrices, columns)
    return jnp.stack([sum(map(jnp.multiply, row, columns)) for row in matrices])


def _product(matrix: jax.Array, columns: jax.Array) -> jax.Array:
    if max(matrix.shape) > FEW_TERMS:
        return jnp.matmul(matrix, columns)
    return _written_out(matrix, columns)


def _written_out(matrix: jax.Array, columns: jax.Array) -> jax.Array:
    first, *rest = (weights[:, None] * row for weights, row in zip(matrix.T, columns, strict=True))
    return sum(rest, first)


def _backward(inputs: tuple[jax.Array, jax.Array], gradient: jax.Array) -> tuple[jax.Array, ...]:
    matrix, columns = inputs
    # Transposes are made where they are cheapest. Without the barriers, XLA would undo that.
    passed_back = _product(jax.lax.optimization_barrier(matrix.T), gradient)
    if len(gradient) >= len(columns):
        return gradient @ columns.T, passed_back
    return jax.lax.optimization_barrier(columns @ gradient.T).T, passed_back


_reversed = jax.custom_vjp(_product)
_reversed.defvjp(lambda *inputs: (_product(*inputs), inputs), _backward)
