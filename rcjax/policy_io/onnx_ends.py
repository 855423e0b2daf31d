"""Finds the observation, the action and the state among a graph's inputs and outputs."""

import re
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rcjax._errors import InputError, one_of
from rcjax.policy_io import axes
from rcjax.policy_io.onnx_cells import CELLS, FIRST_STATE
from rcjax.policy_io.onnx_graph import RESHAPING, dependants, input_shape, nodes_for

_ACTION = r"act|actions?|mus?|means?"
_NO_ACTION = r"v|vf|values?|critic|(neg)?log.?(p|probs?|stds?)|neglogp.*|stds?|sigmas?|entropy"
_OBSERVATION = r"obs|observations?"
_NO_STATE = rf"{_OBSERVATION}|goals?|commands?|cmd|targets?|masks?"
# What a state's two names may differ in: h_in and h_out, state and next_state, h0 and hn.
_TENSE = r"in|out|inputs?|outputs?|next|new|prev|previous|last|old|initial|final"
_MOVING = (*RESHAPING, "Concat", "Gather", "Slice", "Split", "Transpose")


def arranged(saved: bytes, observed: tuple[int, ...], output: str | None) -> bytes:
    """With only the ends that a policy uses, as `Graph` takes them, and in the task's order."""
    model = onnx.load_from_string(saved)
    graph, weights = model.graph, {each.name for each in model.graph.initializer}
    inputs = {each.name: each for each in graph.input if each.name not in weights}
    outputs = {each.name: each for each in graph.output}
    if not inputs or not outputs:
        raise InputError("the graph lacks an input or an output; export it with both")
    pairs = _pairs(graph, [*inputs], [name for name in outputs if name != output])
    free = [name for name in outputs if name not in pairs.values()]
    action = one_of("output", output, outputs) if output else _action(graph, [*inputs], free)
    unpaired = [name for name in inputs if name not in pairs]
    observation = next((name for name in unpaired if _says(_OBSERVATION, name)), unpaired[0])
    unpaired.remove(observation)
    pairs |= _in_turn(inputs, outputs, unpaired, [name for name in free if name != action])
    states = [name for name in _read(graph, [*inputs], action, pairs) if name != observation]
    for name in (name for name in states if name not in pairs):
        raise InputError(
            f"the graph takes {name!r} beside {observation!r}, and none of its outputs "
            f"({', '.join(outputs)}) is known as the next value of that; export one observation, "
            "and each state as an input NAME_in and an output NAME_out"
        )
    ends = (
        [_in_order(graph, inputs[observation], observed), *(inputs[name] for name in states)],
        [outputs[action], *(outputs[pairs[name]] for name in states)],
    )
    for listed, kept in zip((graph.input, graph.output), ends, strict=True):
        copies = [onnx.ValueInfoProto.FromString(each.SerializeToString()) for each in kept]
        del listed[:]
        listed.extend(copies)
    return model.SerializeToString()


def _pairs(graph: Any, inputs: list[str], outputs: list[str]) -> dict[str, str]:
    """States that the same recurrent nodes take and give, and then those that are named alike."""
    cells = [node for node in graph.node if node.op_type in CELLS]
    moving = [node for node in graph.node if node.op_type in _MOVING]
    # For each state of each node: the value that it takes, and those that have its next one.
    slots = [
        (given, dependants(moving, filter(None, [*node.output, "", ""][index + 1 : index + 2])))
        for node in cells
        for index, given in enumerate(node.input[FIRST_STATE : FIRST_STATE + 2])
    ]
    pairs: dict[str, str] = {}
    for name in inputs:
        reached = dependants(moving, [name])
        own = [given in reached for given, _ in slots]
        fed = [each for each in outputs if any(own) and own == [each in made for _, made in slots]]
        if len(fed) == 1:
            pairs[name] = fed[0]
    for name in (name for name in inputs if name not in pairs and not _says(_NO_STATE, name)):
        free = (each for each in outputs if each not in pairs.values())
        named = [each for each in free if _stem(each) and _stem(each) == _stem(name)]
        # An observation may be called state, and the last action may be an input.
        if len(named) == 1 and len(pairs) + 1 < min(len(inputs), len(outputs)):
            pairs[name] = named[0]
    return pairs if len(pairs) < min(len(inputs), len(outputs) + 1) else {}


def _in_turn(inputs: dict, outputs: dict, given: list[str], made: list[str]) -> dict[str, str]:
    """The other inputs and outputs, if they match one to one and no name says otherwise."""

    def sizes(end: Any) -> list[int]:
        return [max(each.dim_value, 1) for each in end.type.tensor_type.shape.dim]

    pairs = dict(zip(given, made, strict=False))
    is_plain = not any(_says(f"{_NO_STATE}|{_NO_ACTION}", name) for name in given + made)
    fits = all(sizes(outputs[y]) in ([], sizes(inputs[x])) for x, y in pairs.items())
    return pairs if len(given) == len(made) and is_plain and fits else {}


def _read(graph: Any, inputs: list[str], action: str, pairs: dict[str, str]) -> list[str]:
    """The inputs that an action depends on, now or by way of the state."""
    found: list[str] = []
    for _ in inputs:
        made = [action, *(pairs[name] for name in found if name in pairs)]
        needed = {name for node in nodes_for(graph, *made) for name in node.input} | {*made}
        found = [name for name in inputs if name in needed]
    return found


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
    nodes = nodes_for(graph, name)
    draws = (node.op_type.startswith(("Random", "Multinomial", "Bernoulli")) for node in nodes)
    return name in dependants(nodes, inputs) and not any(draws)


def _words(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _says(pattern: str, name: str) -> bool:
    return bool(re.search(rf"(?<![a-z])({pattern})(?![a-z])", _words(name)))


def _stem(name: str) -> list[str]:
    words = re.findall(r"[a-z]+|\d+", re.sub(r"^([hc])_?[0n]$", r"\1", _words(name)))
    return [word for word in words if not re.fullmatch(_TENSE, word)]


def _in_order(graph: Any, given: Any, observed: tuple[int, ...]) -> Any:
    """The input; or a flat one before it, if the graph orders the entries otherwise."""
    places = axes.places(observed, tuple(input_shape(given, observed)))
    if (places.ravel() == np.arange(places.size)).all():
        return given
    flat, order = f"rcjax/{given.name}", "rcjax/places"
    graph.initializer.append(numpy_helper.from_array(places, order))
    graph.node.insert(0, helper.make_node("Gather", [flat, order], [given.name]))
    return helper.make_tensor_value_info(flat, given.type.tensor_type.elem_type, [places.size])
