"""JAX's arithmetic as ONNX nodes, with JAX's values at zeros and for whole numbers too."""

import functools
from typing import Any

import jax
import numpy as np

from rcjax.policy_io.onnx_builder import Builder, Value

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


def translate(graph: Builder, name: str, inputs: list[Value], equation: Any) -> Value | None:
    """None for an operation that is not covered."""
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
            return select(graph, x, inputs[1:], dtype)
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


def select(graph: Builder, which: Value, cases: list[Value], dtype: Any) -> Value:
    # onnxruntime chooses among numbers only.
    chosen, *others = (graph.cast(each, "f4") if dtype.kind == "b" else each for each in cases)
    for index, case in enumerate(others, 1):
        is_due = (
            graph.node("Equal", graph.cast(which, "i4"), np.int32(index)) if others[1:] else which
        )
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
