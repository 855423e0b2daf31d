"""Finds out whether the user's policy keeps a state in Python, which tracing it would freeze."""

import dataclasses
import gc
import random
import re
import sys
import types
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen

from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.core.networks.recurrent import Recurrent

# The code of these keeps no state for a policy, only caches.
_LIBRARIES = {*sys.stdlib_module_names, "flax", "jax", "jaxlib", "numpy", "rcjax"}
_COMPILED = type(jax.jit(abs))
# Every tree's structure points to this, and it points to every class that was ever registered.
_REGISTRY = type(jax.tree_util.default_registry)
# These move on in C, where nothing shows it.
_OPAQUE = (Iterator, random.Random, np.random.Generator, np.random.RandomState)


def is_kept(policy: Callable, seen: Coordinates, horizon: int) -> bool:
    """Whether some call of an episode traces to another program than the first call.

    Two calls settle that if the second changes nothing that the policy can reach. Otherwise, as
    where it counts its calls, it is traced for each step of an episode.
    """
    try:
        first = _program(policy, seen)
    except Exception:  # the check of its shapes says what failed
        return False
    before = _reachable(policy)
    try:
        if not _are_same(first, _program(policy, seen)):
            return True
        if _are_same(before, _reachable(policy)):
            return False
        return not all(_are_same(first, _program(policy, seen)) for _ in range(horizon - 2))
    except Exception:  # it worked before, and may now have used a traced value that it kept
        return True


def _program(policy: Callable, seen: Coordinates) -> list[Any]:
    """The text of a call's program, and its constants. A new function is always traced anew."""
    state = [policy.initial_state] if isinstance(policy, Recurrent) else []
    element = jax.ShapeDtypeStruct(seen.shape, np.int32 if isinstance(seen, OneHot) else np.float32)
    traced = jax.make_jaxpr(lambda x: policy(*jax.tree.map(jnp.asarray, state), x))(element)
    literals = [x.val for each in traced.eqns for x in each.invars if hasattr(x, "val")]
    constants = [*traced.consts, *literals]
    text = re.sub(r" at 0x\w+", "", str(traced))  # the addresses of functions that it made
    return [text, *(x if isinstance(x, jax.core.Tracer) else _digest(x) for x in constants)]


def _reachable(policy: Callable) -> list[Any]:
    """The global generators, and each object that the policy holds or names."""
    generator: Any = np.random.get_state(legacy=False)  # noqa: NPY002
    found: list[Any] = [str(random.getstate()), str(generator)]
    visited, waiting = set(), [policy]
    while waiting:
        found.append(value := waiting.pop())
        if id(value) in visited:
            continue
        visited.add(id(value))
        if isinstance(value, _OPAQUE):
            found.append(object())
        elif isinstance(value, np.ndarray):
            found.append(_digest(value))
        else:
            waiting += _parts(value)
    return found


def _parts(value: object) -> list[Any]:
    # What the user has compiled is traced once in the user's own loop too.
    if isinstance(value, jax.Array | types.ModuleType | types.CodeType | _COMPILED | _REGISTRY):
        return []
    if isinstance(value, linen.Module):  # it is frozen, but renews its scope in each call
        fields = [field.name for field in dataclasses.fields(value) if field.name != "parent"]
        return [type(value), *(getattr(value, name, None) for name in fields)]
    if isinstance(value, type):
        return [] if _is_library(value.__module__) else [*vars(value).values(), *value.__bases__]
    if not isinstance(value, types.FunctionType):
        return gc.get_referents(value)
    held = [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
    if _is_library(value.__globals__.get("__name__")):
        return held
    names = _names(value.__code__)
    named = [value.__globals__.get(name) for name in names]
    modules = [x for x in named if isinstance(x, types.ModuleType) and not _is_library(x.__name__)]
    return [*held, *named, *(vars(each).get(name) for each in modules for name in names)]


def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _names(code: types.CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]


def _digest(array: Any) -> str:
    if isinstance(array, jax.Array) and jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
        with jax.core.eval_context():
            array = jax.random.key_data(array)
    return str(zlib.crc32(np.asarray(array).tobytes()))


def _are_same(these: list[Any], those: list[Any]) -> bool:
    """Texts are the same if they are equal, and anything else only if it is one object."""
    return len(these) == len(those) and all(
        a is b or (isinstance(a, str) and isinstance(b, str) and a == b)
        for a, b in zip(these, those, strict=True)
    )
