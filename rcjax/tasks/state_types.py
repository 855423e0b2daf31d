"""One type for each number in another library's state, whose steps may change them."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

Reset = Callable[[jax.Array, Any], tuple[Any, jax.Array]]
Advance = Callable[[Any, Any], Any]


def widened(start: Reset, advance: Advance) -> Reset:
    """Gives a first state the types that steps will need: a 0 that grows by 0.3 becomes a float."""
    known: dict[tuple[Any, ...], list[Any]] = {}  # a robot's step takes seconds to trace

    def reset(key: jax.Array, params: Any) -> tuple[Any, jax.Array]:
        state, seen = start(key, params)
        given = tuple(_types(state))
        if given not in known:
            known[given] = _settled(advance, state, params)
        return _cast(state, known[given]), seen

    return reset


def _settled(advance: Advance, state: Any, params: Any) -> list[Any]:
    types, before = _types(state), None
    # A step that fails does so again when it is traced itself, and is reported then.
    with contextlib.suppress(Exception):
        while types != before:  # a number that was widened may widen another in the next step
            after = jax.eval_shape(advance, _cast(state, types), params)
            pairs = zip(types, jax.tree.leaves(after), strict=True)
            before, types = types, [_wider(old, new.dtype) for old, new in pairs]
    return types


def typed_as(before: Any, after: Any) -> Any:
    """Loses nothing, if `before` comes from a widened state."""
    return jax.tree.map(lambda old, new: jnp.asarray(new, jnp.asarray(old).dtype), before, after)


def _wider(old: Any, new: Any) -> Any:
    return old if old == new else jax.dtypes.canonicalize_dtype(jnp.promote_types(old, new))


def _types(state: Any) -> list[Any]:
    return [jnp.asarray(leaf).dtype for leaf in jax.tree.leaves(state)]


def _cast(state: Any, types: list[Any]) -> Any:
    leaves, structure = jax.tree.flatten(state)
    return jax.tree.unflatten(structure, map(jnp.asarray, leaves, types))
