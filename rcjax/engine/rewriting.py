"""Operations that a CPU runs badly, replaced in a finished program by others with the same result.

Simulators and users' tasks have them too, so no caller has to take care.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from rcjax.core import backend

_LAPACK = {
    *("cholesky", "lu", "qr", "householder_product", "triangular_solve", "tridiagonal_solve"),
    *("eig", "eigh", "hessenberg", "schur", "svd", "tridiagonal"),
}
_WAVES = {jax.lax.sin_p: jax.lax.sin, jax.lax.cos_p: jax.lax.cos}
_PARITY, _ROTATIONS = np.uint32(0x1BD11BDA), ((17, 29, 16, 24), (13, 15, 26, 6))


def for_a_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` is not to be vmapped any further."""
    if not backend.on_cpu():
        return function

    @functools.wraps(function)
    def rewritten(*arguments: Any) -> Any:
        traced, results = jax.make_jaxpr(function, return_shape=True)(*arguments)
        leaves = core.jaxpr_as_fun(_Rewriter().program(traced))(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(results), leaves)

    return rewritten


class _Rewriter:
    """What has no such operation stays the same object, so JAX's caches still know it."""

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
        if equation.primitive.name in _LAPACK:
            return _looped(equation)
        if equation.primitive in _WAVES and _operand_type(equation) == "float32":
            return _replaced(equation, _once(_WAVES[equation.primitive]))
        if equation.primitive.name == "random_bits" and _is_threefry(equation):
            return _replaced(equation, _unrolled(equation.params["shape"]))
        inner = core.jaxprs_in_params(equation.params)
        if all(self._jaxpr(each) is each for each in inner):
            return equation
        return equation.replace(params=jax.tree.map(self.program, equation.params))


def _looped(equation: core.JaxprEqn) -> core.JaxprEqn:
    """LAPACK gets one matrix at a time, and works on it in place.

    jaxlib hands the parts of a batch to XLA's threads, and blocks one of those threads until the
    parts are done. Where each core is a device, every thread can come to wait so.
    """
    operands: list[Any] = [each.aval for each in equation.invars]
    batch_axes = max(each.ndim for each in operands) - 2
    if not batch_axes:
        return equation

    def call(axes: int, *arrays: jax.Array) -> Any:
        if axes:
            return jax.lax.map(lambda each: call(axes - 1, *each), arrays)
        return equation.primitive.bind(*arrays, **equation.params)

    return _replaced(equation, jax.jit(functools.partial(call, batch_axes)))


@functools.cache
def _once(wave: Callable[[jax.Array], jax.Array]) -> Callable[[jax.Array], jax.Array]:
    """A sine or a cosine, divided by 1.

    XLA takes them to be cheap, and repeats them in each kernel that needs them, which it then
    cannot vectorise. It never repeats a division.
    """

    def divided(angle: jax.Array) -> jax.Array:
        value = wave(angle)
        return value / jnp.where(value > 2, value, 1)  # a plain 1 would be simplified away

    return jax.jit(divided)


def _is_threefry(draw: core.JaxprEqn) -> bool:
    """Whether it is JAX's default, with a counter for each number that fits one word."""
    by_counter = jax.config.values.get("jax_threefry_partitionable", True)
    by_counter &= draw.params.get("num_streams", 1) == 1
    fits = draw.params["bit_width"] == 32 and math.prod(draw.params["shape"]) < 2**32
    return by_counter and fits and _operand_type(draw) == "key<fry>"


@functools.cache
def _unrolled(shape: tuple[int, ...]) -> Callable[[jax.Array], jax.Array]:
    """Threefry (Salmon et al., 2011) as one kernel. JAX makes a loop of ten on a CPU."""

    def drawn(keys: jax.Array) -> jax.Array:
        data = jax.random.key_data(keys).reshape(*keys.shape, *[1] * len(shape), 2)
        words = data[..., 0], data[..., 1], data[..., 0] ^ data[..., 1] ^ _PARITY
        left, right = words[0], words[1] + jnp.arange(math.prod(shape), dtype="u4").reshape(shape)
        for turn in range(1, 6):
            for distance in _ROTATIONS[turn % 2]:
                left += right
                right = left ^ (right << distance | right >> 32 - distance)
            left, right = left + words[turn % 3], right + words[(turn + 1) % 3] + turn
        bits = left ^ right
        return jax.lax.div(bits, jnp.where(bits == 0, np.uint32(2), 1))  # as in `_once`

    return jax.jit(drawn)


def _operand_type(equation: core.JaxprEqn) -> str:
    operand: Any = equation.invars[0].aval
    return str(operand.dtype)


def _replaced(equation: core.JaxprEqn, jitted: Callable[..., Any]) -> core.JaxprEqn:
    [call] = jax.make_jaxpr(jitted)(*(each.aval for each in equation.invars)).eqns
    return equation.replace(primitive=call.primitive, params=call.params)
