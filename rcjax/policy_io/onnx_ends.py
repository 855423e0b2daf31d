"""Finds the observation and the action among a graph's inputs and outputs, and puts them first."""

import re
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rcjax._errors import InputError, one_of
from rcjax.policy_io import axes
from rcjax.policy_io.onnx_graph import MEASURING, input_shape, nodes_for

_ACTION = r"act|actions?|mus?|means?"
_NO_ACTION = r"v|vf|values?|critic|(neg)?log.?(p|probs?|stds?)|neglogp.*|stds?|sigmas?|entropy"


def arranged(saved: bytes, observed: tuple[int, ...], output: str | None) -> bytes:
    """The graph with only the ends that a policy uses, and taking the task's order of entries."""
    model = onnx.load_from_string(saved)
    graph, weights = model.graph, {each.name for each in model.graph.initializer}
    inputs = {each.name: each for each in graph.input if each.name not in weights}
    outputs = {each.name: each for each in graph.output}
    if not inputs or not outputs:
        raise InputError("the graph lacks an input or an output; export it with both")
    action = one_of("output", output, outputs) if output else _action(graph, [*inputs], [*outputs])
    read = {name for node in nodes_for(graph, action) for name in node.input} | {action}
    observation, *others = [name for name in inputs if name in read] or [*inputs][:1]
    if others:
        raise InputError(
            f"the graph takes {[observation, *others]}; export a feed-forward policy from one "
            "observation to an action"
        )
    ends = [_in_order(graph, inputs[observation], observed)], [outputs[action]]
    for listed, kept in zip((graph.input, graph.output), ends, strict=True):
        copies = [onnx.ValueInfoProto.FromString(each.SerializeToString()) for each in kept]
        del listed[:]
        listed.extend(copies)
    return model.SerializeToString()


def _action(graph: Any, inputs: list[str], outputs: list[str]) -> str:
    """The first output, unless it cannot be the action, or another's name says that it is."""
    if len(outputs) == 1:
        return outputs[0]
    possible = [name for name in outputs if _follows(graph, name, inputs)]
    possible = [name for name in possible if not _says(_NO_ACTION, name)]
    likely = [name for name in possible if _says(_ACTION, name)] or possible
    if len(likely) == 1 or outputs[0] in likely:
        return likely[0]
    raise InputError(
        f"the graph gives {', '.join(outputs)}, and it is unclear which is the deterministic "
        "action; name it with ,output=NAME"
    )


def _follows(graph: Any, name: str, inputs: list[str]) -> bool:
    """Whether a value depends on the inputs' values, and on no random draw."""
    varying, nodes = {*inputs}, nodes_for(graph, name)
    for node in nodes:
        if node.op_type not in MEASURING and varying.intersection(node.input):
            varying.update(filter(None, node.output))
    draws = (node.op_type.startswith(("Random", "Multinomial", "Bernoulli")) for node in nodes)
    return name in varying and not any(draws)


def _says(pattern: str, name: str) -> bool:
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return bool(re.search(rf"(?<![a-z])({pattern})(?![a-z])", words))


def _in_order(graph: Any, given: Any, observed: tuple[int, ...]) -> Any:
    """The input; or a flat one before it, if the graph orders the entries otherwise."""
    places = axes.places(observed, tuple(input_shape(given, observed)))
    if (places.ravel() == np.arange(places.size)).all():
        return given
    flat, order = f"rcjax/{given.name}", "rcjax/places"
    graph.initializer.append(numpy_helper.from_array(places, order))
    graph.node.insert(0, helper.make_node("Gather", [flat, order], [given.name]))
    return helper.make_tensor_value_info(flat, given.type.tensor_type.elem_type, [places.size])
