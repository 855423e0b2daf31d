"""JAX's operations as the nodes of an ONNX graph, for batches of any size."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from rcjax._errors import InputError

# The name of a value in the graph, or an array that does not depend on the graph's inputs.
Value = str | np.ndarray
_ALIKE = (
    *("abs", "add", "sub", "mul", "neg", "max", "min", "exp", "log", "sqrt", "erf", "pow", "sign"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "floor", "ceil"),
)
_SAME = {
    **{name: name.capitalize() for name in _ALIKE},
    **{"logistic": "Sigmoid", "eq": "Equal", "lt": "Less", "gt": "Greater"},
    **{"le": "LessOrEqual", "ge": "GreaterOrEqual"},
    **dict.fromkeys(("copy", "name", "stop_gradient", "optimization_barrier"), "Identity"),
}
_REDUCTIONS = {
    **{f"reduce_{name.lower()}": f"Reduce{name}" for name in ("Sum", "Max", "Min", "Prod")},
    **{"reduce_or": "ReduceMax", "reduce_and": "ReduceMin"},
}
_LETTERS = "abcdefghijklmnopqrstuvwxyz"


class Builder:
    """`batched` names an input whose first axis is the batch."""

    def __init__(self, batched: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._batched = batched

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._weight(each) for each in inputs]
        output = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def cast(self, value: Value, dtype: DTypeLike) -> str:
        return self.node("Cast", value, to=element_type(dtype))

    def shape(self, sizes: Sequence[Any]) -> Value:
        """A size that is not a number is the batch's."""
        if all(isinstance(size, int) for size in sizes):
            return whole(*sizes)
        parts = [whole(size) if isinstance(size, int) else self._batch for size in sizes]
        return self.node("Concat", *parts, axis=0)

    def reshape(self, value: Value, sizes: Sequence[Any]) -> str:
        return self.node("Reshape", value, whole(*(s if isinstance(s, int) else -1 for s in sizes)))

    @functools.cached_property
    def _batch(self) -> str:
        return self.node("Gather", self.node("Shape", self._batched), whole(0))

    def _weight(self, array: ArrayLike) -> str:
        name = f"weight_{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(array), name))
        return name


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def whole(*numbers: Any) -> np.ndarray:
    return np.array(numbers, np.int64)


def translate(graph: Builder, equation: Any, inputs: list[Value]) -> Value | list[Value]:
    name = equation.primitive.name
    for kind in (_arithmetic, _layout):
        if (made := kind(graph, name, inputs, equation)) is not None:
            return made
    raise InputError(
        f"the policy uses JAX's {name}, which rcjax cannot write in ONNX; write the policy "
        "without that operation"
    )


def _arithmetic(graph: Builder, name: str, inputs: list[Value], equation: Any) -> Value | None:
    """With JAX's values at zeros and for whole numbers too. None for any other operation."""
    options, dtype = equation.params, equation.outvars[0].aval.dtype
    node, x, one = graph.node, inputs[0] if inputs else "", np.ones((), dtype)
    if name in _SAME:
        return node(_SAME[name], *inputs)
    match name:
        case _ if name in _REDUCTIONS and (dtype.kind == "b") == name.endswith(("_or", "_and")):
            if not options["axes"]:
                return x
            reduce = functools.partial(node, _REDUCTIONS[name], axes=options["axes"], keepdims=0)
            return graph.cast(reduce(graph.cast(x, "f4")), bool) if dtype.kind == "b" else reduce(x)
        case "and" | "or" | "xor" | "not" if dtype.kind == "b":
            return node(name.capitalize(), *inputs)
        case "and" | "or" | "xor" | "not" if dtype.itemsize <= 4:
            return graph.cast(_bitwise(graph, name, [graph.cast(a, "i4") for a in inputs]), dtype)
        case "shift_left" | "shift_right_arithmetic" if dtype == np.int32:
            return _shift(graph, name, *inputs)
        case "convert_element_type":
            return graph.cast(x, dtype)
        case "ne":
            return node("Not", node("Equal", *inputs))
        case "is_finite":
            return node("Less", node("Abs", x), np.array(np.inf, equation.invars[0].aval.dtype))
        case "select_n":
            return _select(graph, x, inputs[1:], dtype)
        case "clamp":
            return node("Min", node("Max", inputs[1], x), inputs[2])
        case "integer_pow" | "square":
            return node("Pow", x, np.array(options.get("y", 2), dtype))
        case "rsqrt":
            return node("Reciprocal", node("Sqrt", x))
        case "log1p":
            return node("Log", node("Add", x, one))
        case "expm1":
            return node("Sub", node("Exp", x), one)
        case "erfc":
            return node("Sub", one, node("Erf", x))
        case "round" if options["rounding_method"] == jax.lax.RoundingMethod.TO_NEAREST_EVEN:
            return node("Round", x)
        case "div" | "rem" if dtype.kind == "f":
            return node("Div", *inputs) if name == "div" else node("Mod", *inputs, fmod=1)
        case "div" | "rem":
            # Dividing by zero is an error in ONNX. JAX gives -1, and leaves all as the remainder.
            by_zero = node("Equal", inputs[1], 0 * one)
            quotient = node("Div", x, node("Where", by_zero, one, inputs[1]))
            if name == "rem":
                return node("Sub", x, node("Mul", quotient, inputs[1]))
            return node("Where", by_zero, ~(0 * one), quotient)
        case "atan2":
            return _angle(graph, x, inputs[1], one)
        case "argmax" | "argmin":
            values = graph.cast(x, "f4") if equation.invars[0].aval.dtype.kind == "b" else x
            kind = f"Arg{name[3:].capitalize()}"
            return graph.cast(node(kind, values, axis=options["axes"][0], keepdims=0), dtype)
    return None


def _select(graph: Builder, which: Value, cases: list[Value], dtype: np.dtype) -> Value:
    # onnxruntime chooses among numbers only.
    chosen, *others = (graph.cast(each, "f4") if dtype.kind == "b" else each for each in cases)
    for index, case in enumerate(others, 1):
        is_due = which
        if len(cases) > 2:
            is_due = graph.node("Equal", graph.cast(which, "i4"), np.int32(index))
        chosen = graph.node("Where", graph.cast(is_due, bool), case, chosen)
    return graph.cast(chosen, bool) if dtype.kind == "b" else chosen


def _angle(graph: Builder, y: Value, x: Value, one: np.ndarray) -> str:
    """The angle in the first quadrant, mirrored. Only its reciprocal shows the sign of a zero."""
    node = graph.node
    left, below = (node("Less", node("Add", a, node("Div", one, a)), 0 * one) for a in (x, y))
    up, across = node("Abs", y), node("Abs", x)
    slope = node("Where", node("Equal", up, across), node("Sign", up), node("Div", up, across))
    angle = node("Atan", slope)
    angle = node("Where", left, node("Sub", np.pi * one, angle), angle)
    return node("Mul", angle, node("Where", below, -one, one))


def _bitwise(graph: Builder, name: str, inputs: list[str]) -> str:
    """On int32, by arithmetic: ONNX's own operators need opset 18, which many runtimes refuse."""
    node, powers = graph.node, 2 ** np.arange(31, dtype=np.int32)
    if name == "not":
        return node("Sub", np.int32(-1), *inputs)

    def bits(number: str) -> str:
        shifted = _floor_divide(graph, node("Unsqueeze", number, axes=[-1]), powers)
        return node("Mod", shifted, np.int32(2))

    low = node("Mul", node("Mul", *map(bits, inputs)), powers)
    negative = node("And", *(node("Less", each, np.int32(0)) for each in inputs))
    top = node("Where", negative, np.int32(-(2**31)), np.int32(0))
    both = node("Add", node("ReduceSum", low, axes=[-1], keepdims=0), top)
    either = node("Add", node("Sub", inputs[0], both), inputs[1])
    return {"and": both, "or": either}.get(name) or node("Sub", either, both)


def _shift(graph: Builder, name: str, x: Value, places: Value) -> str | None:
    if isinstance(places, str) or not np.all((places >= 0) & (places < 31)):
        return None
    factor = np.int32(1) << places
    return graph.node("Mul", x, factor) if name == "shift_left" else _floor_divide(graph, x, factor)


def _floor_divide(graph: Builder, x: Value, divisor: np.ndarray) -> str:
    return graph.node("Div", graph.node("Sub", x, graph.node("Mod", x, divisor)), divisor)


def _layout(
    graph: Builder, name: str, inputs: list[Value], equation: Any
) -> Value | list[Value] | None:
    """Reshaping, indexing and products. None for any other operation."""
    node, options, shape = graph.node, equation.params, equation.outvars[0].aval.shape
    given = [each.aval.shape for each in equation.invars]
    match name:
        case "squeeze" | "expand_dims":
            return graph.reshape(inputs[0], shape)
        case "reshape" if not options.get("dimensions"):
            return graph.reshape(inputs[0], shape)
        case "transpose":
            return node("Transpose", *inputs, perm=options["permutation"])
        case "concatenate":
            axis = options["dimension"]
            parts = [each for each, own in zip(inputs, given, strict=True) if own[axis] != 0]
            return node("Concat", *parts, axis=axis)
        case "broadcast_in_dim":
            kept = dict(zip(options["broadcast_dimensions"], given[0], strict=True))
            spread = graph.reshape(inputs[0], [kept.get(axis, 1) for axis in range(len(shape))])
            return node("Expand", spread, graph.shape(shape))
        case "iota" if isinstance(shape[axis := options["dimension"]], int):
            counts = np.arange(shape[axis], dtype=options["dtype"])
            along = counts.reshape(-1, *[1] * len(shape[axis + 1 :]))
            return node("Expand", along, graph.shape(shape))
        case "slice":
            steps = options["strides"] or [1] * len(shape)
            ends = graph.shape(options["start_indices"]), graph.shape(options["limit_indices"])
            return node("Slice", inputs[0], *ends, whole(*range(len(shape))), whole(*steps))
        case "rev":
            axes = whole(*options["dimensions"])
            back = np.full_like(axes, -1)
            return node("Slice", inputs[0], back, back * np.iinfo(np.int32).max, axes, back)
        case "dynamic_slice" if not any(isinstance(each, str) for each in inputs[1:]):
            # JAX moves a slice back inside.
            room = [
                a - b if isinstance(b, int) else 0 for a, b in zip(given[0], shape, strict=True)
            ]
            starts = whole(*inputs[1:]).clip(0, room)
            return node("Slice", inputs[0], starts, node("Add", starts, graph.shape(shape)))
        case "pad" if all(min(each) == each[2] == 0 for each in options["padding_config"]):
            return _padded(graph, inputs[0], inputs[1], given[0], options["padding_config"])
        case "tile":
            return node("Tile", inputs[0], whole(*options["reps"]))
        case "split":
            edges, axis = np.cumsum([0, *options["sizes"]]), whole(options["axis"])
            return [
                node("Slice", inputs[0], *edges[at : at + 2, None], axis)
                for at in range(len(edges) - 1)
            ]
        case "unstack":
            rows = range(len(equation.outvars))
            return [node("Gather", inputs[0], np.int64(at), axis=options["axis"]) for at in rows]
        case "stack":
            parts = [node("Unsqueeze", each, axes=[options["axis"]]) for each in inputs]
            return node("Concat", *parts, axis=options["axis"])
        case "gather":
            return _gathered(graph, inputs, equation)
        case "conv_general_dilated" if _is_plain_convolution(options, len(shape)):
            before, after = zip(*options["padding"], strict=True)
            sizes = {"strides": options["window_strides"], "dilations": options["rhs_dilation"]}
            groups = options["feature_group_count"]
            return node("Conv", *inputs, pads=before + after, group=groups, **sizes)
        case "dot_general":
            return _product(graph, inputs, given, options["dimension_numbers"])
    return None


def _padded(graph: Builder, value: Value, filler: Value, shape: tuple, widths: Any) -> Value:
    sizes = [*shape]
    for axis, (before, after, _) in enumerate(widths):
        for count, is_first in ((int(before), True), (int(after), False)):
            if count:
                rim = graph.shape([*sizes[:axis], count, *sizes[axis + 1 :]])
                parts = value, graph.node("Expand", filler, rim)
                value = graph.node("Concat", *(parts[::-1] if is_first else parts), axis=axis)
                sizes[axis] += count
    return value


def _gathered(graph: Builder, inputs: list[Value], equation: Any) -> str | None:
    """Slices that start at computed places. None if they are cut along an axis that has no index.

    An index out of range is an error in ONNX. JAX moves the slice back inside, or gives a filler.
    """
    node, options, shape = graph.node, equation.params, equation.outvars[0].aval.shape
    source, indices = (each.aval for each in equation.invars)
    numbers, sizes = options["dimension_numbers"], options["slice_sizes"]
    shared, indexed = [*numbers.operand_batching_dims], [*numbers.start_index_map]
    uncut = [axis for axis in range(source.ndim) if axis not in shared + indexed]
    if any(sizes[axis] != source.shape[axis] for axis in uncut):
        return None
    paired = [*numbers.start_indices_batching_dims]
    rows = paired + [axis for axis in range(indices.ndim - 1) if axis not in paired]
    starts = node("Transpose", graph.cast(inputs[1], np.int64), perm=[*rows, len(rows)])
    spread = [*(indices.shape[axis] for axis in rows), *[1] * len(indexed)]
    starts = graph.reshape(starts, [*spread, len(indexed)])
    # Where serves in older opsets than Min and Max of whole numbers do.
    first, last = np.int64(0), whole(*(source.shape[axis] - sizes[axis] for axis in indexed))
    inside = node("Where", node("Less", starts, first), first, starts)
    inside = node("Where", node("Greater", inside, last), last, inside)
    offsets = np.moveaxis(np.indices([sizes[axis] for axis in indexed], np.int64), 0, -1)
    ordered = node("Transpose", inputs[0], perm=shared + indexed + uncut)
    batched = {"batch_dims": len(shared)} if shared else {}
    found: Value = node("GatherND", ordered, node("Add", inside, offsets), **batched)
    if options["mode"] == jax.lax.GatherScatterMode.FILL_OR_DROP:
        moved = graph.cast(node("Not", node("Equal", inside, starts)), np.float32)
        moved = graph.reshape(node("ReduceMax", moved, axes=[-1]), spread + [1] * len(uncut))
        filler = np.array(options["fill_value"], source.dtype)
        found = _select(graph, graph.cast(moved, bool), [found, filler], source.dtype)

    # Its axes are now the rows, and then those of a slice. JAX puts the latter at `offset_dims`.
    cuts = {axis: len(rows) + at for at, axis in enumerate(indexed + uncut)}
    dropped = [cuts.pop(axis) for axis in numbers.collapsed_slice_dims]
    order = [rows.index(axis) for axis in range(len(rows))]
    for place, axis in zip(numbers.offset_dims, sorted(cuts), strict=True):
        order.insert(place, cuts[axis])
    return graph.reshape(node("Transpose", found, perm=order + dropped), shape)


def _product(graph: Builder, inputs: list[Value], shapes: list[tuple], numbers: Any) -> str:
    """By MatMul where that serves, since every runtime has it."""
    (left_summed, right_summed), (left_batch, right_batch) = numbers
    left, right = [*_LETTERS[: len(shapes[0])]], [*_LETTERS[::-1][: len(shapes[1])]]
    paired = zip([*left_summed, *left_batch], [*right_summed, *right_batch], strict=True)
    for ours, theirs in paired:
        right[theirs] = left[ours]
    left_free = [each for each in left if each not in right]
    right_free = [each for each in right if each not in left]
    if left_batch or len(left_summed) != 1:
        result = [left[axis] for axis in left_batch] + left_free + right_free
        equation = f"{''.join(left)},{''.join(right)}->{''.join(result)}"
        return graph.node("Einsum", *inputs, equation=equation)
    summed = left[left_summed[0]]
    sizes = dict(zip(left + right, shapes[0] + shapes[1], strict=True))
    rows = graph.node("Transpose", inputs[0], perm=[*map(left.index, [*left_free, summed])])
    columns = graph.node("Transpose", inputs[1], perm=[*map(right.index, [summed, *right_free])])
    rows = graph.reshape(rows, [-1, sizes[summed]])
    columns = graph.reshape(columns, [sizes[summed], -1])
    product = graph.node("MatMul", rows, columns)
    return graph.reshape(product, [sizes[each] for each in left_free + right_free])


def _is_plain_convolution(options: dict, rank: int) -> bool:
    """With its axes in ONNX's order."""
    in_order = {*options["dimension_numbers"]} == {(*range(rank),)}
    return in_order and {*options["lhs_dilation"], options["batch_group_count"]} == {1}
