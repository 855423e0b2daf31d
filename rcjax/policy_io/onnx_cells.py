"""ONNX's recurrent operators in JAX. A policy's sequences are short, so they are unrolled."""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

# The default activations of each.
CELLS = {"LSTM": ("Sigmoid", "Tanh", "Tanh"), "GRU": ("Sigmoid", "Tanh"), "RNN": ("Tanh",)}
# A node's inputs from this one on are its state, as are its outputs after the first.
FIRST_STATE = 5
_KNOWN = {"hidden_size", "direction", "activations", "clip", "linear_before_reset"}


def operator(kind: str, operators: Mapping[str, Callable]) -> Callable[..., list[Any]]:
    """`operators` has the activations."""

    def run(*inputs: Any, **attributes: Any) -> list[Any]:
        padded: list[Any] = [*inputs, *[None] * (8 - len(inputs))]
        x, weights, recurrence, biases, lengths, *rest = padded
        for name in (name for name in attributes.keys() - _KNOWN if attributes[name]):
            raise ValueError(f"its {name} is not supported")
        if lengths is not None and (np.asarray(lengths) != len(x)).any():
            raise ValueError("its sequences have lengths of their own")
        count, size, limit = len(weights), recurrence.shape[-1], attributes.get("clip")
        names = [each.decode() for each in attributes.get("activations", ())] or CELLS[kind] * count
        functions = [
            lambda x, name=name: operators[name](jnp.clip(x, -limit, limit) if limit else x)
            for name in names
        ]
        if kind == "LSTM":  # the cell's own value is never clipped
            functions[2::3] = [operators[name] for name in names[2::3]]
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


def _lstm(gates: Any, cell: Any, peepholes: Any, functions: list[Callable]) -> list[Any]:
    gate, candidate, output = functions[:3]
    enter, leave, keep, new = jnp.split(gates, 4, -1)
    peeps = (0, 0, 0) if peepholes is None else jnp.split(peepholes, 3)
    cell = gate(keep + peeps[2] * cell) * cell + gate(enter + peeps[0] * cell) * candidate(new)
    return [gate(leave + peeps[1] * cell) * output(cell), cell]


def _gru(
    given: Any, hidden: Any, recurrence: Any, bias: Any, functions: list[Callable], is_linear: Any
) -> list[Any]:
    gate, candidate = functions[:2]
    inputs, matrices, biases = jnp.split(given, 3, -1), jnp.split(recurrence, 3), jnp.split(bias, 3)
    keep, reset = (gate(inputs[at] + hidden @ matrices[at].T + biases[at]) for at in (0, 1))
    if is_linear:
        recalled = reset * (hidden @ matrices[2].T + biases[2])
    else:
        recalled = (reset * hidden) @ matrices[2].T + biases[2]
    return [(1 - keep) * candidate(inputs[2] + recalled) + keep * hidden]
