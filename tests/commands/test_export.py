from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax.engine.seeds import Seed
from rcjax.networks import coordinates, function_spaces, policies
from rcjax.networks.maps import Map
from rcjax.networks.wrapped import Adapter, Wrapped
from rcjax.policy_io import onnx_check, onnx_export
from rcjax.policy_io.acting import Acting
from tests.pendulum import energy_shaping
from tests.policy_io.test_importing import FREE, OBSERVATIONS, RANDOM, graph, op

STORED = Path(__file__).parents[1] / "results"
BASELINES = Path(__file__).parents[1] / "policy_io" / "baselines"
BOX = coordinates.from_samples(rcjax.Box(np.full(4, -2.0), 2.0), OBSERVATIONS.T)
THREE = coordinates.OneHot(3)
MODULE = nn.Sequential([nn.Dense(5), nn.LayerNorm(), nn.gelu, nn.Dense(4), nn.softplus])


def agrees(function, inputs):
    saved = onnx_export.convert(function, inputs.shape[1:], inputs.dtype.kind == "i")
    for batch in (inputs, inputs[:1]):
        [found] = onnx_check.actions(saved, [batch])
        np.testing.assert_allclose(found, jax.vmap(function)(batch), atol=1e-4)


@pytest.mark.parametrize(
    ("spaces", "seen", "acted"),
    [
        (("affine", "mlp:8", "affine:0.5"), BOX, BOX),
        (("affine:0.5", "gated:mlp:8", "permutation"), BOX, THREE),
        (("any", "mlp:8x8", "identity"), THREE, BOX),
        ((MODULE, "affine", "mlp:4"), BOX, THREE),
    ],
)
def test_every_space_is_written_for_any_batch(spaces, seen, acted):
    roles = {"encoder": (seen, seen), "policy": (seen, acted), "decoder": (acted, acted)}
    encoder, network, decoder = (
        Map.random(function_spaces.parse(role, space, skip=True), *ends, Seed.of(role))
        for (role, ends), space in zip(roles.items(), spaces, strict=True)
    )
    wrapped = Wrapped(policies.unrestricted(network), Adapter(encoder, decoder, np.zeros((1, 1))))
    act = Acting(wrapped)
    inputs = np.arange(3) if seen is THREE else OBSERVATIONS
    agrees(act, inputs)
    alone = Acting(wrapped.policy)
    np.testing.assert_allclose(
        act.decoder(alone(act.encoder(inputs[1]))), act(inputs[1]), atol=1e-4
    )


def test_imported_policies_and_plain_code_are_written(tmp_path):
    agrees(energy_shaping(), OBSERVATIONS[:, :3])
    agrees(rcjax.import_policy(BASELINES / "td3.zip", "gym/Pendulum-v1"), OBSERVATIONS[:, :3])
    agrees(rcjax.import_policy(BASELINES / "ppo-table.zip", "gym/FrozenLake-v1"), np.arange(16))
    with pytest.raises(ValueError, match="JAX's cumsum"):
        onnx_export.convert(jnp.cumsum, (4,), discrete=False)


@pytest.mark.parametrize(
    "attributes",
    [{"pads": [1, 0]}, {"auto_pad": "SAME_LOWER"}, {"pads": [1, 1], "dilations": [2], "group": 2}],
)
def test_a_convolution_over_a_history_comes_in_and_goes_out(attributes, tmp_path):
    kernel = RANDOM.normal(size=(2, 2 // attributes.get("group", 1), 2)).astype(np.float32)
    operations = op("Conv", "x", "kernel", "bias", **attributes), op("Flatten", "_")
    weights = {"kernel": kernel, "bias": np.float32([1, -1])}
    graph(path := tmp_path / "conv.onnx", *operations, shape=(1, 2, 2), **weights)
    policy = rcjax.import_policy(path, FREE)  # which compares it with onnxruntime
    agrees(policy, OBSERVATIONS)


def test_a_recurrent_graph_is_refused_by_name(tmp_path):
    graph(path := tmp_path / "gru.onnx", op("GRU", "x", "square", "square"), inputs=("x", "h"))
    with pytest.raises(ValueError, match="recurrent, with GRU"):
        rcjax.import_policy(path, FREE)


@pytest.mark.parametrize(("unadapted", "answers"), [(False, [1, 2, 0]), (True, [0, 1, 2])])
def test_a_stored_run_is_exported(unadapted, answers, tmp_path):
    path = tmp_path / "new" / "policy.onnx"
    written = rcjax.export(STORED / "format-1-transfer", path, unadapted=unadapted)
    assert written == {"path": str(path), "largest_error": 0}
    assert onnx_check.actions(path.read_bytes(), [np.arange(3)])[0].tolist() == answers


def test_a_graph_that_differs_is_not_written(tmp_path, monkeypatch):
    convert = onnx_export.convert
    monkeypatch.setattr(onnx_export, "convert", lambda _, *rest: convert(lambda x: x, *rest))
    with pytest.raises(ValueError, match="was not written"):
        rcjax.export(STORED / "format-1-transfer", tmp_path / "policy.onnx")
    assert not any(tmp_path.iterdir())
