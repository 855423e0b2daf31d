"""The ONNX operators of policies, in JAX.

Each takes a node's inputs, with None for those left out, and its attributes as keywords. Inputs
that do not depend on the observation, such as shapes and axes, arrive in NumPy.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from onnx import helper

Operator = Callable[..., Any]
# The default activations of each.
CELLS = {"LSTM": ("Sigmoid", "Tanh", "Tanh"), "GRU": ("Sigmoid", "Tanh"), "RNN": ("Tanh",)}
# A node's inputs from this one on are its state, as are its outputs after the first.
FIRST_STATE = 5
_CELL_ATTRIBUTES = {"hidden_size", "direction", "activations", "clip", "linear_before_reset"}


def at_opset(name: str, opset: int) -> Operator:
    """Other operators only traded attributes for inputs of the same name, so one serves for all."""
    if name in ("Softmax", "LogSoftmax") and opset < 13:
        return lambda x, axis=1: OPERATORS[name](_flatten(x, axis)).reshape(x.shape)
    return OPERATORS[name]


def _axes(axes: Any) -> tuple[int, ...] | None:
    """An empty list means the same as none."""
    return None if axes is None else tuple(np.ravel(axes).tolist()) or None


def _flatten(x: Array, axis: int = 1) -> Array:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def _gemm(a: Array, b: Array, c: Array | None = None, **attributes: Any) -> Array:
    a, b = (x.T if attributes.get(f"trans{name}") else x for name, x in (("A", a), ("B", b)))
    product = attributes.get("alpha", 1.0) * (a @ b)
    return product if c is None else product + attributes.get("beta", 1.0) * c


def _convolve(x: Array, kernel: Array, bias: Array | None = None, **attributes: Any) -> Array:
    ones = [1] * (x.ndim - 2)
    pads, automatic = attributes.get("pads", [0] * 2 * len(ones)), attributes.get("auto_pad")
    stated = [*zip(pads[: len(ones)], pads[len(ones) :], strict=True)]
    images = jax.lax.conv_general_dilated(
        x,
        kernel.astype(x.dtype),
        window_strides=attributes.get("strides", ones),
        padding={b"SAME_UPPER": "SAME", b"SAME_LOWER": "SAME_LOWER"}.get(automatic or b"", stated),
        rhs_dilation=attributes.get("dilations", ones),
        feature_group_count=attributes.get("group", 1),
    )
    return images if bias is None else images + bias.reshape(-1, *ones)


def _divide(a: Array, b: Array) -> Array:
    """Whole numbers round towards zero."""
    whole = jnp.issubdtype(a.dtype, jnp.integer)
    return jax.lax.div(*jnp.broadcast_arrays(a, b.astype(a.dtype))) if whole else a / b


def _reduction(function: Operator) -> Operator:
    def reduce(
        x: Array, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Array:
        if not _axes(axes) and noop_with_empty_axes:
            return x
        return function(x, axis=_axes(axes), keepdims=bool(keepdims)).astype(x.dtype)

    return reduce


def _choice(function: Operator) -> Operator:
    def choose(x: Array, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
        ordered = jnp.flip(x, axis) if select_last_index else x
        first = function(ordered, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - first if select_last_index else first

    return choose


def _length(x: Array, **over: Any) -> Array:
    """With a gradient of 0 at the origin, where a root's is infinite."""
    squares = jnp.sum(x * x, **over)
    return jnp.where(squares == 0, 0, jnp.sqrt(jnp.where(squares == 0, 1, squares)))


def _hard_sigmoid(x: Array, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return jnp.clip(alpha * x + beta, 0, 1)


def _layer_norm(
    x: Array,
    scale: Array,
    bias: Array | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    **_: Any,
) -> Array:
    axes = tuple(range(axis % x.ndim, x.ndim))
    normal = jax.nn.standardize(x, axes, variance=x.var(axes, keepdims=True), epsilon=epsilon)
    return normal * scale + (0.0 if bias is None else bias)


def _batch_norm(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    var: Array,
    epsilon: float = 1e-5,
    **_: Any,
) -> Array:
    channels_last = jnp.moveaxis(x, 1, -1)
    return jnp.moveaxis((channels_last - mean) / jnp.sqrt(var + epsilon) * scale + bias, -1, 1)


def _cast(x: Array, to: int, **_: Any) -> Array:
    dtype = helper.tensor_dtype_to_np_dtype(to)
    return x.astype(jax.dtypes.canonicalize_dtype(dtype))


def _reshape(x: Array, shape: np.ndarray, allowzero: int = 0) -> Array:
    sizes = [x.shape[i] if size == 0 and not allowzero else size for i, size in enumerate(shape)]
    return x.reshape(sizes)


def _slice(x: Array, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Array:
    cuts = [slice(None)] * x.ndim
    for index, axis in enumerate(range(len(starts)) if axes is None else axes):
        step = 1 if steps is None else int(steps[index])
        # Going backwards from before the first element, Python takes nothing and ONNX that one.
        start = max(int(starts[index]), -x.shape[axis])
        cuts[axis] = slice(start, int(ends[index]), step)
    return x[tuple(cuts)]


def _split(x: Array, split: Any = None, axis: int = 0, *, num_outputs: int) -> list[Array]:
    sizes = [-(-x.shape[axis] // num_outputs)] * num_outputs if split is None else split
    return jnp.split(x, np.cumsum(sizes)[:-1], axis)


def _gather_nd(x: Array, indices: Array, batch_dims: int = 0) -> Array:
    if batch_dims:
        return jax.vmap(functools.partial(_gather_nd, batch_dims=batch_dims - 1))(x, indices)
    return jnp.asarray(x)[tuple(jnp.moveaxis(indices, -1, 0))]


def _one_hot(indices: Array, depth: np.ndarray, values: Array, axis: int = -1) -> Array:
    size = int(np.ravel(depth)[0])
    whole = indices.astype(np.int32)
    chosen = jax.nn.one_hot(jnp.where(whole < 0, whole + size, whole), size, dtype=bool, axis=axis)
    return jnp.where(chosen, values[1], values[0])


def _recurrent(kind: str) -> Operator:
    """A policy's sequences are short, so they are unrolled."""

    def run(*inputs: Any, **attributes: Any) -> list[Array]:
        padded: list[Any] = [*inputs, *[None] * (8 - len(inputs))]
        x, weights, recurrence, biases, lengths, *rest = padded
        if unknown := [key for key in attributes.keys() - _CELL_ATTRIBUTES if attributes[key]]:
            raise ValueError(f"its {unknown[0]} is not supported")
        if lengths is not None and (np.asarray(lengths) != len(x)).any():
            raise ValueError("its sequences have lengths of their own")
        count, size, limit = len(weights), recurrence.shape[-1], attributes.get("clip")
        names = [each.decode() for each in attributes.get("activations", ())] or CELLS[kind] * count
        functions = [
            lambda x, name=name: OPERATORS[name](jnp.clip(x, -limit, limit) if limit else x)
            for name in names
        ]
        if kind == "LSTM":  # the cell's own value is never clipped
            functions[2::3] = [OPERATORS[name] for name in names[2::3]]
        biases = np.zeros((count, 2 * weights.shape[1]), x.dtype) if biases is None else biases
        zeros = jnp.zeros((count, x.shape[1], size), x.dtype)
        starts = [zeros if each is None else each for each in rest[: 1 + (kind == "LSTM")]]
        results = []
        for way in range(count):
            own, (before, after) = functions[way * len(CELLS[kind]) :], jnp.split(biases[way], 2)
            order = -1 if way or attributes.get("direction") == b"reverse" else 1
            state, outputs = [each[way] for each in starts], []
            for given in [*(x @ weights[way].T + before)][::order]:
                if kind == "GRU":
                    is_linear = attributes.get("linear_before_reset")
                    state = _gru(given, state[0], recurrence[way], after, own, is_linear)
                elif kind == "LSTM":
                    peepholes = None if rest[2] is None else rest[2][way]
                    gates = given + state[0] @ recurrence[way].T + after
                    state = _lstm(gates, state[1], peepholes, own)
                else:
                    state = [own[0](given + state[0] @ recurrence[way].T + after)]
                outputs.append(state[0])
            results.append([jnp.stack(outputs[::order]), *state])
        sequences, *states = zip(*results, strict=True)
        return [jnp.stack(sequences, 1), *map(jnp.stack, states)]

    return run


def _lstm(
    gates: Array, cell: Array, peepholes: Array | None, functions: list[Callable]
) -> list[Array]:
    gate, candidate, output = functions[:3]
    enter, leave, keep, new = jnp.split(gates, 4, -1)
    peeps = (0, 0, 0) if peepholes is None else jnp.split(peepholes, 3)
    cell = gate(keep + peeps[2] * cell) * cell + gate(enter + peeps[0] * cell) * candidate(new)
    return [gate(leave + peeps[1] * cell) * output(cell), cell]


def _gru(
    given: Array,
    hidden: Array,
    recurrence: Array,
    bias: Array,
    functions: list[Callable],
    is_linear: int | None,
) -> list[Array]:
    gate, candidate = functions[:2]
    inputs, matrices, biases = jnp.split(given, 3, -1), jnp.split(recurrence, 3), jnp.split(bias, 3)
    keep, reset = (gate(inputs[at] + hidden @ matrices[at].T + biases[at]) for at in (0, 1))
    if is_linear:
        recalled = reset * (hidden @ matrices[2].T + biases[2])
    else:
        recalled = (reset * hidden) @ matrices[2].T + biases[2]
    return [(1 - keep) * candidate(inputs[2] + recalled) + keep * hidden]


OPERATORS: dict[str, Operator] = {
    "Abs": abs,
    "Acos": jnp.arccos,
    "Add": operator.add,
    "And": operator.and_,
    "ArgMax": _choice(jnp.argmax),
    "ArgMin": _choice(jnp.argmin),
    "Asin": jnp.arcsin,
    "Atan": jnp.arctan,
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "Ceil": jnp.ceil,
    "Celu": lambda x, alpha=1.0: jax.nn.celu(x, alpha),
    "Clip": lambda x, min=None, max=None: jnp.clip(x, min, max),
    "Concat": lambda *parts, axis: jnp.concatenate(parts, axis),
    "Conv": _convolve,
    "Cos": jnp.cos,
    "Cosh": jnp.cosh,
    "Div": _divide,
    "Einsum": lambda *parts, equation: jnp.einsum(equation.decode(), *parts),
    "Elu": lambda x, alpha=1.0: jax.nn.elu(x, alpha),
    "Equal": operator.eq,
    "Erf": jax.scipy.special.erf,
    "Exp": jnp.exp,
    "Expand": lambda x, shape: jnp.broadcast_to(x, np.broadcast_shapes(x.shape, shape)),
    "Flatten": _flatten,
    "Floor": jnp.floor,
    "Gather": lambda x, indices, axis=0: jnp.take(x, indices, axis),
    "GatherND": _gather_nd,
    "Gelu": lambda x, approximate=b"none": jax.nn.gelu(x, approximate == b"tanh"),
    "Gemm": _gemm,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: x * _hard_sigmoid(x, 1 / 6),
    "Identity": lambda x: x,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda x, alpha=0.01: jax.nn.leaky_relu(x, alpha),
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Log": jnp.log,
    "LogSoftmax": lambda x, axis=-1: jax.nn.log_softmax(x, axis),
    "MatMul": operator.matmul,
    "Max": lambda *parts: functools.reduce(jnp.maximum, parts),
    "Min": lambda *parts: functools.reduce(jnp.minimum, parts),
    "Mish": jax.nn.mish,
    "Mod": lambda a, b, fmod=0: (jnp.fmod if fmod else jnp.mod)(a, b),
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Not": operator.invert,
    "OneHot": _one_hot,
    "Or": operator.or_,
    "Pow": lambda x, exponent: (x**exponent).astype(x.dtype),
    "PRelu": lambda x, slope: jnp.where(x < 0, slope * x, x),
    "Reciprocal": jnp.reciprocal,
    "ReduceL1": _reduction(lambda x, **over: jnp.sum(abs(x), **over)),
    "ReduceL2": _reduction(_length),
    "ReduceLogSumExp": _reduction(jax.nn.logsumexp),
    "ReduceMax": _reduction(jnp.max),
    "ReduceMean": _reduction(jnp.mean),
    "ReduceMin": _reduction(jnp.min),
    "ReduceProd": _reduction(jnp.prod),
    "ReduceSum": _reduction(jnp.sum),
    "ReduceSumSquare": _reduction(lambda x, **over: jnp.sum(x * x, **over)),
    "Relu": jax.nn.relu,
    "Reshape": _reshape,
    "Round": jnp.round,
    "Selu": lambda x, alpha=1.67326324, gamma=1.05070099: gamma * jax.nn.elu(x, alpha),
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Sigmoid": jax.nn.sigmoid,
    "Sign": jnp.sign,
    "Sin": jnp.sin,
    "Sinh": jnp.sinh,
    "Size": lambda x: np.array(x.size, np.int64),
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: jax.nn.softmax(x, axis),
    "Softplus": jax.nn.softplus,
    "Softsign": jax.nn.soft_sign,
    "Split": _split,
    "Sqrt": jnp.sqrt,
    "Squeeze": lambda x, axes=None: x.squeeze(_axes(axes)),
    "Sub": operator.sub,
    "Sum": lambda *parts: functools.reduce(operator.add, parts),
    "Tan": jnp.tan,
    "Tanh": jnp.tanh,
    "Tile": lambda x, repeats: jnp.tile(x, [*map(int, repeats)]),
    "Transpose": lambda x, perm=None: x.transpose(perm),
    "Unsqueeze": lambda x, axes: jnp.expand_dims(x, _axes(axes) or ()),
    "Where": jnp.where,
    "Xor": operator.xor,
    **{kind: _recurrent(kind) for kind in CELLS},
}
