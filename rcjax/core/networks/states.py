"""The state of a user's recurrent policy as the flat memory that the episode loop carries."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# Memory is float32, which holds whole numbers only up to 2²⁴. An int32 is kept as two digits.
_BASE = 2**16


def size(initial: Any) -> int:
    """Zeros start an episode. If the state starts otherwise, one more entry says that it has."""
    return sum(map(_width, jax.tree.leaves(initial))) + (not _is_zero(initial))


def flat(initial: Any, state: Any) -> jax.Array:
    parts = [jnp.zeros(0)]
    for leaf in map(jnp.ravel, jax.tree.leaves(state)):
        parts += jnp.divmod(leaf, _BASE) if _dtype(leaf) == np.int32 else [leaf]
    if not _is_zero(initial):
        parts.append(jnp.ones(1))
    return jnp.concatenate([part.astype(jnp.float32) for part in parts])


def restored(initial: Any, memory: jax.Array) -> Any:
    found, at = [], 0
    for leaf in map(jnp.asarray, jax.tree.leaves(initial)):
        kept = memory[at : at + _width(leaf)].astype(leaf.dtype)
        at += len(kept)
        if _dtype(leaf) == np.int32:
            kept = kept[: leaf.size] * _BASE + kept[leaf.size :]
        kept = kept.reshape(leaf.shape)
        found.append(kept if _is_zero(initial) else jnp.where(memory[-1] > 0, kept, leaf))
    return jax.tree.unflatten(jax.tree.structure(initial), found)


def narrowed(state: Any) -> Any:
    """In the 32 bits in which policies compute, whatever the caller has set."""
    return jax.tree.map(_narrowed, state)


def misfit(initial: Any, state: Any) -> str | None:
    """Why `state`, as a step gives it, cannot be carried, if it cannot."""
    before, after = outline(initial), outline(state)
    if jax.tree.flatten(before) != jax.tree.flatten(after):
        return (
            f"returns a state like {after}, but starts from one like {before}; keep its "
            "structure, shapes and types"
        )
    if any(name.startswith(("key", "uint32")) for name in jax.tree.leaves(before)):
        return "keeps a random key in its state; policies are deterministic, so leave it out"
    return None


def outline(state: Any) -> Any:
    return jax.tree.map(lambda leaf: f"{_dtype(leaf)}{list(np.shape(leaf))}", state)


def _dtype(leaf: Any) -> Any:
    with jax.enable_x64(False):
        return jax.dtypes.canonicalize_dtype(jax.typeof(leaf).dtype, allow_extended_dtype=True)


def _narrowed(leaf: Any) -> Any:
    if jax.typeof(leaf).dtype == _dtype(leaf):
        return leaf
    return (leaf if isinstance(leaf, jax.core.Tracer) else np.asarray(leaf)).astype(_dtype(leaf))


def _width(leaf: Any) -> int:
    return np.size(leaf) * (2 if _dtype(leaf) == np.int32 else 1)


def _is_zero(initial: Any) -> bool:
    leaves = jax.tree.leaves(initial)
    return not any(isinstance(x, jax.core.Tracer) or np.any(np.asarray(x)) for x in leaves)
