"""The RAM that a function needs, from its trace alone."""

import collections
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from jax.extend import core
from jax.interpreters import partial_eval

# These write into, or look at, their operand. A replay buffer passes through them uncopied.
_IN_PLACE = ("scatter", "dynamic_update_slice", "reshape")
# XLA computes one of these inside the others, or inside a reduction, and stores nothing of it.
_FUSED = frozenset(
    "abs add add_any and broadcast_in_dim concatenate convert_element_type div eq ge gt iota "  # noqa: SIM905
    "integer_pow le lt max min mul ne neg not or pad reshape select_n slice split squeeze sub "
    "transpose".split()
)


class Footprint(NamedTuple):
    """The bytes of its arrays, inputs included, and whether a GPU would call cuBLAS for it."""

    arrays: int
    multiplies: bool


def of(jaxpr: core.Jaxpr) -> Footprint:
    used = partial_eval.dce_jaxpr_consts(jaxpr, [True] * len(jaxpr.outvars), instantiate=True)[0]
    return Footprint(sum(map(_size, used.invars)) + _peak(used, {*used.invars}), _multiplies(used))


def _peak(jaxpr: core.Jaxpr, held: set[core.Var]) -> int:
    """The most bytes that are alive at once, besides those that are `held` already."""
    stored, last_use = _lives(jaxpr)
    freed, alive, peak = collections.Counter[int](), 0, 0
    for index, equation in enumerate(jaxpr.eqns):
        parts = () if _fuses(equation) else core.jaxprs_in_params(equation.params)
        inner = max((_peak(each, {*each.invars}) for each in parts), default=0)
        made = 0
        for place, variable in enumerate(equation.outvars):
            if (source := _source(equation, place)) is not None and source in held:
                held.add(variable)
            elif variable in stored:
                made += _size(variable)
                freed[last_use.get(variable, index)] += _size(variable)
        peak = max(peak, alive + max(inner, made))
        alive += made - freed[index]
    return peak


def _source(equation: Any, place: int) -> core.Var | None:
    """The operand whose buffer that result takes over."""
    name = equation.primitive.name
    found = equation.invars[0] if name in _IN_PLACE else None
    if name == "jit":
        inner = equation.params["jaxpr"].jaxpr
        makers = {x: (each, n) for each in inner.eqns for n, x in enumerate(each.outvars)}
        found = inner.outvars[place]
        while isinstance(found, core.Var) and found in makers:
            found = _source(*makers[found])
        found = next(
            (a for a, b in zip(equation.invars, inner.invars, strict=True) if b is found), None
        )
    return found if isinstance(found, core.Var) else None


def _lives(jaxpr: core.Jaxpr) -> tuple[set[core.Var], dict[core.Var, int]]:
    """The variables that are stored, and the last equation that needs each."""
    stored = {each for each in jaxpr.outvars if isinstance(each, core.Var)}
    last_use = dict.fromkeys(stored, len(jaxpr.eqns))
    for index, equation in reversed([*enumerate(jaxpr.eqns)]):
        fuses, until = _fuses(equation), index
        if not fuses:
            stored.update(equation.outvars)
        elif not stored.issuperset(equation.outvars):
            until = max(last_use.get(each, index) for each in equation.outvars)
        for variable in (each for each in equation.invars if isinstance(each, core.Var)):
            last_use[variable] = max(until, last_use.get(variable, 0))
            if not fuses and not equation.primitive.name.startswith("reduce_"):
                stored.add(variable)
    return stored, last_use


def _fuses(equation: Any) -> bool:
    if equation.primitive.name == "jit":
        return all(map(_fuses, equation.params["jaxpr"].eqns))
    return equation.primitive.name in _FUSED


def _size(variable: Any) -> int:
    value = variable.aval
    return math.prod(value.shape) * value.dtype.itemsize if hasattr(value, "dtype") else 0


def _multiplies(jaxpr: core.Jaxpr) -> bool:
    return any(
        _has_two_matrices(each)
        if each.primitive.name == "dot_general"
        else any(map(_multiplies, _on_gpu(each)))
        for each in jaxpr.eqns
    )


def _has_two_matrices(product: Any) -> bool:
    """XLA writes out the product of a matrix and a vector."""
    sides = zip(product.invars, *product.params["dimension_numbers"], strict=True)
    outer = [[n for i, n in enumerate(x.aval.shape) if i not in (*a, *b)] for x, a, b in sides]
    return min(map(math.prod, outer)) > 1


def _on_gpu(equation: Any) -> Iterable[core.Jaxpr]:
    inner = [*core.jaxprs_in_params(equation.params)]
    choices = zip(equation.params.get("branches_platforms") or (), inner, strict=False)
    return [branch for names, branch in choices if "cuda" in (names or ())] or inner
