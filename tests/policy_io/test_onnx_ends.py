"""Which of a graph's outputs is the action, and in which order it takes an observation."""

import dataclasses

import jax
import numpy as np
import onnx.parser
import pytest

import rcjax
from rcjax.policy_io import names
from tests.policy_io.test_importing import FREE, OBSERVATIONS, RANDOM, acted, graph, op

NODES = """
    version = Constant <value = float[1] {3}> ()
    shape = Shape (obs)
    noise = RandomNormalLike (obs)
    sampled_actions = Add (obs, noise)
    value = Neg (obs)
    logStd = Abs (obs)
    hidden = Relu (obs)
    deterministic_actions = Tanh (obs)
    y = Tanh (obs)
    phase = Sin (clock)
"""


def written(folder, inputs, outputs, nodes, opset=17):
    head = f'<ir_version: 8, opset_import: ["" : {opset}]>'
    model = onnx.parser.parse_model(f"{head} policy ({inputs}) => ({outputs}) {{ {nodes} }}")
    onnx.save(model, folder / "policy.onnx")
    return folder / "policy.onnx"


def giving(folder, listed):
    outputs = ", ".join(f"float[1, 4] {name}" for name in listed.split())
    return written(folder, "float[1] clock, float[1, 4] obs", outputs, NODES)


@pytest.mark.parametrize(
    "outputs",
    [
        "version y",
        "shape version y",
        "value logStd y",
        "version sampled_actions deterministic_actions",
        "hidden deterministic_actions",
        "y hidden phase",
    ],
)
def test_the_action_is_found_among_the_outputs(outputs, tmp_path):
    found = acted(giving(tmp_path, outputs), FREE)
    np.testing.assert_allclose(found, np.tanh(OBSERVATIONS), atol=1e-6)


def test_outputs_that_leave_a_doubt_are_listed_and_one_can_be_named(tmp_path):
    for outputs in ("version sampled_actions", "version hidden y"):
        with pytest.raises(
            ValueError, match=f"gives {outputs.replace(' ', ', ')}, .* ,output=NAME"
        ):
            rcjax.import_policy(path := giving(tmp_path, outputs), FREE)
    np.testing.assert_allclose(acted(f"{path},output=hidden", FREE), OBSERVATIONS.clip(0))
    with pytest.raises(ValueError, match="did you mean hidden"):
        rcjax.import_policy(f"{path},output=hiden", FREE)


def seeing(shape):
    box = rcjax.Box(np.full(shape, -np.inf), np.inf)
    flat = rcjax.Box(box.low.ravel(), np.inf)
    return dataclasses.replace(FREE, observation_space=box, action_space=flat)


@pytest.mark.parametrize(
    ("observed", "taken", "order"),
    [
        ((5, 5, 3), (1, 3, 5, 5), (2, 0, 1)),
        ((3, 4, 5), ("batch", 4, 5, 3), (1, 2, 0)),
        ((4, 3), (1, 3, 4), (1, 0)),
        ((5, 4, 1), (1, 1, 5, 4), (0, 1, 2)),
        ((2, 3, 4), (1, 6, 4), (0, 1, 2)),
    ],
)
def test_axes_in_another_order_are_moved(observed, taken, order, tmp_path):
    path = graph(tmp_path / "p.onnx", op("Flatten", "x"), shape=taken)
    seen = RANDOM.normal(size=observed).astype(np.float32)
    found = rcjax.import_policy(path, seeing(observed))(seen)
    np.testing.assert_array_equal(found, seen.transpose(order).ravel())


@pytest.mark.parametrize("taken", [(1, 3, 2, 4), (1, 4, 6), (1, 4, "height", "width")])
def test_axes_in_an_unclear_order_are_refused(taken, tmp_path):
    path = graph(tmp_path / "p.onnx", op("Flatten", "x"), shape=taken)
    with pytest.raises(ValueError, match=r"shape \(2, 3, 4\), so the order"):
        rcjax.import_policy(path, seeing((2, 3, 4)))


def test_a_length_has_a_gradient_at_the_origin(tmp_path):
    path = graph(tmp_path / "p.onnx", op("ReduceL2", "x", [1]), op("Add", "x", "_"))
    slope = jax.jacobian(names.read(path, FREE).function)(np.zeros(4, np.float32))
    np.testing.assert_array_equal(slope, np.eye(4))
