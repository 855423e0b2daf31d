"""On a CPU, LAPACK gets one matrix at a time.

jaxlib hands the parts of a batch to XLA's threads, and blocks one of those threads until the parts
are done. Where each core is a device, every thread can come to wait so, and none is left to work.
A single matrix is worked on in place. Simulators and users' tasks call LAPACK too, so the finished
program is rewritten, and no caller has to take care.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core

from rcjax.core import backend

_PRIMITIVES = {
    *("cholesky", "lu", "qr", "householder_product", "triangular_solve", "tridiagonal_solve"),
    *("eig", "eigh", "hessenberg", "schur", "svd", "tridiagonal"),
}


def unbatched(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which is not to be vmapped any further, with a loop for each batched call."""
    if not backend.on_cpu():
        return function

    @functools.wraps(function)
    def rewritten(*arguments: Any) -> Any:
        traced, results = jax.make_jaxpr(function, return_shape=True)(*arguments)
        leaves = core.jaxpr_as_fun(_Rewriter().program(traced))(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(results), leaves)

    return rewritten


class _Rewriter:
    """What has no batched call stays the same object, so JAX's caches still know it."""

    def __init__(self) -> None:
        self._jaxpr = functools.cache(self._rewritten)

    def program(self, value: Any) -> Any:
        if isinstance(value, core.Jaxpr):
            return self._jaxpr(value)
        if isinstance(value, core.ClosedJaxpr) and self._jaxpr(value.jaxpr) is not value.jaxpr:
            return value.replace(jaxpr=self._jaxpr(value.jaxpr))
        return value

    def _rewritten(self, jaxpr: core.Jaxpr) -> core.Jaxpr:
        equations = [*map(self._equation, jaxpr.eqns)]
        if all(new is old for new, old in zip(equations, jaxpr.eqns, strict=True)):
            return jaxpr
        return jaxpr.replace(eqns=equations)

    def _equation(self, equation: core.JaxprEqn) -> core.JaxprEqn:
        if equation.primitive.name in _PRIMITIVES:
            return _looped(equation)
        inner = core.jaxprs_in_params(equation.params)
        if all(self._jaxpr(each) is each for each in inner):
            return equation
        return equation.replace(params=jax.tree.map(self.program, equation.params))


def _looped(equation: core.JaxprEqn) -> core.JaxprEqn:
    operands: list[Any] = [each.aval for each in equation.invars]
    batch_axes = max(each.ndim for each in operands) - 2
    if not batch_axes:
        return equation

    def call(axes: int, arrays: list[jax.Array]) -> Any:
        if axes:
            return jax.lax.map(functools.partial(call, axes - 1), arrays)
        return equation.primitive.bind(*arrays, **equation.params)

    [loop] = jax.make_jaxpr(jax.jit(functools.partial(call, batch_axes)))(operands).eqns
    return equation.replace(primitive=loop.primitive, params=loop.params)
