"""A task's `params`, with values of the caller's in their place."""

import contextlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError


def _merged(own: Any, given: dict) -> Any:
    if type(own) is tuple and own:  # a variant keeps the task's own first
        return _merged(own[0], given), *own[1:]
    return own | given if isinstance(own, dict) else given


def replaced_params(own: Any, given: Any) -> Any:
    given = _merged(own, given) if isinstance(given, dict) else given
    with contextlib.suppress(TypeError, ValueError):
        found = jax.tree.map(_typed, own, given)
        if jax.tree.map(np.shape, found) == jax.tree.map(np.shape, own):
            return found
    shapes = f"{jax.tree.map(np.shape, own)}"
    raise InputError(f"params must be like the task's own, whose shapes are {shapes:.300}")


def _typed(own: Any, given: Any) -> Any:
    """The given value in the type of the task's own value, unless that might not hold it."""
    dtype = jnp.result_type(own)
    if any(isinstance(each, jax.core.Tracer) for each in jax.tree.leaves(given)):
        given = jnp.asarray(given)
        return given.astype(dtype) if jnp.issubdtype(dtype, jnp.floating) else given
    given = np.asarray(given)
    with np.errstate(all="ignore"):
        narrowed = given.astype(dtype)
    return narrowed if np.array_equal(narrowed, given) else given
