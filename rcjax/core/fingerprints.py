"""Names for numbers and for traced programs. Programs with one fingerprint compute the same."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

HOST_CALLS = ("pure_callback", "io_callback", "buffer_callback", "ffi_call")
# Warp numbers its calls as they are traced, and a rule for vmap prints its address.
_PASSING = re.compile(r"(?<=func_wrapper_)\d+|call_id\W+\d+|rule=<.*? at 0x\w+>")


def fingerprint(*traces: Any) -> str:
    """Of what `jax.jit(function).trace` gives. It is the same in another process."""
    hashed = hashlib.sha256()
    for traced in traces:
        # The jaxpr tells host callbacks apart; only the lowered text spells out every constant.
        # It is lowered for a CPU, so that a run can resume on another kind of device. JAX lowers
        # a call out of the program only for the device at hand.
        names = {each.primitive.name for each in operations(traced.jaxpr.jaxpr)}
        calls_out = names & {*HOST_CALLS, "debug_callback", "debug_print"}
        lowered = traced.lower(lowering_platforms=None if calls_out else ("cpu",))
        hashed.update(_PASSING.sub("", f"{traced.jaxpr}{lowered.as_text()}").encode())
    return hashed.hexdigest()


def remembered(traces: Sequence[Any]) -> str:
    """Their `fingerprint`. Lowering is slow, so it is spared if equal programs were met before."""
    return _remembered(_Programs(tuple(_contents(each.jaxpr) for each in traces), traces))


def digest(tree: Any) -> str:
    """Names a pytree by the numbers in it."""
    hashed = hashlib.sha256()
    for leaf in map(np.asarray, jax.tree.leaves(tree)):
        hashed.update(f"{leaf.dtype}{leaf.shape}".encode() + leaf.tobytes())
    return hashed.hexdigest()


def is_key(dtype: Any) -> bool:
    return jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def as_bits(leaf: Any) -> Any:
    return jax.random.key_data(leaf) if is_key(leaf.dtype) else leaf


def operations(jaxpr: core.Jaxpr) -> Iterator[core.JaxprEqn]:
    yield from jaxpr.eqns
    for inner in core.subjaxprs(jaxpr):
        yield from operations(inner)


@dataclasses.dataclass(frozen=True)
class _Programs:
    contents: Hashable
    traces: Sequence[Any] = dataclasses.field(compare=False)


@functools.lru_cache(32)
def _remembered(programs: _Programs) -> str:
    return fingerprint(*programs.traces)


def _contents(value: Any) -> Hashable:
    """All that a program, or a setting of one of its operations, consists of.

    Other objects stand for themselves, so programs that are alike may still differ here.
    """
    if isinstance(value, core.ClosedJaxpr):
        constants = [as_bits(each) if hasattr(each, "dtype") else each for each in value.consts]
        return _equations(value.jaxpr), digest(constants)
    if isinstance(value, core.Jaxpr):
        return _equations(value)
    if isinstance(value, tuple | list):
        return tuple(map(_contents, value))
    return (type(value), value) if isinstance(value, Hashable) else object()


def _equations(jaxpr: core.Jaxpr) -> Hashable:
    numbers: dict[core.Var, int] = {}

    def atom(each: Any) -> Hashable:
        if isinstance(each, core.Literal):
            return each.aval, np.asarray(each.val).tobytes()
        return each.aval, numbers.setdefault(each, len(numbers))

    inputs = tuple(map(atom, [*jaxpr.constvars, *jaxpr.invars]))
    equations = tuple(
        (
            each.primitive,
            _contents([*each.params.items()]),
            tuple(map(atom, [*each.invars, *each.outvars])),
        )
        for each in jaxpr.eqns
    )
    return inputs, equations, tuple(map(atom, jaxpr.outvars))
