"""Graphs that are easy to misread, and what importing says when one is."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest

import rcjax
from rcjax.interop.onnx import operators as onnx_operators
from tests.policies.test_importing import (
    FLOAT,
    FREE,
    INT64,
    OBSERVATIONS,
    WEIGHTS,
    acted,
    graph,
    in_onnxruntime,
    op,
    sized,
)

CONSTANTS = {
    "cube": np.array([1, 2, 2]),
    "end": np.array([2**63 - 1]),
    "start": np.array([-(2**63)]),
    "none": np.array([], np.int64),
    "two": np.array(2),
    "off_on": np.array([0, 1], np.float32),
    "large": np.float32(1e5),
    "huge": np.float64(1e9),
}
RESHAPED = op("Reshape", "x", "_"), op("Tanh", "_")
CASES = {
    **{
        f"{kind}-{opset}": (opset, [op("Reshape", "x", "cube"), op(kind, "_")])
        for kind, opset in (("Softmax", 11), ("LogSoftmax", 11), ("Softmax", 13))
    },
    "slice-to-a-cast-end": (20, [op("Cast", "end", to=INT64), op("Slice", "x", [0], "_", [1])]),
    "slice-backwards": (20, [op("Slice", "x", [-1], "start", [1], [-1])]),
    "slice-back-from-before": (
        20,
        [op("Slice", "x", "start", "start", [1], [-1]), op("Add", "x", "_")],
    ),
    "no-limit": (
        20,
        [op("Cast", "x", to=INT64), op("Min", "_", "end"), op("Cast", "_", to=FLOAT)],
    ),
    "one-hot-out-of-range": (
        20,
        [
            op("Slice", "x", [0], [1], [1]),
            op("Cast", "_", to=INT64),
            op("Concat", "_", "_", axis=1),
            op("Mul", "_", [1, 3]),
            op("OneHot", "_", "two", "off_on"),
        ],
    ),
    "squeeze-no-axes": (20, [op("Squeeze", "x", "none"), op("Softmax", "_", axis=0)]),
    "max-of-a-shape": (20, [op("Shape", "x"), op("Max", "_", [1]), *RESHAPED]),
    "min-of-a-shape": (20, [op("Shape", "x"), op("Min", "_", "end"), *RESHAPED]),
    "clip-of-a-shape": (
        20,
        [op("Shape", "x"), op("Clip", "_", "two"), op("Min", "_", 0), *RESHAPED],
    ),
    "product-of-a-shape": (20, [op("Shape", "x"), op("ReduceProd", "_"), *RESHAPED]),
}


@pytest.mark.parametrize("name", CASES)
def test_corners_of_the_format_agree_with_onnxruntime(name, tmp_path):
    opset, operations = CASES[name]
    path = graph(tmp_path / "p.onnx", *operations, opset=opset, **CONSTANTS)
    np.testing.assert_allclose(acted(path, FREE), in_onnxruntime(path), atol=1e-5)


@pytest.mark.parametrize("shape", [(-1, 4), ("batch", "width"), (1, -1), ("width",), None])
def test_open_dimensions_take_one_observation(shape, tmp_path):
    path = graph(tmp_path / "p.onnx", op("MatMul", "x", "square"), shape=shape)
    np.testing.assert_allclose(acted(path, FREE), OBSERVATIONS @ WEIGHTS["square"], atol=1e-5)


def test_the_newest_opset_that_onnx_writes_is_checked_too(tmp_path):
    path = graph(tmp_path / "p.onnx", op("Tanh", "x"), opset=onnx.defs.onnx_opset_version())
    np.testing.assert_allclose(acted(path, FREE), np.tanh(OBSERVATIONS), atol=1e-5)


def test_ties_go_to_the_last_action_where_the_graph_says_so(tmp_path):
    choose = op("Relu", "x"), op("ArgMax", "_", axis=1, select_last_index=1)
    path = graph(tmp_path / "p.onnx", *choose, result=INT64)
    assert acted(path, sized(rcjax.Discrete(4)), -abs(OBSERVATIONS)).tolist() == [3] * 50


def test_a_misread_operator_is_named_by_its_first_node(tmp_path, monkeypatch):
    layers = op("Gemm", "x", "square"), op("Elu", "_"), op("Neg", "_"), op("Elu", "_")
    path = graph(tmp_path / "p.onnx", *layers)
    monkeypatch.setitem(onnx_operators.OPERATORS, "Elu", lambda x: jax.nn.elu(x, 1.1))
    with pytest.raises(ValueError, match="Elu node that gives '1' is the first to differ"):
        rcjax.import_policy(path, FREE)


def test_rounding_that_the_network_amplifies_is_no_mismatch(tmp_path, monkeypatch):
    layers = op("Sigmoid", "x"), op("Sub", "_", "half"), op("Mul", "_", "large"), op("Tanh", "_")
    path = graph(tmp_path / "p.onnx", *layers, **CONSTANTS)
    monkeypatch.setitem(onnx_operators.OPERATORS, "Sigmoid", lambda x: jax.nn.sigmoid(x) + 1e-7)
    assert 1e-3 < rcjax.import_policy(path, FREE)(jnp.zeros(4))[0] < 0.1


def test_a_graph_that_needs_64_bits_is_refused(tmp_path):
    wide = op("Cast", "x", to=onnx.TensorProto.DOUBLE), op("Add", "_", "huge")
    back = op("Abs", "_"), op("Sub", "_", "huge"), op("Cast", "_", to=FLOAT)
    with pytest.raises(ValueError, match=r"Sub node that gives '3' .* 32 bits"):
        rcjax.import_policy(graph(tmp_path / "p.onnx", *wide, *back, **CONSTANTS), FREE)


def test_a_graph_on_which_onnxruntime_contradicts_itself_is_the_same_or_refused(tmp_path):
    """It squeezes every axis for an empty list, but may work out shapes as if it squeezed none."""
    shaped = op("Squeeze", "x", "none"), op("Shape", "_"), op("Reshape", "x", "_")
    path = graph(tmp_path / "p.onnx", *shaped, op("Softmax", "_", axis=0), **CONSTANTS)
    if (in_onnxruntime(path) == 1).all():
        with pytest.raises(ValueError, match=r"Shape node .* shape \[1\] for \[2\]"):
            rcjax.import_policy(path, FREE)
    else:
        np.testing.assert_allclose(acted(path, FREE), in_onnxruntime(path), atol=1e-5)


def test_a_choice_along_the_wrong_axis_is_refused(tmp_path):
    for choose in ([op("ArgMax", "x")], [op("Softmax", "x", axis=0), op("ArgMax", "_", axis=1)]):
        path = graph(tmp_path / "p.onnx", *choose, result=INT64)
        with pytest.raises(ValueError, match=r"ArgMax node .* in onnxruntime"):
            rcjax.import_policy(path, sized(rcjax.Discrete(4)))


def test_graphs_that_cannot_be_run_name_the_cause_before_compiling(tmp_path, compilations):
    norm = "BatchNormalization", "x", *["vector"] * 4
    index = op("ArgMax", "x", axis=1, keepdims=0), op("Abs", "_")
    for operations, options, advice in [
        ([op(*norm, training_mode=1, outputs=3)], {}, "training mode"),
        ([op(*norm, outputs=5)], {"opset": 9}, "training mode"),
        ([op("RandomNormal", shape=[4]), op("Add", "x", "_")], {}, "operator RandomNormal"),
        ([*index, op("Slice", "x", [0], "_", [1])], {}, "Slice .* shapes are fixed"),
        ([op("MatMul", "x", "three")], {"shape": (1, "width")}, "MatMul node .* fails"),
        ([op("Relu", "x")], {"shape": ("batch", 2)}, r"shape \[1, 2\], not 4"),
        ([op("Add", "x", [1])], {}, "onnxruntime cannot run .*int64"),
    ]:
        with pytest.raises(ValueError, match=advice):
            rcjax.import_policy(graph(tmp_path / "p.onnx", *operations, **options), FREE)
    assert not compilations
