"""The state of a user's recurrent policy as the flat memory that the episode loop carries."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def size(initial: Any) -> int:
    """Zeros start an episode. If the state starts otherwise, one more entry says that it has."""
    return sum(map(np.size, jax.tree.leaves(initial))) + (not _is_zero(initial))


def flat(initial: Any, state: Any) -> jax.Array:
    started = [jnp.ones(1)] * (not _is_zero(initial))
    leaves = [jnp.ravel(leaf).astype(jnp.float32) for leaf in jax.tree.leaves(state)]
    return jnp.concatenate([jnp.zeros(0), *leaves, *started])


def restored(initial: Any, memory: jax.Array) -> Any:
    leaves, found, at = jax.tree.leaves(initial), [], 0
    for leaf in map(jnp.asarray, leaves):
        kept, at = (
            memory[at : at + leaf.size].reshape(leaf.shape).astype(leaf.dtype),
            at + leaf.size,
        )
        found.append(kept if _is_zero(initial) else jnp.where(memory[-1] > 0, kept, leaf))
    return jax.tree.unflatten(jax.tree.structure(initial), found)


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
    return jax.tree.map(lambda x: f"{jax.typeof(x).dtype}{list(np.shape(x))}", state)


def _is_zero(initial: Any) -> bool:
    leaves = jax.tree.leaves(initial)
    return not any(isinstance(x, jax.core.Tracer) or np.any(np.asarray(x)) for x in leaves)
