"""An ONNX graph as a function from one observation to an action, or to its logits."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from rcjax._errors import InputError, summarise
from rcjax.core.networks.recurrent import Recurrent
from rcjax.interop.onnx.operators import CELLS, FIRST_STATE, OPERATORS, at_opset

MAX_BYTES = 10**8
_STANDARD_DOMAINS = ("", "ai.onnx")
# Operators that pass their first input's values on.
RESHAPING = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
# Operators that read no values, so that what they give is the same for every observation.
_MEASURING = ("Shape", "Size")
# Constant inputs do not make these constant: they draw at random, or read any value of the graph.
_NEVER_CONSTANT = (
    *("Bernoulli", "Dropout", "If", "Loop", "Multinomial", "RandomNormal", "RandomNormalLike"),
    *("RandomUniform", "RandomUniformLike", "Scan", "SequenceMap"),
)


def read(path: Path) -> bytes:
    """The file, with the weights that an exporter may have put beside it."""
    try:
        _check_size(path, path.stat().st_size)
        model = onnx.load(path, "protobuf", load_external_data=False)
        _check_size(path, sum(4 * math.prod(each.dims) for each in model.graph.initializer))
        external_data_helper.load_external_data_for_model(model, str(path.parent))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot read {path} as ONNX ({summarise(error)})") from error
    return model.SerializeToString()


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds over {MAX_BYTES // 10**6} MB; use a smaller network")


class Graph:
    """The observation and the action come first, and then the states, paired in order.

    A last ArgMax is left off, since it has no gradient.

    Attributes:
        action: the name of the first output.
        output: the name of the value that is computed: the action, or its logits.
        chooser: the last ArgMax, if there is one.
        states: for each further input, the name of the output that is its next value.
        zeros: the state in which an episode starts, by the inputs' names.
        nodes: those that `output` and the next state depend on.
        varying: the names of the values that depend on the inputs. Only these are traced.
    """

    def __init__(self, saved: bytes) -> None:
        model = onnx.load_from_string(saved)
        graph = self.proto = model.graph
        versions = [each.version for each in model.opset_import if each.domain in _STANDARD_DOMAINS]
        self.opset = max(versions, default=onnx.defs.onnx_opset_version())
        self.weights = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._makers = {name: node for node in graph.node for name in node.output}
        inputs = [each for each in graph.input if each.name not in self.weights]
        self.input, self.action = inputs[0], graph.output[0].name
        self.states = {x.name: y.name for x, y in zip(inputs[1:], graph.output[1:], strict=False)}
        self.zeros = {each.name: _zeros(each) for each in inputs[1:]}
        self.output, self.chooser = self.action, self._last(self.action, "ArgMax")
        # Among equal logits, rcjax chooses the first.
        if self.chooser and not attributes(self.chooser).get("select_last_index"):
            softmax = self._last(self.chooser.input[0], "Softmax", "LogSoftmax")
            self.output = (softmax or self.chooser).input[0]

        self.nodes = nodes_for(graph, self.output, *self.states.values())
        self.varying, unknown = {each.name for each in inputs}, set()
        self._remembered = dependants(self.nodes, self.states)
        for node in self.nodes:
            if node.domain in _STANDARD_DOMAINS:
                node.domain = ""
            name = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
            varies = node.domain or name in _NEVER_CONSTANT or self.varying.intersection(node.input)
            if varies and name not in _MEASURING:
                self.varying.update(filter(None, node.output))
                unknown |= {name} - OPERATORS.keys()
        if unknown:
            raise InputError(
                f"the ONNX operator {', '.join(sorted(unknown))} is not supported; export a "
                "deterministic policy without it, or write the policy in JAX"
            )

    @property
    def ends_in_tanh(self) -> bool:
        return self._last(self.output, "Tanh", skipped=(*RESHAPING, "Clip")) is not None

    def policy(self) -> "Graph | Recurrent":
        return Recurrent(self.step, self.zeros) if self.states else self

    def __call__(self, observation: jax.Array) -> jax.Array:
        return self.step({}, observation)[1]

    def step(self, state: dict[str, Any], observation: jax.Array) -> tuple[dict[str, Any], Any]:
        given = observation.reshape(input_shape(self.input, observation.shape))
        given = OPERATORS["Cast"](given, self.input.type.tensor_type.elem_type)
        values: dict[str, Any] = {**self.weights, **state, self.input.name: given}
        for node in self.nodes:
            if node.op_type in CELLS and len(values[node.input[0]]) == 1:
                self._check_memory(node)
            values |= self.evaluate(node, values)
        for name, following in self.states.items():
            if (shape := values[following].shape) != self.zeros[name].shape:
                raise InputError(
                    f"the state {name!r} has shape {[*self.zeros[name].shape]}, and its next "
                    f"value {following!r} has {[*shape]}; export them alike"
                )
        following = {name: jnp.asarray(values[made]) for name, made in self.states.items()}
        return following, values[self.output].ravel()

    def _check_memory(self, node: onnx.NodeProto) -> None:
        """An exporter makes constants of the state that a module keeps in buffers."""
        starts = [*node.input[FIRST_STATE:], "", ""][: 1 + (node.op_type == "LSTM")]
        if not self._remembered.issuperset(starts):
            raise InputError(
                f"{label(node)} would forget its state at every step; export that state as inputs "
                "and outputs, as docs/policies.md shows"
            )

    def evaluate(self, node: onnx.NodeProto, values: Mapping[str, Any]) -> dict[str, Any]:
        """The node's outputs by name, from the `values` before it."""
        try:
            if self.varying.intersection(node.input):
                return self._in_jax(node, values)
            return self._folded(node, values)
        except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError) as error:
            raise InputError(
                f"{label(node)} takes a shape or an axis from the observation's values; export "
                "a policy whose shapes are fixed"
            ) from error
        except Exception as error:
            raise InputError(f"{label(node)} fails ({summarise(error)})") from error

    def _in_jax(self, node: onnx.NodeProto, values: Mapping[str, Any]) -> dict[str, Any]:
        def argument(name: str) -> Any:
            value = _narrowed(values[name])
            return jnp.asarray(value) if name in self.varying else value

        keywords = attributes(node)
        if node.op_type == "Split":
            keywords["num_outputs"] = len(node.output)
        arguments = [argument(name) if name else None for name in node.input]
        made = at_opset(node.op_type, self.opset)(*arguments, **keywords)
        return dict(zip(node.output, made if isinstance(made, list) else [made], strict=False))

    def _folded(self, node: onnx.NodeProto, values: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Shapes must be known while tracing, and in 64 bits, so onnx computes them in NumPy."""
        given = {name: values[name] for name in node.input if name}
        made = [*filter(None, node.output)]
        alone = helper.make_graph([node], "constant", [*map(untyped, given)], [*map(untyped, made)])
        results = ReferenceEvaluator(alone, opsets={"": self.opset}).run(None, given)
        return dict(zip(made, map(np.asarray, results), strict=True))

    def _last(
        self, name: str, *kinds: str, skipped: tuple[str, ...] = RESHAPING
    ) -> onnx.NodeProto | None:
        """The node that makes a value, behind any that are `skipped`, if it is of these kinds."""
        node = self._makers.get(name)
        for _ in self._makers:  # bounded, in case a damaged graph has a cycle
            if node is None or node.op_type not in skipped:
                break
            node = self._makers.get(node.input[0])
        return node if node is not None and node.op_type in kinds else None


def input_shape(given: onnx.ValueInfoProto, observed: tuple[int, ...]) -> list[int]:
    """The input's shape for one observation, with the dimensions that the file leaves open."""
    tensor, size = given.type.tensor_type, math.prod(observed)
    if not tensor.HasField("shape"):
        return [1, *observed]
    stated = [each.dim_value if each.dim_value > 0 else None for each in tensor.shape.dim]
    shape = [each or 1 for each in stated]
    padded = [*[1] * (len(stated) - len(observed)), *observed]
    if len(stated) > len(observed) and all(
        each in (None, wanted) for each, wanted in zip(stated, padded, strict=True)
    ):
        return padded
    # The first of several dimensions is the batch, which must not take up a misfit.
    widths = [i for i, each in enumerate(stated) if not each and (i or len(stated) == 1)]
    if widths and size % math.prod(shape) == 0:
        shape[widths[-1]] = size // math.prod(shape)
    if math.prod(shape) != size:
        raise InputError(f"the graph takes shape {shape}, not {size} observations")
    return shape


def nodes_for(graph: onnx.GraphProto, *names: str) -> list[onnx.NodeProto]:
    """The nodes that these values depend on, in the file's order."""
    needed, nodes = {*names}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
            nodes.append(node)
    return nodes[::-1]


def dependants(nodes: Iterable[onnx.NodeProto], names: Iterable[str]) -> set[str]:
    """These values, and those that depend on more than their shapes."""
    found = {*names}
    for node in nodes:
        if node.op_type not in _MEASURING and found.intersection(node.input):
            found.update(filter(None, node.output))
    return found


def _zeros(given: onnx.ValueInfoProto) -> np.ndarray:
    """One dimension may be left open, for the batch."""
    tensor = given.type.tensor_type
    stated = [each.dim_value for each in tensor.shape.dim]
    if not tensor.HasField("shape") or sum(size <= 0 for size in stated) > 1:
        raise InputError(f"the state {given.name!r} has no fixed shape; export it with one")
    if 4 * math.prod(shape := [max(size, 1) for size in stated]) > MAX_BYTES:
        raise InputError(f"the state {given.name!r} is too large; use a smaller network")
    return OPERATORS["Cast"](np.zeros(shape), tensor.elem_type)


def label(node: onnx.NodeProto) -> str:
    """Nodes need not have names, but their outputs do."""
    known_by = repr(node.name) if node.name else f"that gives {node.output[0]!r}"
    return f"the {node.op_type} node {known_by}"


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def untyped(name: str) -> onnx.ValueInfoProto:
    return onnx.ValueInfoProto(name=name)


def _narrowed(value: Any) -> Any:
    """JAX has 32 bits. Exporters write INT64_MAX for "no limit", which would wrap round to -1."""
    if isinstance(value, np.ndarray) and value.dtype == np.int64:
        limits = np.iinfo(np.int32)
        return np.asarray(value.clip(limits.min, limits.max), np.int32)
    return value
