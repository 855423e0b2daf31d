"""A JAX function of one observation, and perhaps a state, as an ONNX graph for any batch.

It translates the traced program, so one way serves networks, imported policies and users' code.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend import core
from onnx import helper

from rcjax._errors import InputError, summarise
from rcjax.policy_io import onnx_arithmetic, onnx_layout
from rcjax.policy_io.onnx_builder import Builder, Value, element_type

# Every node is written in a form that means the same in all of these, where it exists at all.
OPSETS = range(9, 13)
INPUT, OUTPUT = "observation", "action"
STATE, NEXT_STATE = "state", "next_state"
_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2")


def convert(
    function: Callable,
    shape: tuple[int, ...],
    discrete: bool,
    *,
    state_size: int | None = None,
    metadata: Mapping[str, str] | None = None,
) -> bytes:
    """Whole numbers go in and come out in 64 bits, as is usual in ONNX.

    Args:
        function: from an observation to an action. With a `state_size`, it is
            `(state, observation) -> (state, action)`, and the state is so many float32s.
        shape: that of an observation, which may be `discrete`.
        metadata: text for the model's metadata.
    """
    [batch] = jax.export.symbolic_shape("batch")
    given = {INPUT: jax.ShapeDtypeStruct((batch, *shape), np.int32 if discrete else np.float32)}
    if state_size is not None:
        given[STATE] = jax.ShapeDtypeStruct((batch, state_size), np.float32)

    def in_order(observation: jax.Array, *state: jax.Array) -> Any:
        return function(*state, observation)[::-1] if state else function(observation)

    traced, graph = jax.make_jaxpr(jax.vmap(in_order))(*given.values()), Builder(INPUT)
    made = dict(zip([OUTPUT, NEXT_STATE][: len(given)], traced.out_avals, strict=True))
    if STATE in given and made[NEXT_STATE].shape != given[STATE].shape:
        raise InputError(f"the policy must return a state of {state_size} numbers, as it takes")
    values = _run(graph, traced, [graph.cast(name, each.dtype) for name, each in given.items()])
    for (name, each), value in zip(made.items(), values, strict=True):
        whole = graph.node("Expand", graph.cast(value, _outer(each)), graph.shape(each.shape))
        graph.nodes.append(helper.make_node("Identity", [whole], [name]))
    inputs, outputs = (
        [
            helper.make_tensor_value_info(name, element_type(_outer(x)), ["batch", *x.shape[1:]])
            for name, x in end.items()
        ]
        for end in (given, made)
    )
    model = _oldest(helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.weights))
    helper.set_model_props(model, {**(metadata or {})})
    return model.SerializeToString()


def _outer(array: Any) -> str:
    return "f4" if jax.dtypes.issubdtype(array.dtype, np.floating) else "i8"


def _oldest(graph: onnx.GraphProto) -> onnx.ModelProto:
    """With the lowest opset in which the graph is valid, since robots' runtimes are often old."""
    for version in OPSETS:
        opsets = [helper.make_opsetid("", version)]
        model = helper.make_model_gen_version(graph, producer_name="rcjax", opset_imports=opsets)
        try:
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            fault = error
        else:
            return model
    raise InputError(
        f"the policy is no valid graph in ONNX ({summarise(fault)}); write it in float32 and int32"
    )


def _run(graph: Builder, closed: Any, arguments: Sequence[Value]) -> list[Value]:
    jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
    values: dict[Any, Value] = dict(zip(jaxpr.constvars, map(np.asarray, constants), strict=True))
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read(atom: Any) -> Value:
        is_literal = isinstance(atom, core.Literal)
        return np.asarray(atom.val, atom.aval.dtype) if is_literal else values[atom]

    for equation in jaxpr.eqns:
        made = _equation(graph, equation, [*map(read, equation.invars)])
        values.update(
            zip(equation.outvars, made if isinstance(made, list) else [made], strict=True)
        )
    return [*map(read, jaxpr.outvars)]


def _equation(graph: Builder, equation: Any, inputs: list[Value]) -> Value | list[Value]:
    name, options = equation.primitive.name, equation.params
    if name in _CALLS:
        return _run(graph, options.get("jaxpr") or options["call_jaxpr"], inputs)
    shapes = [[s if isinstance(s, int) else 1 for s in x.aval.shape] for x in equation.outvars]
    if all(0 in shape for shape in shapes):  # to ONNX's Reshape, 0 is no size
        return [np.zeros(s, x.aval.dtype) for s, x in zip(shapes, equation.outvars, strict=True)]
    sizes = [size for each in equation.outvars for size in each.aval.shape]
    if not any(isinstance(x, str) for x in inputs) and all(isinstance(s, int) for s in sizes):
        made = equation.primitive.bind(*inputs, **options)
        return [*map(np.asarray, made)] if isinstance(made, list | tuple) else np.asarray(made)
    for translate in (onnx_arithmetic.translate, onnx_layout.translate):
        if (made := translate(graph, name, inputs, equation)) is not None:
            return made
    raise InputError(
        f"the policy uses JAX's {name}, which rcjax cannot write in ONNX; write it without"
    )
