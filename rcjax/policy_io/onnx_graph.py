"""A feed-forward ONNX graph as a function from one observation to an action, or to its logits."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from rcjax._errors import InputError, summarise
from rcjax.policy_io.onnx_operators import OPERATORS, at_opset

MAX_BYTES = 10**8
_STANDARD_DOMAINS = ("", "ai.onnx")
_RECURRENT = {"GRU", "LSTM", "RNN"}
# Operators that pass their first input's values on.
_RESHAPING = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
# Operators that read no values, so that what they give is the same for every observation.
MEASURING = ("Shape", "Size")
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
    """Only the first output is computed. A last ArgMax is left off, since it has no gradient.

    Attributes:
        action: the name of the first output.
        output: the name of the value that is computed: the action, or its logits.
        chooser: the last ArgMax, if there is one.
        nodes: those that `output` depends on.
        varying: the names of the values that depend on the observation. Only these are traced.
    """

    def __init__(self, saved: bytes) -> None:
        model = onnx.load_from_string(saved)
        graph = self.proto = model.graph
        versions = [each.version for each in model.opset_import if each.domain in _STANDARD_DOMAINS]
        self.opset = max(versions, default=onnx.defs.onnx_opset_version())
        self.weights = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._makers = {name: node for node in graph.node for name in node.output}
        inputs = [each for each in graph.input if each.name not in self.weights]
        for recurrent in sorted({node.op_type for node in graph.node} & _RECURRENT):
            raise InputError(
                f"the graph is recurrent, with {recurrent}, and policies here keep no state; use a "
                "feed-forward one, which obs.history can show the past"
            )
        self.input, self.action = inputs[0], graph.output[0].name
        self.output, self.chooser = self.action, self._last(self.action, "ArgMax")
        # Among equal logits, rcjax chooses the first.
        if self.chooser and not attributes(self.chooser).get("select_last_index"):
            softmax = self._last(self.chooser.input[0], "Softmax", "LogSoftmax")
            self.output = (softmax or self.chooser).input[0]

        self.nodes, self.varying, unknown = nodes_for(graph, self.output), {self.input.name}, set()
        for node in self.nodes:
            if node.domain in _STANDARD_DOMAINS:
                node.domain = ""
            name = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
            varies = node.domain or name in _NEVER_CONSTANT or self.varying.intersection(node.input)
            if varies and name not in MEASURING:
                self.varying.update(filter(None, node.output))
                unknown |= {name} - OPERATORS.keys()
        if unknown:
            raise InputError(
                f"the ONNX operator {', '.join(sorted(unknown))} is not supported; export a "
                "deterministic, feed-forward policy without it, or write the policy in JAX"
            )

    @property
    def chooses(self) -> bool:
        return self.chooser is not None

    @property
    def ends_in_tanh(self) -> bool:
        return self._last(self.output, "Tanh", skipped=(*_RESHAPING, "Clip")) is not None

    def __call__(self, observation: jax.Array) -> jax.Array:
        given = observation.reshape(input_shape(self.input, observation.shape))
        given = OPERATORS["Cast"](given, self.input.type.tensor_type.elem_type)
        values: dict[str, Any] = {**self.weights, self.input.name: given}
        for node in self.nodes:
            values |= self.evaluate(node, values)
        return values[self.output].ravel()

    def evaluate(self, node: Any, values: Mapping[str, Any]) -> dict[str, Any]:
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

    def _in_jax(self, node: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        def argument(name: str) -> Any:
            value = _narrowed(values[name])
            return jnp.asarray(value) if name in self.varying else value

        keywords = attributes(node)
        if node.op_type == "Split":
            keywords["num_outputs"] = len(node.output)
        arguments = [argument(name) if name else None for name in node.input]
        made = at_opset(node.op_type, self.opset)(*arguments, **keywords)
        return dict(zip(node.output, made if isinstance(made, list) else [made], strict=False))

    def _folded(self, node: Any, values: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Shapes must be known while tracing, and in 64 bits, so onnx computes them in NumPy."""
        given = {name: values[name] for name in node.input if name}
        made = [*filter(None, node.output)]
        alone = helper.make_graph([node], "constant", [*map(untyped, given)], [*map(untyped, made)])
        results = ReferenceEvaluator(alone, opsets={"": self.opset}).run(None, given)
        return dict(zip(made, map(np.asarray, results), strict=True))

    def _last(self, name: str, *kinds: str, skipped: tuple[str, ...] = _RESHAPING) -> Any:
        """The node that makes a value, behind any that are `skipped`, if it is of these kinds."""
        node = self._makers.get(name)
        for _ in self._makers:  # bounded, in case a damaged graph has a cycle
            if node is None or node.op_type not in skipped:
                break
            node = self._makers.get(node.input[0])
        return node if node is not None and node.op_type in kinds else None


def input_shape(given: Any, observed: tuple[int, ...]) -> list[int]:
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


def nodes_for(graph: Any, *names: str) -> list[Any]:
    """The nodes that these values depend on, in the file's order."""
    needed, nodes = {*names}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
            nodes.append(node)
    return nodes[::-1]


def label(node: Any) -> str:
    """Nodes need not have names, but their outputs do."""
    known_by = repr(node.name) if node.name else f"that gives {node.output[0]!r}"
    return f"the {node.op_type} node {known_by}"


def attributes(node: Any) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def untyped(name: str) -> onnx.ValueInfoProto:
    return onnx.ValueInfoProto(name=name)


def _narrowed(value: Any) -> Any:
    """JAX has 32 bits. Exporters write INT64_MAX for "no limit", which would wrap round to -1."""
    if isinstance(value, np.ndarray) and value.dtype == np.int64:
        limits = np.iinfo(np.int32)
        return np.asarray(value.clip(limits.min, limits.max), np.int32)
    return value
