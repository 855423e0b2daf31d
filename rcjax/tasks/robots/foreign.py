"""The environments of brax and Playground, whose own code calls MJX."""

import functools
import types
from typing import Any

import jax
import jax.numpy as jnp

from rcjax.interop.mjx import mjx, portable
from rcjax.tasks.robots import warp_engine

_REMEDY = "raise the environment's naconmax, naccdmax or njmax"
_ROOM = "naconmax", "naccdmax", "njmax"


def adapted(environment: Any, owner: Any) -> Any:
    """Its `reset` and `step`, for any process and any vmaps. `owner` has its models."""
    reset, step = portable()(environment.reset), portable()(environment.step)
    model = getattr(owner, "mjx_model", None)
    if getattr(model, "impl", None) != mjx.Impl.WARP:
        return types.SimpleNamespace(reset=reset, step=step)

    warp_engine.library()
    with warp_engine.wide_integers():
        first = jax.eval_shape(reset, jax.ShapeDtypeStruct((2,), jnp.uint32)).data
    room = {name: getattr(first._impl, name) for name in _ROOM}

    # Warp's own part of the data is shared among the worlds, and is worked out again in each step.
    def kept(state: Any) -> tuple[Any, jax.Array]:
        return state.replace(data=state.data.replace(_impl=None)), state.data._impl.overflow

    def stepped(worlds: int, state: Any, action: jax.Array) -> tuple[Any, jax.Array]:
        data = state.data.replace(_impl=warp_engine.blank(owner.mj_model, **room)._impl)
        return kept(step(state.replace(data=data), action))

    flat = functools.partial(
        warp_engine.flattened, model=(model, first), remedy=_REMEDY, otherwise="impl=jax"
    )
    return types.SimpleNamespace(reset=flat(lambda _, key: kept(reset(key))), step=flat(stepped))
