"""Compares rcjax's reading of an ONNX graph with onnxruntime's, and finds the node at fault."""

import os
from typing import Any

import jax
import numpy as np
import onnx
from onnx import helper

from rcjax._errors import InputError, summarise
from rcjax.core import backend
from rcjax.core.spaces import Space
from rcjax.interop import samples
from rcjax.interop.onnx.graph import Graph, attributes, input_shape, label, nodes_for, untyped

# Unless this is set before it loads, onnxruntime reports its use to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

# Outputs this close agree. Others are examined node by node, in at most so many observations.
OUTPUT_TOLERANCE = 1e-5
EXAMINED = 8
# Of one node's largest output.
NODE_TOLERANCE = 1e-3
# The first that onnxruntime supports.
OLDEST_OPSET = 7
_ADVICE = "export the policy without that node, or write it in JAX"


def compare(graph: Graph, space: Space) -> None:
    """Raises `InputError` unless the graph acts as in onnxruntime on samples of `space`.

    A network can amplify rounding without limit. So a difference in the output counts only if
    some node, given onnxruntime's own inputs, does not give its outputs. Likewise a graph with a
    state takes each step of two episodes from onnxruntime's state, and must give its next one.
    """
    _refuse_training(graph)
    observations = samples.observations(space)
    if graph.states:
        steps = max(samples.COUNT, len(observations))
        observations = np.resize(observations, (steps, *space.shape))
    reference = _Reference(graph, space.shape)
    observations, states, expected, actions = reference.play(observations)
    with backend.numerics():
        found = jax.jit(jax.vmap(graph.step))(states, observations)
        pairs = zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True)
        gaps = np.max([[*map(_gap, np.asarray(ours), theirs)] for ours, theirs in pairs], 0)
        for index in np.argsort(-gaps)[:EXAMINED]:
            if gaps[index] > OUTPUT_TOLERANCE:
                state = {name: each[index] for name, each in states.items()}
                _examine(graph, reference.values(state, observations[index]))
    if graph.chooser and graph.output != graph.action:
        for logits, action in zip(expected[1], actions, strict=True):
            _check_choice(graph.chooser, logits, action)


def outputs(saved: bytes, *inputs: np.ndarray) -> list[np.ndarray]:
    """What onnxruntime makes of a whole file. Inputs beyond the file's own are left out."""
    try:
        session = _session(saved)
        names = [each.name for each in session.get_inputs()]
        return session.run(None, dict(zip(names, inputs, strict=False)))
    except Exception as error:
        raise _unusable(error) from error


def _session(saved: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # its errors are raised too
    return onnxruntime.InferenceSession(saved, options, ["CPUExecutionProvider"])


class _Reference:
    """The nodes behind the action in onnxruntime, with each value as an output."""

    def __init__(self, graph: Graph, observed: tuple[int, ...]) -> None:
        self._graph, self._shape = graph, input_shape(graph.input, observed)
        ends = graph.action, *graph.states.values()
        nodes, inputs = nodes_for(graph.proto, *ends), {x.name: x for x in graph.proto.input}
        shapes = {graph.input.name: self._shape} | {k: v.shape for k, v in graph.zeros.items()}
        kinds = {name: inputs[name].type.tensor_type.elem_type for name in shapes}
        self._types = {name: helper.tensor_dtype_to_np_dtype(kind) for name, kind in kinds.items()}
        made = [name for node in nodes for name in node.output if name]
        self._names = [*dict.fromkeys([*made, graph.output, *ends])]
        given = [helper.make_tensor_value_info(name, kinds[name], shapes[name]) for name in shapes]
        body = helper.make_graph(
            nodes, "policy", given, [*map(untyped, self._names)], graph.proto.initializer
        )
        try:
            # onnx writes versions that onnxruntime has yet to accept, so state the oldest that
            # means the same.
            since = [onnx.defs.get_schema(n.op_type, graph.opset).since_version for n in nodes]
            opsets = [helper.make_opsetid("", min(graph.opset, max([OLDEST_OPSET, *since])))]
            version = max(helper.find_min_ir_version_for(opsets), onnx.IR_VERSION_2019_1_22)
            model = helper.make_model(body, opset_imports=opsets, ir_version=version)
            self._session = _session(model.SerializeToString())
        except Exception as error:
            raise _unusable(error) from error

    def values(self, state: dict[str, np.ndarray], observation: np.ndarray) -> dict[str, Any]:
        given = {**state, self._graph.input.name: np.reshape(observation, self._shape)}
        given = {name: np.array(each, self._types[name]) for name, each in given.items()}
        return given | dict(zip(self._names, self._session.run(self._names, given), strict=True))

    def play(self, observations: np.ndarray) -> tuple[Any, ...]:
        """Two episodes, of the observations that it takes, which a table may limit.

        For each step: the observation, the state, what `Graph.step` should give, and the action.
        """
        graph, rows, errors = self._graph, [], []
        for episode in np.array_split(observations, 2):
            state = graph.zeros
            for observation in episode:
                try:
                    values = self.values(state, observation)
                except Exception as error:
                    errors.append(error)
                    continue
                following = {name: values[made] for name, made in graph.states.items()}
                output, action = values[graph.output].ravel(), values[graph.action].ravel()
                rows.append((observation, state, (following, output), action))
                state = following
        if not rows:
            raise _unusable(errors[0]) from errors[0]
        return jax.tree.map(lambda *steps: np.array(steps), *rows)


def _unusable(error: Exception) -> InputError:
    return InputError(
        f"onnxruntime cannot run the graph ({summarise(error)}); export it again, in float32 and "
        f"with opset {OLDEST_OPSET} or later"
    )


def _refuse_training(graph: Graph) -> None:
    for node in graph.nodes:
        # Before opset 14, only its further outputs show the mode.
        if node.op_type == "BatchNormalization" and (
            attributes(node).get("training_mode") or any(node.output[1:])
        ):
            raise InputError(
                f"{label(node)} is in training mode, where an action depends on the rest of the "
                "batch; export the policy in evaluation mode"
            )


def differences(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Equal infinities agree, and so do two NaNs."""
    found, expected = found.astype(float), expected.astype(float)
    with np.errstate(invalid="ignore"):
        errors = np.nan_to_num(abs(found - expected), nan=np.inf, posinf=np.inf)
    return np.where((found == expected) | (np.isnan(found) & np.isnan(expected)), 0.0, errors)


def _largest(values: np.ndarray) -> float:
    return float(abs(values[np.isfinite(values)].astype(float)).max(initial=0))


def _gap(found: np.ndarray, expected: np.ndarray) -> float:
    if found.shape != expected.shape:
        return np.inf
    return differences(found, expected).max(initial=0) / (1 + _largest(expected))


def _examine(graph: Graph, expected: dict[str, np.ndarray]) -> None:
    values = graph.weights | expected
    for node in graph.nodes:
        floats = [
            values[name]
            for name in node.input
            if name in graph.varying and values[name].dtype.kind == "f"
        ]
        if not all(map(_ordinary, floats)):
            continue
        # Terms that cancel leave the rounding error of the terms.
        errors = [100 * float(np.finfo(x.dtype).eps) * _largest(x) for x in floats]
        rounding = max(errors, default=0)
        for name, found in graph.evaluate(node, values).items():
            if name and (difference := _difference(np.asarray(found), values[name], rounding)):
                wide = values[name].dtype.itemsize == 8 and name in graph.varying
                raise InputError(
                    f"{label(node)} is the first to differ from onnxruntime: it gives {difference}"
                    f"{', and rcjax computes in 32 bits' if wide else ''}; {_ADVICE}"
                )


def _ordinary(values: np.ndarray) -> bool:
    """ONNX leaves open what a NaN gives, and XLA takes a subnormal number for zero."""
    return bool(np.all((values == 0) | (abs(values) >= np.finfo(values.dtype).smallest_normal)))


def _difference(found: np.ndarray, expected: np.ndarray, rounding: float) -> str | None:
    if found.shape != expected.shape:
        return f"shape {[*found.shape]} for {[*expected.shape]}"
    errors, allowed = differences(found, expected), 0.0
    if expected.dtype.kind == "f":
        allowed = NODE_TOLERANCE * _largest(expected) + OUTPUT_TOLERANCE + rounding
    if errors.max(initial=0) <= allowed:
        return None
    return f"{found.flat[errors.argmax()]:.6g} for {expected.flat[errors.argmax()]:.6g}"


def _check_choice(chooser: onnx.NodeProto, logits: np.ndarray, action: np.ndarray) -> None:
    """The nodes that were left off must choose the largest logit. A softmax may round it away."""
    if not np.isfinite(logits.max()):
        return
    best = np.flatnonzero(logits >= logits.max() - NODE_TOLERANCE)
    if action.size != 1 or action[0] not in best:
        raise InputError(
            f"{label(chooser)} gives {action[:8].tolist()} in onnxruntime, but the largest "
            f"of its {logits.size} logits is number {logits.argmax()}; export a policy that makes "
            "one choice, along the axis of the actions"
        )
