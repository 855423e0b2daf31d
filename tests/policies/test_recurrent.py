"""Policies with memory: the user's own, ONNX graphs against onnxruntime, and their export."""

import dataclasses
import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from jax.flatten_util import ravel_pytree
from onnx import helper, numpy_helper

import rcjax
from rcjax.interop.onnx import operators as onnx_operators
from rcjax.policies import names
from rcjax.policies.imported import from_network
from rcjax.verbs.export import onnx_file as onnx_export
from tests.interop.test_onnx_ends import written
from tests.policies.test_importing import FLOAT, FREE, OBSERVATIONS, onnxruntime, sized
from tests.probes import counter

SEEN = OBSERVATIONS[:12]
EPISODES = SEEN.reshape(2, -1, 4)
BEFORE = np.pad(EPISODES, [(0, 0), (1, 0), (0, 0)])[:, :-1].reshape(SEEN.shape)
GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def played(policy, seen):
    """As two episodes."""
    if not isinstance(policy, rcjax.Recurrent):
        return jax.vmap(policy)(seen)
    play = functools.partial(jax.lax.scan, policy, policy.initial_state)
    return np.concatenate(jax.vmap(play)(seen.reshape(2, -1, *seen.shape[1:]))[1])


def in_onnxruntime(path, seen=SEEN):
    """Of a graph whose state is paired in order, and whose batch is 1."""
    session, actions = onnxruntime.InferenceSession(path), []
    first, *others = session.get_inputs()
    for episode in np.split(seen, 2):
        states = [np.zeros(each.shape, np.float32) for each in others]
        for observation in episode:
            given = {each.name: state for each, state in zip(others, states, strict=True)}
            action, *states = session.run(None, {first.name: observation[None], **given})
            actions.append(action.ravel())
    return np.array(actions)


def cell(path, kind, steps=1, ways=1, peepholes=False, inputs=None, outputs=None, **attributes):
    """One node with four units in all. With more `steps`, the observation is a sequence."""
    size, width, random = 4 // steps // ways, 4 // steps, np.random.default_rng(0)
    shapes = {"W": (GATES[kind] * size, width), "R": (GATES[kind] * size, size)}
    shapes |= {"B": (2 * GATES[kind] * size,), "P": (3 * size,)}
    weights = {k: random.normal(size=(ways, *v)).astype(np.float32) for k, v in shapes.items()}
    weights |= {"sequence": np.array([steps, 1, width]), "row": np.array([1, 4])}
    before, after = (each[: 1 + (kind == "LSTM")] for each in (["a", "b"], ["p", "q"]))
    inputs = ["obs", *before] if inputs is None else inputs
    given = ["x", "W", "R", "B", "", *(name * (name in inputs) for name in before)]
    nodes = [
        helper.make_node("Reshape", ["obs", "sequence"], ["x"]),
        helper.make_node(
            kind, given + ["P"] * peepholes, ["y", *after], hidden_size=size, **attributes
        ),
        helper.make_node("Reshape", ["y", "row"], ["actions"]),
    ]
    ends = [
        [
            helper.make_tensor_value_info(x, FLOAT, [1, 4] if len(x) > 1 else [ways, 1, size])
            for x in end
        ]
        for end in (inputs, outputs or ["actions", *after])
    ]
    used = [numpy_helper.from_array(v, k) for k, v in weights.items() if peepholes or k != "P"]
    body = helper.make_graph(nodes, "policy", *ends, used)
    onnx.save(
        helper.make_model_gen_version(body, opset_imports=[helper.make_opsetid("", 11)]), path
    )
    return path


def test_a_controller_finds_the_velocity_from_two_positions():
    def step(last, observation):
        return observation, -observation - 5 * (observation - last)

    policy = rcjax.Recurrent(step, initial_state=np.zeros(1, np.float32))
    line = rcjax.Box([-1], 1)
    task = dataclasses.replace(FREE, observation_space=line, action_space=line)
    found = played(rcjax.import_policy(policy, task), np.float32([[0.1], [0.1], [0.1], [0.2]]))
    np.testing.assert_allclose(found[:, 0], [-0.6, -0.1, -0.6, -0.7], atol=1e-6)


@pytest.mark.parametrize(
    ("step", "start", "wanted"),
    [
        (lambda last, x: (x, last), lambda: jnp.zeros(4), BEFORE),
        (lambda last, x: (x * np.ones(4), last), lambda: np.zeros(4), BEFORE),
        (
            lambda n, x: (n + 1, x * 0 + n),
            lambda: jnp.array(0),
            np.arange(12)[:, None] % 6 + 0 * SEEN,
        ),
    ],
)
def test_a_state_that_was_made_in_64_bits_serves(step, start, wanted):
    with jax.enable_x64():
        own = rcjax.Recurrent(step, start())
        own(own.initial_state, jnp.asarray(SEEN[0]))
        np.testing.assert_allclose(played(rcjax.import_policy(own, FREE), SEEN), wanted)
        counting = rcjax.Recurrent(lambda n, x: (n + 1, (n > 2).astype(int)), jnp.ones(()))
        assert rcjax.evaluate(counting, counter(), jax.random.key(0), episodes=1) == 5


@pytest.mark.parametrize("start", [10**9, -(2**31), 2**24 - 2])
def test_large_whole_numbers_in_a_state_are_not_rounded(start):
    own = rcjax.Recurrent(lambda n, x: (n + 1, x * 0 + (n - start)), np.int32(start))
    assert played(rcjax.import_policy(own, FREE), SEEN)[:, 0].tolist() == [*range(6)] * 2


def test_a_state_is_any_pytree_and_options_apply_around_it(tmp_path):
    (tmp_path / "own.py").write_text(
        "import numpy, rcjax\n"
        "step = lambda state, x: ({'count': state['count'] + 1, 'last': [x]}, state['last'][0])\n"
        "policy = rcjax.Recurrent(step, {'count': 0, 'last': [numpy.zeros(4)]})"
    )
    np.savez(tmp_path / "stats.npz", mean=np.zeros(4), std=np.full(4, 4))
    name = f"{tmp_path}/own.py:policy,stats={tmp_path}/stats.npz,actions=rescale"
    policy = rcjax.import_policy(name, sized(rcjax.Box(np.zeros(4), 2)))
    np.testing.assert_allclose(played(policy, SEEN), BEFORE / 4 + 1, atol=1e-6)


@pytest.mark.parametrize(
    ("step", "state", "cause"),
    [
        (lambda state, x: (x, x), np.zeros(3), r"float32\[4\], but .* float32\[3\]"),
        (lambda state, x: (state + x[0], x), 0, r"float32\[\], but .* int32\[\]"),
        (lambda state, x: (x, state), (np.zeros(4),), "keep its structure"),
        (lambda state, x: x[:2], 0.0, "must return 2 values"),
        (lambda state, x: (state, x[:3]), 0.0, r"shape \(4,\), not \(3,\)"),
        (lambda state, x: (state, x), "zeros", "only arrays"),
        (None, 0.0, "must be a function"),
    ],
)
def test_a_wrong_state_is_named_before_compiling(step, state, cause, compilations):
    with pytest.raises(ValueError, match=cause):
        rcjax.import_policy(rcjax.Recurrent(step, state), FREE)
    assert not compilations


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", {}),
        ("LSTM", {"peepholes": True, "clip": 0.7, "steps": 2, "direction": "reverse"}),
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"steps": 2, "ways": 2, "direction": "bidirectional"}),
        ("RNN", {"activations": ["Relu"]}),
        ("GRU", {"steps": 4, "inputs": ["obs"], "outputs": ["actions"]}),
    ],
)
def test_recurrent_nodes_agree_with_onnxruntime_over_two_episodes(kind, options, tmp_path):
    path = cell(tmp_path / "policy.onnx", kind, **options)
    found = played(rcjax.import_policy(path, FREE), SEEN)
    np.testing.assert_allclose(found, in_onnxruntime(path), rtol=1e-5, atol=1e-5)


def test_a_state_is_paired_by_its_node_whatever_the_order_and_is_stored(tmp_path):
    wanted = in_onnxruntime(cell(tmp_path / "plain.onnx", "LSTM"))
    ends = {"inputs": ["a", "b", "obs"], "outputs": ["q", "p", "actions"]}
    stored = names.read(cell(tmp_path / "mixed.onnx", "LSTM", **ends), FREE).stored
    restored = from_network("onnx", stored.description["network"], stored.within("network/"))
    np.testing.assert_allclose(played(restored, SEEN), wanted, atol=1e-5)


def test_a_misread_state_is_named_though_the_action_is_right(tmp_path, monkeypatch):
    lstm = onnx_operators._lstm
    monkeypatch.setattr(onnx_operators, "_lstm", lambda *given: [lstm(*given)[0], given[1]])
    with pytest.raises(ValueError, match=r"LSTM node .* is the first to differ"):
        rcjax.import_policy(cell(tmp_path / "policy.onnx", "LSTM"), FREE)


def plain(folder, inputs, outputs):
    """The action is the observation before less the sum of all before. Names are in that order."""
    (seen, last, total), (action, kept, added, *_) = (
        sorted(end.split(), key=lambda name: name[-1]) for end in (inputs, outputs)
    )
    seen, last, total, action, kept, added = (
        x[:-2] for x in (seen, last, total, action, kept, added)
    )
    nodes = (
        f"{action} = Sub({last}, {total}) {kept} = Identity({seen}) {added} = Add({total}, {seen})"
    )
    ends = (", ".join(f"float[N, 4] {x[:-2]}" for x in end.split()) for end in (inputs, outputs))
    return written(folder, *ends, f"{nodes} value = Neg({seen})")


@pytest.mark.parametrize(
    ("inputs", "outputs", "options"),
    [
        ("x:0 u:1 w:2", "y:0 k:1 m:2", ",state=u:k+w:m,output=y"),
        ("obs:0 h_in:1 w:2", "value:3 m:2 action:0 h_out:1", ",state=w:m"),
        ("obs:0 h_in:1 c_in:2", "value:3 c_out:2 actions:0 h_out:1", ""),
        ("state_1:2 obs:0 state_0:1", "nextState0:1 nextState1:2 action:0", ""),
        ("input:0 h0:1 c0:2", "output:0 cn:2 hn:1", ",input=input,output=output"),
    ],
)
def test_plain_states_are_paired_by_name_or_as_the_user_says(inputs, outputs, options, tmp_path):
    found = played(rcjax.import_policy(f"{plain(tmp_path, inputs, outputs)}{options}", FREE), SEEN)
    sums = BEFORE.reshape(EPISODES.shape).cumsum(1).reshape(SEEN.shape)
    np.testing.assert_allclose(found, BEFORE - sums, atol=1e-5)


def test_a_state_that_cannot_be_paired_is_refused_by_name(tmp_path, compilations):
    def two(given, made):
        state, following = given.split()[-1], made.split()[-1]
        nodes = f"action = Add(obs, {state}) {following} = Concat <axis = 0> (obs, obs)"
        return written(tmp_path, f"float[1, 4] obs, {given}", f"float[1, 4] action, {made}", nodes)

    path = tmp_path / "cell.onnx"
    for write, cause in [
        (lambda: cell(path, "LSTM", outputs=["actions", "p"]), "takes 'b' beside 'obs'"),
        (lambda: cell(path, "GRU", inputs=["obs"]), "GRU node .* would forget its state"),
        (lambda: cell(path, "LSTM", inputs=["obs", "a"]), "LSTM node .* would forget its state"),
        (lambda: cell(path, "LSTM", input_forget=1), "input_forget is not supported"),
        (lambda: plain(tmp_path, "x:0 u:1 w:2", "y:0 k:1 m:2"), "takes x, u, w and gives y, k, m"),
        (lambda: plain(tmp_path, "obs:0 u:1 w:2", "action:0 k:1 m:2"), "=u:OUTPUT.w:OUTPUT"),
        (lambda: two("float[1, 4] h", "float[2, 4] z"), r"'h' beside .* \(action, z\)"),
        (lambda: two("float[1, 4] h_in", "float[2, 4] h_out"), r"'h_out' has \[2, 4\]"),
        (lambda: two("float[N, M] h_in", "float[N, M] h_out"), "'h_in' has no fixed shape"),
    ]:
        with pytest.raises(ValueError, match=cause):
            rcjax.import_policy(write(), FREE)
    assert not compilations


def test_a_saved_recurrent_ppo_keeps_its_frames_and_acts_as_it_predicted():
    place = Path(__file__).parents[1] / "interop" / "baselines" / "recurrent"
    expected, policy = np.load(place / "expected.npz"), f"{place}/model.zip,stats=none"
    found = played(
        rcjax.import_policy(policy, "gym/Pendulum-v1"), np.tile(expected["seen"], (2, 1))
    )
    np.testing.assert_allclose(found, np.tile(expected["actions"], (2, 1)), atol=1e-5)


def test_torchscript_is_refused_with_a_cure(tmp_path):
    (tmp_path / "policy_lstm_1.pt").write_bytes(b"PK")
    with pytest.raises(ValueError, match=r"TorchScript .* export it to ONNX"):
        rcjax.import_policy(tmp_path / "policy_lstm_1.pt", FREE)


def counting(state, seen):
    """Which of three cues has come most often."""
    counts = state + jax.nn.one_hot(seen, 3)
    return counts, jnp.argmax(counts)


@pytest.mark.parametrize("is_discrete", [False, True])
def test_an_export_keeps_its_state_and_is_read_back(is_discrete, tmp_path):
    if is_discrete:
        three = rcjax.Discrete(3)
        task = rcjax.Task(
            reset=print, step=print, observation_space=three, action_space=three, horizon=1
        )
        seen, step, size = np.array([2, 1, 1, 0, 0, 0, 1, 2, 2, 0, 1, 1]), counting, 3
        wanted = np.array([2, 1, 1, 1, 0, 0, 1, 1, 2, 2, 1, 1])
    else:
        lstm = rcjax.import_policy(path := cell(tmp_path / "lstm.onnx", "LSTM"), FREE)
        zeros, unravel = ravel_pytree(lstm.initial_state)
        task, seen, size, wanted = FREE, SEEN, zeros.size, in_onnxruntime(path)

        def step(state, observation):
            state, action = lstm(unravel(state), observation)
            return ravel_pytree(state)[0], action

    text = {"layout": "zéro starts an episode"}
    saved = onnx_export.convert(step, seen.shape[1:], is_discrete, state_size=size, metadata=text)
    session = onnxruntime.InferenceSession(saved)
    ends = [(each.name, each.shape) for each in (*session.get_inputs(), *session.get_outputs())]
    assert [name for name, _ in ends] == ["observation", "state", "action", "next_state"]
    assert ends[1][1] == ends[3][1] == ["batch", size]
    assert session.get_modelmeta().custom_metadata_map == text
    state, found = np.zeros((2, size), np.float32), []
    for batch in np.stack(np.split(seen, 2), 1):
        action, state = session.run(None, {"observation": batch, "state": state})
        found.append(action)
    np.testing.assert_allclose(np.concatenate(np.swapaxes(found, 0, 1)), wanted, atol=1e-5)

    (tmp_path / "own.onnx").write_bytes(saved)
    again = rcjax.import_policy(tmp_path / "own.onnx", task)
    np.testing.assert_allclose(played(again, seen), wanted, atol=1e-5)
