"""An ONNX graph in the making, for batches of any size."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

# The name of a value in the graph, or an array that does not depend on the graph's inputs.
Value = str | np.ndarray


class Builder:
    """`batched` names an input whose first axis is the batch."""

    def __init__(self, batched: str) -> None:
        self.nodes: list[Any] = []
        self.weights: list[Any] = []
        self._batched = batched

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._weight(each) for each in inputs]
        output = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def cast(self, value: Value, dtype: Any) -> str:
        return self.node("Cast", value, to=element_type(dtype))

    def shape(self, sizes: Sequence[Any]) -> Value:
        """A size that is not a number is the batch's."""
        if all(isinstance(size, int) for size in sizes):
            return whole(*sizes)
        parts = [whole(size) if isinstance(size, int) else self._batch for size in sizes]
        return self.node("Concat", *parts, axis=0)

    def reshape(self, value: Value, sizes: Sequence[Any]) -> str:
        return self.node("Reshape", value, whole(*(s if isinstance(s, int) else -1 for s in sizes)))

    @functools.cached_property
    def _batch(self) -> str:
        return self.node("Gather", self.node("Shape", self._batched), whole(0))

    def _weight(self, array: Any) -> str:
        name = f"weight_{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(array), name))
        return name


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def whole(*numbers: Any) -> np.ndarray:
    return np.array(numbers, np.int64)
