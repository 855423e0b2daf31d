"""Which of a graph's outputs is the action, and in which order it takes an observation."""

import dataclasses

import jax
import numpy as np
import onnx.parser
import pytest

import rcjax
from rcjax.policies import names
from tests.policies.test_importing import FREE, OBSERVATIONS, acted, graph, op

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
    mean = Neg (obs)
    Action = Tanh (obs)
    actions = Add (obs, noise)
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
    "outputs", ["y", "version y", "shape version y", "mean logStd Action", "value actions Action"]
)
def test_the_action_is_found_among_the_outputs(outputs, tmp_path):
    found = acted(giving(tmp_path, outputs), FREE)
    np.testing.assert_allclose(found, np.tanh(OBSERVATIONS), atol=1e-6)


@pytest.mark.parametrize(
    "outputs",
    ["y value", "mean logStd y", "actions mean", "actions value", "hidden deterministic_actions"],
)
def test_outputs_that_leave_a_doubt_are_listed(outputs, tmp_path):
    with pytest.raises(ValueError, match=f"gives {outputs.replace(' ', ', ')}, .* ,output=NAME"):
        rcjax.import_policy(giving(tmp_path, outputs), FREE)


def test_an_output_can_be_named(tmp_path):
    path = giving(tmp_path, "Action hidden y")
    np.testing.assert_allclose(acted(f"{path},output=hidden", FREE), OBSERVATIONS.clip(0))
    with pytest.raises(ValueError, match="did you mean hidden"):
        rcjax.import_policy(f"{path},output=hiden", FREE)


def ends(*listed):
    return (", ".join(f'float[1, 4] "{name}"' for name in each.split()) for each in listed)


def summing(folder, seen, last, action):
    """The action is the sum of all observations, if `last` is fed the action."""
    nodes = f'"{action}" = Add("{seen}", "{last}") value = Neg("{seen}")'
    return written(folder, *ends(f"{last} {seen}", f"value {action}"), nodes)


@pytest.mark.parametrize(
    ("names", "refusal", "options"),
    [
        ("obs prev_action action", r"\(value, action\).*=prev_action:", "state=prev_action:action"),
        ("obs u_in u_out", "gives value, u_out, .*output=NAME", "output=u_out"),
        ("x last y", "takes last, x and gives value, y", "state = last : y, OUTPUT=y"),
        ("in_0 in_1 out_1", "takes in_1, in_0", "input=in_0,output=out_1,state=in_1:out_1"),
        ("a/x:0 a/h:0 b/y:0", "input=NAME", "output=b/y:0,state=a/h:0:b/y:0"),
        ("3 5 8", "input=NAME", "output=8,state=5:8"),
    ],
)
def test_the_action_is_fed_back_only_where_that_is_said(names, refusal, options, tmp_path):
    path = summing(tmp_path, *names.split())
    with pytest.raises(ValueError, match=refusal):
        rcjax.import_policy(path, FREE)
    policy = rcjax.import_policy(f"{path},{options}", FREE)
    _, found = jax.lax.scan(policy, policy.initial_state, OBSERVATIONS)
    np.testing.assert_allclose(found, OBSERVATIONS.cumsum(0), atol=1e-4)


@pytest.mark.parametrize(
    ("inputs", "outputs", "nodes", "refusal"),
    [
        ("obs start", "action baseline", "action = Add(obs, start) baseline = Neg(start)", "start"),
        (
            "obs goal",
            "action goal_out",
            "action = Add(obs, goal) goal_out = Identity(goal)",
            "goal",
        ),
        ("obs prev_pay", "action pay", "action = Add(obs, prev_pay) pay = Neg(obs)", "prev_pay"),
        ("state x", "action next_state", "action = Add(state, x) next_state = Neg(action)", "x"),
        ("h x", "action z", "action = Neg(h) z = Neg(x)", "h, x"),
    ],
)
def test_an_input_that_may_be_no_state_is_refused(inputs, outputs, nodes, refusal, tmp_path):
    with pytest.raises(ValueError, match=f"the graph takes .*{refusal}.* ,state="):
        rcjax.import_policy(written(tmp_path, *ends(inputs, outputs), nodes), FREE)


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ("state=last", r"write INPUT:OUTPUT, .*\(last\) and an output \(value, action\)"),
        ("state=action:last", "cannot read the state 'action:last'"),
        ("state=obs:action", "cannot read the state"),
        ("state=none", "cannot read the state"),
        ("state=last:action+last:value", "'last' twice"),
        ("input=ob", "did you mean obs"),
    ],
)
def test_ends_that_the_graph_lacks_are_refused(options, refusal, tmp_path):
    with pytest.raises(ValueError, match=refusal):
        rcjax.import_policy(f"{summing(tmp_path, 'obs', 'last', 'action')},{options}", FREE)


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
    seen = np.random.default_rng(0).normal(size=observed).astype(np.float32)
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
