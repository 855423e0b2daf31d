"""Small random graphs, at old and new opsets, against onnxruntime."""

import math

import jax
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import rcjax
from rcjax.interop.onnx import check as onnx_check
from rcjax.interop.onnx.graph import Graph, untyped
from rcjax.interop.onnx.operators import CELLS, OPERATORS
from tests.policies.test_importing import FLOAT, GRAPHS, INT64, UNARY

LIMITS = [-(2**63), 2**63 - 1]


class Builder:
    """Each step adds nodes that take the last value, of float32, to another."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.opset = self.pick(9, 10, 11, 12, 13, 17, 18, 20)
        self.nodes, self.weights, self.last = [], [], "x"
        self.observed = tuple(self.random.integers(2, 5, self.pick(1, 2)).tolist())
        self.stated = [
            self.pick(1, -1, "batch"),
            *(self.pick(n, -1, f"w{n}") for n in self.observed),
        ]
        self.observations = self.floats(8, *self.observed)
        for _ in range(6):
            self.shape = self.in_onnxruntime(1).shape[1:]
            fitting = STEPS if self.shape and math.prod(self.shape) < 200 else [Builder.regroup]
            self.last = self.pick(*fitting)(self)

    def model(self):
        given = helper.make_tensor_value_info("x", FLOAT, self.stated)
        body = helper.make_graph(self.nodes, "random", [given], [untyped(self.last)], self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(body, opset_imports=opsets, ir_version=9).SerializeToString()

    def in_onnxruntime(self, count=None):
        options = onnx_check.onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnx_check.onnxruntime.InferenceSession(self.model(), options)
        return np.array([session.run(None, {"x": x[None]})[0] for x in self.observations[:count]])

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def floats(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)

    def axis(self, extra=0):
        """Negative axes came with opset 11."""
        rank = len(self.shape) + extra
        return int(self.random.integers(-rank if self.opset >= 11 else 0, rank))

    def node(self, kind, *inputs, outputs=1, **attributes):
        """Inputs that are no names become weights. Attributes that are None are left out."""
        names = []
        for each in inputs:
            if not isinstance(each, str):
                self.weights.append(
                    numpy_helper.from_array(np.array(each), f"w{len(self.weights)}")
                )
            names.append(each if isinstance(each, str) else self.weights[-1].name)
        made = [f"{len(self.nodes)}.{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, made, **attributes))
        return self.pick(*made)

    def moved(self, kind, since, lists, x=None, **attributes):
        """A node whose `lists` were attributes, until they became inputs at opset `since`."""
        if self.opset < since:
            return self.node(kind, x or self.last, **lists, **attributes)
        return self.node(kind, x or self.last, *lists.values(), **attributes)

    def activation(self):
        kind = self.pick(*(each for each in UNARY if each != "Gelu" or self.opset >= 20))
        options = {"alpha": self.pick(None, 0.3)} if kind in ("Elu", "LeakyRelu", "Selu") else {}
        if kind == "Gelu":
            options = {"approximate": self.pick("none", "tanh")}
        return self.node(
            kind, self.node("Tanh", self.last) if kind == "Exp" else self.last, **options
        )

    def power(self):
        positive = self.node("Add", self.node("Abs", self.last), np.float32(0.5))
        kind = self.pick("Log", "Pow", "Reciprocal", "Sqrt")
        return self.node(kind, positive, *[np.float32(self.pick(-1, 0.5, 2))] * (kind == "Pow"))

    def arithmetic(self):
        other = self.floats(*(self.pick(1, size) for size in self.shape[self.pick(0, -1) :]))
        kind = self.pick("Add", "Div", "Max", "Min", "Mul", "Sub")
        return self.node(kind, self.last, abs(other) + 0.5 if kind == "Div" else other)

    def clip(self):
        bounds = {"min": np.float32(-0.5), "max": np.float32(0.7)}
        return self.moved("Clip", 11, self.pick(bounds, {"min": bounds["min"]}))

    def product(self):
        if len(self.shape) != 2:
            return self.node("MatMul", self.last, self.floats(self.shape[-1], 3))
        a, b = self.pick(0, 1), self.pick(0, 1)
        weights = self.floats(*(self.shape[1 - a], 3)[:: -1 if b else 1])
        options = {"transA": a, "transB": b, "alpha": self.pick(None, 0.5), "beta": 2.0}
        return self.node("Gemm", self.last, weights, self.floats(3), **options)

    def convolution(self):
        sizes, groups = self.shape[-2:], self.pick(1, 2)
        image = self.node("Reshape", self.last, [1, -1, *sizes])
        image = self.node("Concat", image, self.node("Abs", image), axis=1)
        channels = 2 * math.prod(self.shape[:-2]) // groups
        kernel = self.floats(2, channels, *(min(size, self.pick(1, 2, 3)) for size in sizes))
        stated = {
            "pads": [self.pick(1, 2) for _ in 2 * sizes],
            "dilations": [self.pick(1, 2) for _ in sizes],
        }
        automatic = {"auto_pad": self.pick(None, "VALID", "SAME_UPPER", "SAME_LOWER")}
        strides = self.pick(None, [self.pick(1, 2) for _ in sizes])
        options = {"group": groups, "strides": strides, **self.pick(stated, automatic)}
        return self.node("Conv", image, kernel, *[self.floats(2)] * self.pick(0, 1), **options)

    def softmax(self):
        axis = self.pick(None, self.axis()) if len(self.shape) > 1 else 0
        return self.node(self.pick("Softmax", "LogSoftmax"), self.last, axis=axis)

    def norm(self):
        if self.opset >= 17 and self.pick(True, False):
            axis = self.axis()
            parts = self.floats(self.pick(1, 2), *self.shape[axis:])
            return self.node("LayerNormalization", self.last, *parts, axis=axis, epsilon=0.1)
        if len(self.shape) < 2:
            return self.last
        parts = abs(self.floats(4, self.shape[1]))
        return self.node("BatchNormalization", self.last, *parts, epsilon=0.1)

    def reduction(self):
        kind = "Reduce" + self.pick("LogSumExp", "Max", "Mean", "Sum")
        axes, since = (
            self.pick({}, *[{"axes": [self.axis()]}] * 3),
            13 if kind == "ReduceSum" else 18,
        )
        idle = self.pick(None, 1) if self.opset >= since else None
        return self.moved(kind, since, axes, keepdims=self.pick(None, 0), noop_with_empty_axes=idle)

    def regroup(self):
        """Also takes a scalar or a large value back to a few numbers."""
        flat = self.node("Gather", self.node("Reshape", self.last, [-1]), [0] * 6)
        return self.node("Reshape", self.node("Mul", flat, self.floats(6)), [1, 2, 3])

    def rearrange(self):
        match self.pick("Flatten", "Squeeze", "Unsqueeze", "Transpose", "Reshape", "Expand"):
            case "Flatten":
                return self.node("Flatten", self.last, axis=self.axis())
            case "Squeeze":
                ones = [i for i, size in enumerate(self.shape) if size == 1]
                return self.moved("Squeeze", 13, self.pick({}, {"axes": ones[:1]}) if ones else {})
            case "Unsqueeze":
                return self.moved("Unsqueeze", 13, {"axes": [self.axis(extra=1)]})
            case "Transpose":
                order = self.random.permutation(len(self.shape)).tolist()
                return self.node("Transpose", self.last, perm=self.pick(None, order))
            case "Reshape":
                return self.node("Reshape", self.node("Identity", self.last), [0, -1, 1])
        return self.node("Expand", self.last, [2, *[1] * len(self.shape)])

    def shape_arithmetic(self):
        shape = self.node("Shape", self.last)
        if self.opset >= 12:
            kind, limit = self.pick(("Max", [1]), ("Min", LIMITS[1:]), ("Clip", 0))
            shape = self.node(kind, shape, limit)
        rest = self.node("Div", self.node("Size", self.last), self.node("Gather", shape, [0]))
        cast = self.node("Cast", self.node("Concat", rest, [-1], axis=0), to=INT64)
        return self.node("Reshape", self.last, cast)

    def slice(self):
        axis = self.axis()
        if self.opset < 10:
            return self.node("Slice", self.last, starts=[-2], ends=LIMITS[1:], axes=[axis])
        step = self.pick(1, 2, -1, -2)
        start = self.pick(0, -1, -2, LIMITS[0], LIMITS[step < 0])
        end = self.node("Cast", [LIMITS[step > 0]], to=INT64)
        return self.node("Slice", self.last, [start], end, [axis], [step])

    def pieces(self):
        axis = self.axis()
        size = self.shape[axis]
        longer = self.node("Concat", self.last, self.node("Neg", self.last), axis=axis)
        if self.pick(True, False):
            indices = self.random.integers(-size if self.opset >= 11 else 0, size, self.pick(2, ()))
            return self.node("Gather", longer, indices, axis=axis)
        sizes = self.pick({}, {"split": [1, 2 * size - 1]})
        count = 2 if self.opset >= 18 and not sizes else None
        return self.moved("Split", 13, sizes, longer, outputs=2, axis=axis, num_outputs=count)

    def picks(self):
        if self.opset < 12:
            return self.last
        batch = self.pick(0, 1) if len(self.shape) > 1 else 0
        sizes = np.array(self.shape[batch : batch + self.pick(1, 2)])
        indices = self.random.integers(-sizes, sizes, (*self.shape[:batch], 3, len(sizes)))
        return self.node("GatherND", self.last, indices, batch_dims=batch)

    def whole_numbers(self):
        # The offset keeps values that are whole but for rounding from falling on either side.
        shifted = self.node("Add", self.node("Mul", self.last, np.float32(3)), np.float32(0.137))
        whole = self.node("Div", self.node("Cast", shifted, to=INT64), np.int64(self.pick(1, -2)))
        match self.pick("OneHot", "Where", "ArgMax"):
            case "OneHot":
                values = np.array([-1, 2], np.float32)
                return self.node("OneHot", whole, np.int64(3), values, axis=self.axis(extra=1))
            case "Where":
                return self.node("Where", self.node("Equal", whole, 0), self.last, np.float32(2))
        last = self.pick(0, 1) if self.opset >= 12 else None
        floats = self.node("Cast", whole, to=FLOAT)
        best = self.node("ArgMax", floats, axis=self.axis(), select_last_index=last)
        return self.node("Add", self.node("Cast", best, to=FLOAT), self.last)


STEPS = [
    *(Builder.activation, Builder.activation, Builder.arithmetic, Builder.clip, Builder.norm),
    *(Builder.pieces, Builder.power, Builder.product, Builder.rearrange, Builder.rearrange),
    *(Builder.reduction, Builder.shape_arithmetic, Builder.slice, Builder.softmax),
    *(Builder.convolution, Builder.picks, Builder.whole_numbers),
]
QUICK, MANY = range(24), range(24, 160)


def agree(seed):
    built = Builder(seed)
    graph, expected = Graph(built.model()), built.in_onnxruntime()
    found = jax.jit(jax.vmap(graph))(built.observations)
    shown = onnx.printer.to_text(graph.proto)
    np.testing.assert_allclose(found, expected.reshape(8, -1), 1e-3, 1e-4, err_msg=shown)
    return built, graph


@pytest.mark.parametrize("seed", QUICK)
def test_a_generated_graph_agrees_with_onnxruntime(seed):
    agree(seed)


@pytest.mark.long
def test_many_generated_graphs_agree_and_pass_the_check_of_an_import():
    kinds = {kind for operations in GRAPHS.values() for kind, *_ in operations}
    for seed in MANY:
        built, graph = agree(seed)
        onnx_check.compare(graph, rcjax.Box(np.full(built.observed, -np.inf), np.inf))
        kinds |= {node.op_type for node in built.nodes}
    assert kinds == OPERATORS.keys() - CELLS.keys()
