"""Calls from a compiled program to a simulator on the host."""

from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from rcjax._errors import InputError
from rcjax.core import backend


class HostFunction:
    """A callback whose description settles what it computes, and so can enter a fingerprint."""

    def __init__(self, description: str) -> None:
        self._description = description

    def __repr__(self) -> str:
        return f"<{self._description}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HostFunction) and self._description == other._description

    def __hash__(self) -> int:
        return hash(self._description)


def call(function: Any, result: jax.ShapeDtypeStruct, *arguments: Any, vmap_method: str) -> Any:
    if backend.on_cpu():  # the buffers are the host's own, which halves the cost of a call
        return buffer_callback(_InPlace(function), result, vmap_method=vmap_method)(*arguments)
    if "cpu" not in (platforms := jax.config.jax_platforms or "cpu"):  # type: ignore[attr-defined]
        raise InputError(
            f"a simulator on the host needs JAX's CPU; set JAX_PLATFORMS={platforms},cpu"
        )
    return jax.pure_callback(function, result, *arguments, vmap_method=vmap_method)


class _InPlace(HostFunction):
    def __init__(self, function: Any) -> None:
        super().__init__(f"{function} in place")
        self._function = function

    def __call__(self, context: Any, output: Any, *arguments: Any) -> None:
        np.asarray(output)[...] = self._function(*arguments)
