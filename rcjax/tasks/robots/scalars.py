"""A function of small arrays, written out number by number, less all that is known beforehand.

MJX is written for any model, so most of its step works out indices, or multiplies by 0 and 1.
Written out, that folds away, and XLA fuses what is left into one kernel. This suits only a tiny
model: for Walker2d, thousands of operations remain, and compile slower than its arrays do.
"""

import contextlib
import dataclasses
import functools
import json
import math
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from rcjax.results import files
from rcjax.tasks.robots import moves

# The primitives that act on each number alone, and what they give for known ones.
_EACH: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{name: getattr(np, name) for name in ("sign", "square", "sin", "cos")},
    "div": np.divide,
    "rem": np.fmod,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "select_n": lambda which, *cases: cases[which],
    "convert_element_type": lambda x: x,
}
_NEUTRAL = {"add": 0, "mul": 1}


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class _Unknown:
    """A number that the arguments decide. A known one is a Python number."""

    dtype: np.dtype
    name: str = ""
    operands: tuple[Any, ...] = ()


def written_out(
    function: Callable[..., Any], *examples: Any, kept: Path | None = None
) -> Callable[..., Any]:
    """`function` for arguments like `examples`, equal but for rounding. It gives some scalars.

    A product with a known 0 is 0, so a NaN may not reach all that it did. A function that needs a
    rule which is not here stays as it is, so that another version of JAX can only slow it.
    If it was `kept` in that file before, it is not traced again.
    """
    if kept:
        with contextlib.suppress(OSError, ValueError):
            return functools.partial(_run, json.loads(kept.read_bytes()))
    try:
        listing = _listing(jax.make_jaxpr(function)(*examples))
    except NotImplementedError:
        return jax.jit(function)
    if kept:
        with contextlib.suppress(OSError):
            files.write(kept, json.dumps(listing))
    return functools.partial(_run, listing)


def _listing(traced: core.ClosedJaxpr) -> dict[str, list]:
    """The numbers that the outputs need. An operand is a known one, or an earlier one's place."""
    writer = _Writer()
    inputs = [
        _objects([_Unknown(each.dtype) for _ in range(each.size)]).reshape(each.shape)
        for each in traced.in_avals
    ]
    outputs = [each[()] for each in writer.run(traced, inputs)]
    needed = {*outputs}
    for number in reversed(writer.made):
        if number in needed:
            needed.update(number.operands)
    given = {
        number: (argument, index, number.dtype.name)
        for argument, numbers in enumerate(inputs)
        for index, number in np.ndenumerate(numbers)
        if number in needed
    }
    made = [*filter(needed.__contains__, writer.made)]
    places = {number: [place] for place, number in enumerate([*given, *made])}
    return {
        "given": [*given.values()],
        "made": [(x.name, x.dtype.name, [places.get(y, y) for y in x.operands]) for x in made],
        "outputs": [places.get(each, each) for each in outputs],
    }


def _run(listing: dict[str, list], *arguments: Any) -> tuple[Any, ...]:
    leaves = jax.tree.leaves(arguments)
    values = [jnp.asarray(leaves[at], dtype)[*index] for at, index, dtype in listing["given"]]

    def read(operands: list) -> list:
        return [values[each[0]] if isinstance(each, list) else each for each in operands]

    for name, dtype, operands in listing["made"]:
        values.append(_applied(name, np.dtype(dtype), read(operands)))
    return tuple(read(listing["outputs"]))


def _applied(name: str, dtype: np.dtype, operands: list) -> jax.Array:
    if name == "convert_element_type":
        return operands[0].astype(dtype)
    if name != "select_n":  # the result of a comparison has another type than its operands
        dtype = next(each.dtype for each in operands if isinstance(each, jax.Array))
    typed = [each if isinstance(each, jax.Array) else dtype.type(each) for each in operands]
    return getattr(lax, name.replace("and", "bitwise_and"))(*typed)


def _objects(array: Any) -> np.ndarray:
    return np.asarray(array).astype(object, copy=False)


class _Writer:
    """Runs a jaxpr on arrays of objects. `made` has each unknown after those that it needs."""

    def __init__(self) -> None:
        self.made: list[_Unknown] = []
        self._number = functools.lru_cache(None, typed=True)(self._simplest)

    def run(self, traced: core.ClosedJaxpr, inputs: list[np.ndarray]) -> list[np.ndarray]:
        jaxpr = traced.jaxpr
        arrays = dict(zip(jaxpr.constvars, map(_objects, traced.consts), strict=True))
        arrays.update(zip(jaxpr.invars, inputs, strict=True))

        def read(atoms: Any) -> list[np.ndarray]:
            return [_objects(x.val) if isinstance(x, core.Literal) else arrays[x] for x in atoms]

        for equation in jaxpr.eqns:
            avals: list[Any] = [each.aval for each in equation.outvars]
            results = [np.empty(each.shape, object) for each in avals]
            if any(each.size for each in avals):
                results = self._results(equation, avals[0], read(equation.invars))
                results = results if equation.primitive.multiple_results else [results]
            arrays.update(zip(equation.outvars, map(_objects, results), strict=True))
        return read(jaxpr.outvars)

    def _results(self, equation: core.JaxprEqn, result: Any, operands: list[np.ndarray]) -> Any:
        name, params, dtype = equation.primitive.name, equation.params, result.dtype
        if name in moves.MOVES:
            return moves.MOVES[name](*operands, **params)
        if name == "jit":
            return self.run(params["jaxpr"], operands)
        if name in _EACH:
            return self._each(name, dtype, len(operands))(*operands)
        if name == "integer_pow" and params["y"] > 0:
            return functools.reduce(self._each("mul", dtype), operands * params["y"])
        if name == "reduce_sum":
            return self._sum(dtype, operands[0], params["axes"])
        if name == "dot_general":
            left, right = map(_as_rows, operands, *params["dimension_numbers"])
            terms = self._each("mul", dtype)(left[:, :, None], right[:, None])
            return self._sum(dtype, terms, [3]).reshape(result.shape)
        if name in ("scatter", "scatter-add"):
            flat, adds = operands[0].flatten(), name == "scatter-add"
            array, indices, updates = operands
            for place, update in moves.scattered(array, indices, updates, **params):
                flat[place] = self._number("add", dtype, flat[place], update) if adds else update
            return flat.reshape(result.shape)
        # JAX works out the rest, if it is known. That compiles, so it would not do for all.
        types: list[Any] = [each.aval for each in equation.invars]
        arrays = [
            moves.known(x).astype(aval.dtype) for x, aval in zip(operands, types, strict=True)
        ]
        with jax.core.eval_context():
            return equation.primitive.bind(*arrays, **params)

    def _each(self, name: str, dtype: np.dtype, count: int = 2) -> Any:
        return np.frompyfunc(functools.partial(self._number, name, dtype), count, 1)

    def _sum(self, dtype: np.dtype, array: np.ndarray, axes: Any) -> np.ndarray:
        for axis in sorted(axes, reverse=True):
            array = _objects(self._each("add", dtype).reduce(array, axis, initial=0))
        return array

    def _simplest(self, name: str, dtype: np.dtype, *operands: Any) -> Any:
        first, last = operands[0], operands[-1]
        if not any(isinstance(each, _Unknown) for each in operands):
            return dtype.type(_EACH[name](*operands)).item()
        if name == "select_n" and not isinstance(first, _Unknown):
            return operands[1 + first]
        if (name == "mul" and 0 in operands) or (name, first) in (("div", 0), ("sub", last)):
            return dtype.type(0).item()
        if name in _NEUTRAL and _NEUTRAL[name] in operands:
            return last if first == _NEUTRAL[name] else first
        if (name, last) in (("sub", 0), ("div", 1)):
            return first
        self.made.append(_Unknown(dtype, name, operands))
        return self.made[-1]


def _as_rows(array: np.ndarray, summed: Any, batched: Any) -> np.ndarray:
    """A factor of a product, with three axes: the batch, its own, and those that are summed."""
    free = [axis for axis in range(array.ndim) if axis not in (*summed, *batched)]
    sizes = [math.prod(array.shape[axis] for axis in each) for each in (batched, free, summed)]
    return array.transpose(*batched, *free, *summed).reshape(sizes)
