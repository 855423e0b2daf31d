"""JAX's reshaping, indexing and products as ONNX nodes."""

from typing import Any

import jax
import numpy as np

from rcjax.policy_io.onnx_builder import Builder, Value, whole

_LETTERS = "abcdefghijklmnopqrstuvwxyz"


def translate(graph: Builder, name: str, inputs: list[Value], equation: Any) -> Any:
    """None for an operation that is not covered."""
    node, options, shape = graph.node, equation.params, equation.outvars[0].aval.shape
    given = [each.aval.shape for each in equation.invars]
    match name:
        case "reshape" | "squeeze" | "expand_dims" if (
            not options.get("dimensions") or name != "reshape"
        ):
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
            return node(
                "Expand", counts.reshape(-1, *[1] * len(shape[axis + 1 :])), graph.shape(shape)
            )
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
        case "gather" if axis := _taken(options, given, shape):
            return graph.reshape(_take(graph, inputs, axis - 1, equation), shape)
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


def _take(graph: Builder, inputs: list[Value], axis: int, equation: Any) -> str:
    """An index out of range is an error in ONNX. JAX takes the nearest entry, or a filler."""
    source, indices = (each.aval for each in equation.invars)
    node, last, fills = graph.node, source.shape[axis] - 1, jax.lax.GatherScatterMode.FILL_OR_DROP
    if isinstance(inputs[1], np.ndarray) and ((inputs[1] >= 0) & (inputs[1] <= last)).all():
        return node("Gather", inputs[0], inputs[1][..., 0].astype(np.int64), axis=axis)
    places = graph.reshape(graph.cast(inputs[1], np.int64), indices.shape[:-1])
    inside = node("Min", node("Max", places, np.int64(0)), np.int64(last))
    if equation.params["mode"] == fills:
        shape = [1 if at == axis else size for at, size in enumerate(source.shape)]
        filler = np.array(equation.params["fill_value"], source.dtype)
        longer = node("Concat", inputs[0], node("Expand", filler, graph.shape(shape)), axis=axis)
        places = node("Where", node("Equal", inside, places), places, np.int64(last + 1))
        return node("Gather", longer, places, axis=axis)
    return node("Gather", inputs[0], inside, axis=axis)


def _product(graph: Builder, inputs: list[Value], shapes: list[tuple], numbers: Any) -> str:
    """By MatMul where that serves, since every runtime has it."""
    (left_summed, right_summed), (left_batch, right_batch) = numbers
    left, right = [*_LETTERS[: len(shapes[0])]], [*_LETTERS[::-1][: len(shapes[1])]]
    for ours, theirs in zip(
        (*left_summed, *left_batch), (*right_summed, *right_batch), strict=True
    ):
        right[theirs] = left[ours]
    free = [
        [each for each in side if each not in other]
        for side, other in ((left, right), (right, left))
    ]
    if left_batch or len(left_summed) != 1:
        result = [left[axis] for axis in left_batch] + free[0] + free[1]
        return graph.node(
            "Einsum", *inputs, equation="{},{}->{}".format(*map("".join, (left, right, result)))
        )
    summed, sizes = (
        left[left_summed[0]],
        dict(zip(left + right, shapes[0] + shapes[1], strict=True)),
    )
    rows = graph.node("Transpose", inputs[0], perm=[*map(left.index, [*free[0], summed])])
    columns = graph.node("Transpose", inputs[1], perm=[*map(right.index, [summed, *free[1]])])
    product = graph.node(
        "MatMul",
        graph.reshape(rows, [-1, sizes[summed]]),
        graph.reshape(columns, [sizes[summed], -1]),
    )
    return graph.reshape(product, [sizes[each] for each in free[0] + free[1]])


def _is_plain_convolution(options: dict, rank: int) -> bool:
    """With its axes in ONNX's order."""
    in_order = {*options["dimension_numbers"]} == {(*range(rank),)}
    return in_order and {*options["lhs_dilation"], options["batch_group_count"]} == {1}


def _taken(options: dict, given: list[tuple], shape: tuple) -> int:
    """If this gather is `take` along one axis, that axis plus 1, and else 0."""
    numbers = options["dimension_numbers"]
    if len(numbers.start_index_map) != 1 or numbers.operand_batching_dims:
        return 0
    [axis], source = numbers.start_index_map, given[0]
    entire = (*source[:axis], 1, *source[axis + 1 :])
    in_place = (*source[:axis], *given[1][:-1], *source[axis + 1 :])
    same_order = [s for s in in_place if s != 1] == [s for s in shape if s != 1]
    return (axis + 1) * (tuple(options["slice_sizes"]) == entire and same_order)
