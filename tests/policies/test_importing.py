import functools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import rcjax
from rcjax.interop.onnx.check import onnxruntime  # with its telemetry off
from tests.probes import aim, quiz

FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
RANDOM = np.random.default_rng(0)
OBSERVATIONS = RANDOM.normal(size=(50, 4)).astype(np.float32)
WEIGHTS = {
    "square": RANDOM.normal(size=(4, 4)).astype(np.float32) / 2,
    "three": RANDOM.normal(size=(3, 4)).astype(np.float32),
    "vector": RANDOM.uniform(0.5, 1.5, 4).astype(np.float32),
    "half": np.float32(0.5),
    "one": np.float32(1),
    **{str(ints): np.array(ints) for ints in ([0], [1], [4], [-1], [0, -1], [3, 0, 0, 2], [1, 3])},
    "[1, 4]": np.array([1, 4]),
}


def sized(actions):
    box = rcjax.Box(np.full(4, -np.inf), np.inf)
    return rcjax.Task(
        reset=print, step=print, observation_space=box, action_space=actions, horizon=1
    )


FREE = sized(rcjax.Box(np.full(4, -np.inf), np.inf))


def op(kind, *inputs, outputs=1, **attributes):
    return kind, [str(each) for each in inputs], outputs, attributes


def graph(path, *operations, inputs=("x",), result=FLOAT, opset=20, shape=(1, 4), **weights):
    """The input `_` is the output before, and `0`, `1`, … are those of each operation."""
    nodes, weights = [], WEIGHTS | weights
    for index, (kind, given, outputs, attributes) in enumerate(operations):
        given = [str(index - 1) if name == "_" else name for name in given]
        made = [str(index), *(f"{index}.{more}" for more in range(1, outputs))]
        nodes.append(helper.make_node(kind, given, made, **attributes))
    used = {name for node in nodes for name in node.input}
    body = helper.make_graph(
        nodes,
        "policy",
        [helper.make_tensor_value_info(name, FLOAT, shape) for name in inputs],
        [helper.make_tensor_value_info(nodes[-1].output[0], result, None)],
        [numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items() if k in used],
    )
    onnx.save(
        helper.make_model(body, opset_imports=[helper.make_opsetid("", opset)], ir_version=9), path
    )
    return path


def in_onnxruntime(path, observations=OBSERVATIONS):
    session = onnxruntime.InferenceSession(path)
    return np.array([session.run(None, {"x": row[None]})[0].ravel() for row in observations])


def acted(policy, task, observations=OBSERVATIONS):
    return np.asarray(jax.vmap(rcjax.import_policy(policy, task))(observations))


UNARY = "Abs Elu Erf Exp Gelu LeakyRelu Neg Relu Selu Sigmoid Softplus Softsign Tanh".split()  # noqa: SIM905
RARER = "Atan Ceil Celu Cos Cosh Floor HardSigmoid HardSwish Mish Round Sign Sin Sinh Tan".split()  # noqa: SIM905
ORDERS = "Greater", "GreaterOrEqual", "Less", "LessOrEqual"
GRAPHS = {
    **{kind: [op(kind, "x")] for kind in UNARY},
    "rarer": [*(op(kind, "x") for kind in RARER), op("Sum", *range(len(RARER)))],
    "arcs": [op("Softsign", "x"), op("Asin", 0), op("Acos", 0), op("Div", 1, 2)],
    "PRelu": [op("PRelu", "x", "vector")],
    "Mod": [op("Mod", "x", "vector", fmod=1)],
    "Einsum": [op("Einsum", "x", "square", equation="bi,ji->bj")],
    "Tile": [op("ArgMin", "x", axis=1), op("Tile", "_", [1, 4]), op("Cast", "_", to=FLOAT)],
    "logic": [
        op("Round", "x"),
        *(op(kind, 0, "one") for kind in ORDERS),
        *(op("Not", 1), op("And", "_", 2), op("Or", "_", 3), op("Xor", "_", 1), op("Xor", "_", 4)),
        op("Where", "_", "x", 0),
    ],
    **{kind: [op(kind, "x", "vector")] for kind in ("Add", "Div", "Max", "Min", "Mul", "Sub")},
    "Gemm": [op("Gemm", "x", "square", "vector", transB=1, alpha=0.5, beta=2.0)],
    "powers": [
        op("Exp", "x"),
        op("Pow", "_", "half"),
        *(op(k, "_") for k in ("Sqrt", "Reciprocal", "Log")),
    ],
    "Clip": [op("Clip", "x", "", "half")],
    "softmaxes": [op("Softmax", "x"), op("LogSoftmax", "_"), op("MatMul", "_", "square")],
    "norms": [
        op("LayerNormalization", "x", "vector", "vector"),
        op("BatchNormalization", "_", *["vector"] * 4),
    ],
    **{
        f"Reduce{kind}": [op(f"Reduce{kind}", "x", [1]), op("Sub", "x", "_")]
        for kind in ("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
    },
    "shapes": [
        op("Shape", "x"),
        op("Unsqueeze", "x", [0]),
        op("Transpose", "_", perm=[2, 0, 1]),
        op("Squeeze", "_", [1]),
        op("Flatten", "_", axis=0),
        op("Reshape", "_", [0, -1]),
        op("Expand", "_", 0),
        op("Gather", "_", [3, 0, 0, 2], axis=1),
    ],
    "pieces": [
        op("Split", "x", [1, 3], axis=1, outputs=2),
        op("Slice", "x", [1], [4], [-1]),
        op("Concat", "_", 0, axis=1),
    ],
    "choices": [op("Relu", "x"), op("Equal", "_", "x"), op("Where", "_", "vector", "x")],
}


@pytest.mark.parametrize("name", GRAPHS)
def test_operators_agree_with_onnxruntime(name, tmp_path):
    path = graph(tmp_path / "policy.onnx", *GRAPHS[name])
    np.testing.assert_allclose(acted(path, FREE), in_onnxruntime(path), rtol=1e-5, atol=1e-5)


def test_a_last_argmax_is_left_off_so_that_gradients_pass(tmp_path):
    from rcjax.policies import names

    choose = op("Gemm", "x", "three", transB=1), op("Softmax", "_"), op("ArgMax", "_", axis=1)
    path = graph(tmp_path / "a, b.ONNX", *choose, result=INT64)
    task = sized(rcjax.Discrete(3))
    assert acted(str(path), task).tolist() == in_onnxruntime(path)[:, 0].tolist()
    slope = jax.jacobian(names.read(path, task).function)(OBSERVATIONS[0])
    np.testing.assert_allclose(slope, WEIGHTS["three"])


@pytest.mark.parametrize("file", ["stats.npz", "stats.JSON"])
def test_statistics_and_the_range_of_actions_are_put_back(file, tmp_path):
    path, stats = graph(tmp_path / "sac.onnx", op("Tanh", "x")), tmp_path / file
    mean, var = np.arange(4.0), np.array([1e-4, 1, 4, 9])
    if file.endswith("npz"):
        np.savez(stats, mean=mean, var=var, clip=1.5)
    else:
        saved = {"Mean ": [mean.tolist()], "VAR": var.tolist(), "clip_obs": 1.5, "count": 9}
        stats.write_text(json.dumps(saved), "utf-8-sig")
    task = sized(rcjax.Box(np.zeros(4), [1, 2, 3, 4]))
    unit = np.tanh(np.clip((OBSERVATIONS - mean) / np.sqrt(var + 1e-8), -1.5, 1.5))
    found = acted(f"{path}, stats={stats}, Actions=rescale", task)
    np.testing.assert_allclose(found, (unit + 1) / 2 * [1, 2, 3, 4], atol=1e-5)
    with pytest.raises(ValueError, match="actions=rescale"):
        rcjax.import_policy(path, task)
    np.testing.assert_allclose(
        acted(f"{path},actions=raw", task), np.tanh(OBSERVATIONS).clip(0), atol=1e-6
    )


@pytest.mark.parametrize("spread", [{"var": np.full(4, 1e-4)}, {"std": np.full(4, 0.01)}])
def test_statistics_without_a_clip_clip_nothing(spread, tmp_path):
    np.savez(tmp_path / "stats.npz", mean=np.ones(4), **spread)
    (tmp_path / "own.py").write_text("def same(x): return x")
    for policy in (graph(tmp_path / "p.onnx", op("Identity", "x")), f"{tmp_path}/own.py:same"):
        found = acted(f"{policy},stats={tmp_path}/stats.npz", FREE)
        np.testing.assert_allclose(found, 100 * (OBSERVATIONS - 1), rtol=1e-4, atol=1e-4)


def test_a_file_is_read_while_the_caller_traces(tmp_path):
    tests, key = Path(__file__).parents[1], jax.random.key(0)
    np.savez(tmp_path / "stats.npz", mean=np.zeros(4), std=np.ones(4))
    path = graph(tmp_path / "p.onnx", op("Gemm", "x", "three", transB=1))
    for policy, task in [
        (f"{path},stats={tmp_path}/stats.npz", "cartpole-up"),
        (tests / "interop/baselines/ppo.zip", "gym/CartPole-v1"),
        (tests / "results/format-2-training", "cartpole-up"),
    ]:
        returns = functools.partial(rcjax.evaluate, policy, task, episodes=2)
        np.testing.assert_array_equal(jax.jit(returns)(key), returns(key))
    found = jax.jit(lambda seen: rcjax.import_policy(path, "cartpole-up")(seen))(OBSERVATIONS[0])
    assert found == (WEIGHTS["three"] @ OBSERVATIONS[0]).argmax()


@pytest.mark.parametrize(
    "policy",
    [
        lambda x: jnp.where(x[0] > 0, 7, 5),
        lambda x: jnp.where(x[0] > 0, -9, 5),
        lambda x: jnp.array([0, 1, 0]) + jnp.log(-x[0]),
        rcjax.Recurrent(lambda state, x: (state, jnp.where(x[0] > 0, 0, 5)), np.zeros(1)),
    ],
)
def test_a_choice_outside_the_space_never_passes_for_one_inside(policy):
    act = rcjax.import_policy(policy, sized(rcjax.Discrete(3, start=4)))

    def choose(seen):
        return act(act.initial_state, seen)[1] if isinstance(act, rcjax.Recurrent) else act(seen)

    assert choose(-np.ones(4)) == 5
    with pytest.raises(ValueError, match=r"outside 4 to 6 .* sees \[1.0, 1.0, 1.0, 1.0\]"):
        choose(np.ones(4))
    assert jax.vmap(choose)(np.float32([[-1] * 4, [1] * 4])).tolist() == [5, 3]


@pytest.mark.parametrize("cue", [3, -1, 0.5])
def test_an_observation_outside_a_discrete_space_is_refused(cue):
    with pytest.raises(ValueError, match="an observation from 0 to 2"):
        rcjax.import_policy(lambda cue: cue, quiz())(cue)


def test_bad_input_names_its_cause(tmp_path, compilations):
    good = graph(tmp_path / "good.onnx", op("Relu", "x"))
    for name in ("model.zip", "junk.onnx", "stats.pkl", "stats.npz"):
        (tmp_path / name).write_bytes(b"PK junk")
    (tmp_path / "typo.json").write_text('{"mean": 0, "var": 1, "clipp": 1}')
    (tmp_path / "short.json").write_text('{"mean": [0, 0], "var": [1, 1]}')
    (tmp_path / "negative.json").write_text('{"mean": [0, 0, 0, 0], "var": [1, 1, 1, -1]}')
    for policy, task, advice in [
        (graph(tmp_path / "a.onnx", op("Asinh", "x"), op("Det", "_")), FREE, "operator Asinh, Det"),
        (graph(tmp_path / "b.onnx", op("Add", "x", "h"), inputs="xh"), FREE, "takes x, h and"),
        (good, aim(), "takes shape .1, 4., not 1 observations"),
        (good, sized(rcjax.Discrete(3)), "among 4 actions, but the task has 3"),
        (graph(tmp_path / "c.onnx", op("ArgMax", "x")), FREE, "discrete actions"),
        (f"{good},stats={tmp_path}/typo.json", FREE, "did you mean clip"),
        (tmp_path / "junk.onnx", FREE, "cannot read"),
        (tmp_path / "model.zip", FREE, "no model of Stable-Baselines3"),
        (tmp_path / "missing.onnx", FREE, "no file"),
        ("~no-such-user/policy.onnx", FREE, "no user's home"),
        (f"{good},stats=~no-such-user/stats.npz", FREE, "no user's home"),
        (tmp_path, FREE, "neither"),
        (f"{good},stat=1", FREE, "did you mean stats"),
        (f"{good},actions=rescale", FREE, "bounded"),
        (f"{good},stats={tmp_path}/stats.pkl", FREE, "pickle"),
        (f"{good},stats={tmp_path}/stats.npz", FREE, "cannot read"),
        (f"{good},stats={tmp_path}/short.json", FREE, "mean of 4"),
        (f"{good},stats={tmp_path}/negative.json", FREE, "above 0"),
        (lambda cue: cue / 2, quiz(), "not a float"),
        (3, FREE, "must be a function"),
    ]:
        with pytest.raises(ValueError, match=advice):
            rcjax.import_policy(policy, task)
    assert not compilations
