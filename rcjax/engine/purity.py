"""Functions that the caller may put under any of JAX's transformations."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from rcjax.engine import devices


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """In float32, and inside the caller's `shard_map` whether or not it has `check_vma`.

    That check wants a loop's first carry marked as varying among devices. Simulators' loops and
    users' own are not, so they run unchecked, and every result is then marked.
    """
    axes = frozenset().union(*map(_varying, jax.tree.leaves(arguments)))
    with devices.numerics():
        if not axes:
            return function(*arguments)

        def unchecked(*given: Any) -> Any:
            return function(*jax.tree.map(_unmarked, given))

        whole = PartitionSpec()
        results = jax.shard_map(
            unchecked, in_specs=whole, out_specs=whole, axis_names=frozenset(), check_vma=False
        )(*arguments)
    return jax.tree.map(lambda x: jax.lax.pcast(x, (*axes - _varying(x),), to="varying"), results)


def _unmarked(leaf: Any) -> jax.Array:
    """Unchecked, an operation's result has no mark. XLA drops these operations."""
    if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(_unmarked(jax.random.key_data(leaf)), dtype=leaf.dtype)
    return jax.lax.select(True, leaf, leaf)  # `jnp.where` hands an empty array back as it is


def _varying(leaf: Any) -> frozenset:
    return jax.typeof(leaf).manual_axis_type.varying
