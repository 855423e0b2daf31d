"""Finds the observation, the action and the states among a graph's inputs and outputs.

An end has a role only if the user, the graph's nodes or the end's whole name says so, or if no
other end could have that role. Where an end stands among the others says nothing.
"""

import math
import re
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ValueInfoProto, helper, numpy_helper

from rcjax._errors import InputError, one_of
from rcjax.core.spaces import Discrete, Space
from rcjax.interop import axes
from rcjax.interop.onnx.graph import RESHAPING, dependants, input_shape, nodes_for
from rcjax.interop.onnx.operators import CELLS, FIRST_STATE

_ACTION = ("action", "actions")
_OBSERVATION = ("obs", "observation", "observations")
# The words in which a state's two names differ, as in h_in and h_out, or state and next_state.
_BEFORE = {"in", "input", "prev", "previous", "last", "old", "initial"}
_AFTER = {"out", "output", "next", "new", "final"}
_MOVING = (*RESHAPING, "Concat", "Gather", "Slice", "Split", "Transpose")

Ends = dict[str, ValueInfoProto]


def arranged(saved: bytes, seen: Space, acted: Space, options: dict[str, Any]) -> bytes:
    """With only the ends that a policy uses, as `Graph` takes them, and in the task's order.

    The user's `input`, `output` and `state` are taken out of `options`.
    """
    model = onnx.load_from_string(saved)
    graph, weights = model.graph, {each.name for each in model.graph.initializer}
    inputs = {each.name: each for each in graph.input if each.name not in weights}
    outputs = {each.name: each for each in graph.output}
    if not inputs or not outputs:
        raise InputError("the graph lacks an input or an output; export it with both")
    usual = [name for name in inputs if name.lower() in _OBSERVATION]
    observation = _named("input", options, inputs, usual)
    usual = [name for name in outputs if name.lower() in _ACTION and not _draws(graph, name)]
    action = _named("output", options, outputs, usual)
    others = [name for name in inputs if name != observation and len(inputs) > 1]
    known = _paired_by_cells(graph, others, [*outputs])
    known |= _paired_by_user(options.pop("state", ""), others, [*outputs])
    pairs = _paired_by_names(graph, others, [*outputs]) | known

    if observation is None:
        # An observation may be called state too, beside a forecast that is called next_state.
        size = math.prod(seen.shape)
        only_states = {name for name in pairs if name in known or _size(inputs[name]) != size}
        observation = _observation(inputs, outputs, only_states)
    action = action or _action(graph, inputs, outputs, pairs, acted)
    states = [name for name in _read(graph, [*inputs], action, pairs) if name != observation]
    if unpaired := [name for name in states if name not in pairs]:
        example = "+".join(f"{name}:OUTPUT" for name in unpaired)
        raise InputError(
            f"the graph takes {', '.join(map(repr, unpaired))} beside {observation!r}; if one of "
            f"its outputs ({', '.join(outputs)}) is fed back there, from zeros on, say which with "
            f",state={example}; export the graph without any input that is no such state"
        )
    ends = (
        [_in_order(graph, inputs[observation], seen.shape), *(inputs[name] for name in states)],
        [outputs[action], *(outputs[pairs[name]] for name in states)],
    )
    for listed, kept in zip((graph.input, graph.output), ends, strict=True):
        copies = [ValueInfoProto.FromString(each.SerializeToString()) for each in kept]
        del listed[:]
        listed.extend(copies)
    return model.SerializeToString()


def _named(option: str, options: dict[str, Any], ends: Ends, usual: list[str]) -> str | None:
    """The end that the user's option names, or else the only one with a usual name."""
    if (chosen := options.pop(option, None)) is not None:
        return one_of(option, str(chosen), ends)
    return usual[0] if len(usual) == 1 else None


def _draws(graph: GraphProto, name: str) -> bool:
    kinds = (node.op_type for node in nodes_for(graph, name))
    return any(kind.startswith(("Random", "Multinomial", "Bernoulli")) for kind in kinds)


def _observation(inputs: Ends, outputs: Ends, states: set[str]) -> str:
    possible = [name for name in inputs if name not in states]
    if len(possible) == 1:
        return possible[0]
    raise InputError(
        f"the graph takes {', '.join(inputs)} and gives {', '.join(outputs)}; name the observation "
        "with ,input=NAME, the action with ,output=NAME, and each input that is fed an output with "
        ",state=INPUT:OUTPUT+INPUT:OUTPUT"
    )


def _action(
    graph: GraphProto, inputs: Ends, outputs: Ends, pairs: dict[str, str], acted: Space
) -> str:
    """A constant is no action. A next state may be one as well, if it has an action's size."""
    if len(outputs) == 1:
        return next(iter(outputs))
    sizes = (1, acted.n) if isinstance(acted, Discrete) else (acted.low.size,)
    only_states = [made for given, made in pairs.items() if _size(inputs[given]) not in sizes]
    varying = dependants(graph.node, inputs)
    possible = [name for name in outputs if name in varying and name not in only_states]
    if len(possible) == 1:
        return possible[0]
    raise InputError(
        f"the graph gives {', '.join(outputs)}, and it is unclear which is the deterministic "
        "action; name it with ,output=NAME"
    )


def _size(end: ValueInfoProto) -> int:
    return math.prod(max(each.dim_value, 1) for each in end.type.tensor_type.shape.dim)


def _paired_by_cells(graph: GraphProto, inputs: list[str], outputs: list[str]) -> dict[str, str]:
    """The states that the same recurrent nodes take and give."""
    cells = [node for node in graph.node if node.op_type in CELLS]
    moving = [node for node in graph.node if node.op_type in _MOVING]
    # For each state of each node: the value that it takes, and those that have its next one.
    slots = [
        (given, dependants(moving, filter(None, [*node.output, "", ""][index + 1 : index + 2])))
        for node in cells
        for index, given in enumerate(node.input[FIRST_STATE : FIRST_STATE + 2])
    ]
    pairs = {}
    for name in inputs:
        reached = dependants(moving, [name])
        own = [given in reached for given, _ in slots]
        fed = [each for each in outputs if any(own) and own == [each in made for _, made in slots]]
        if len(fed) == 1:
            pairs[name] = fed[0]
    return pairs


def _paired_by_names(graph: GraphProto, inputs: list[str], outputs: list[str]) -> dict[str, str]:
    """The inputs whose next value an output's name says that it is. An echo is no next value."""
    reshaping = [node for node in graph.node if node.op_type in RESHAPING]
    pairs = {}
    for name in inputs:
        stem = [word for word in _words(name) if word not in _BEFORE]
        fed = [each for each in outputs if _is_next(_words(each), stem)]
        if len(fed) == 1 and fed[0] not in dependants(reshaping, [name]):
            pairs[name] = fed[0]
    return pairs


def _is_next(words: list[str], stem: list[str]) -> bool:
    """Ends that are only numbered, as input_1 and output_1, have no name in common."""
    rest = [word for word in words if word not in _AFTER]
    return rest == stem and rest != words and any(map(str.isalpha, stem))


def _words(name: str) -> list[str]:
    """PyTorch's h0 and hn are h_in and h_out."""
    name = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    if match := re.fullmatch("([hc])_?([0n])", name):
        return [match[1], "in" if match[2] == "0" else "out"]
    return re.findall(r"[a-z]+|\d+", name)


def _paired_by_user(text: object, inputs: list[str], outputs: list[str]) -> dict[str, str]:
    """A name may hold a colon itself, so each pair is looked up whole."""
    possible = {f"{given}:{made}": (given, made) for given in inputs for made in outputs}
    pairs = {}
    for part in filter(None, map(str.strip, str(text).split("+"))):
        if (pair := possible.get(re.sub(r"\s*:\s*", ":", part))) is None:
            raise InputError(
                f"cannot read the state {part!r}; write INPUT:OUTPUT, with an input beside the "
                f"observation ({', '.join(inputs) or 'it has none'}) and an output "
                f"({', '.join(outputs)})"
            )
        if pair[0] in pairs:
            raise InputError(f"state= names the input {pair[0]!r} twice; keep one")
        pairs[pair[0]] = pair[1]
    return pairs


def _read(graph: GraphProto, inputs: list[str], action: str, pairs: dict[str, str]) -> list[str]:
    """The inputs that an action depends on, now or by way of the state."""
    found: list[str] = []
    for _ in inputs:
        made = [action, *(pairs[name] for name in found if name in pairs)]
        needed = {name for node in nodes_for(graph, *made) for name in node.input} | {*made}
        found = [name for name in inputs if name in needed]
    return found


def _in_order(
    graph: GraphProto, given: ValueInfoProto, observed: tuple[int, ...]
) -> ValueInfoProto:
    """The input; or a flat one before it, if the graph orders the entries otherwise."""
    places = axes.places(observed, tuple(input_shape(given, observed)))
    if (places.ravel() == np.arange(places.size)).all():
        return given
    flat, order = f"rcjax/{given.name}", "rcjax/places"
    graph.initializer.append(numpy_helper.from_array(places, order))
    graph.node.insert(0, helper.make_node("Gather", [flat, order], [given.name]))
    return helper.make_tensor_value_info(flat, given.type.tensor_type.elem_type, [places.size])
