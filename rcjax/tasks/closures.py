"""Tells that two functions compute alike without tracing them: by their code and their values."""

import contextlib
import functools
import types
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np

from rcjax.tasks import ranges, variants
from rcjax.tasks.spaces import Space
from rcjax.tasks.task import Task

_PLAIN = int | float | str | bytes | Space | jax.tree_util.PyTreeDef | None
# Their functions hold a task, and never read its `params`.
_WRAPPERS = (ranges.__name__, variants.__name__)


def identity(function: Any, *, by_type: bool) -> Hashable:
    """An object that cannot be looked into is known by its address, or else `by_type` alone."""
    met: dict[int, int] = {}

    def of(value: Any, in_wrapper: bool = False) -> Any:
        if isinstance(value, _PLAIN):
            return type(value), value
        if isinstance(value, np.ndarray | np.generic):
            return value.dtype, value.shape, value.tobytes()
        if isinstance(value, jax.Array) and jax.numpy.issubdtype(value.dtype, np.generic):
            return of(np.asarray(value))
        if isinstance(value, tuple | list):
            return tuple(of(each, in_wrapper) for each in value)
        if isinstance(value, dict):
            return of([*value.items()])
        if isinstance(value, functools.partial):
            return of((value.func, value.args, value.keywords))
        if isinstance(value, types.MethodType):
            return of((value.__func__, value.__self__))
        if isinstance(value, Task) and in_wrapper:
            return of((value.reset, value.step))
        if not isinstance(value, types.FunctionType):
            is_jitted = isinstance(value, jax.stages.Wrapped)
            return type(value) if by_type and not is_jitted else id(value)
        if id(value) in met:  # a function may hold itself
            return met[id(value)]
        met[id(value)], held = len(met), [value.__defaults__, value.__kwdefaults__]
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # it was never assigned
                held.append(cell.cell_contents)
        return value.__code__, id(value.__globals__), of(held, value.__module__ in _WRAPPERS)

    return of(function)
