"""JAX's reshaping, indexing and products as ONNX nodes."""

from typing import Any

import jax
import numpy as np

from rcjax.policy_io.onnx_arithmetic import select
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
        found = select(graph, graph.cast(moved, bool), [found, filler], source.dtype)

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
