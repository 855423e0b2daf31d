import errno
import os
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest

import rcjax
from rcjax.core.networks import coordinates, function_spaces, policies
from rcjax.core.networks.maps import Map
from rcjax.core.networks.wrapped import Adapter, Wrapped
from rcjax.core.seeds import Seed
from rcjax.interop.onnx import check as onnx_check
from rcjax.policies.acting import Acting
from rcjax.verbs.export import onnx_file as onnx_export
from rcjax.verbs.export.onnx_file import Stateful
from tests.pendulum import energy_shaping
from tests.policies.test_importing import FREE, OBSERVATIONS, acted, graph, op, sized

STORED = Path(__file__).parents[1] / "results"
BASELINES = Path(__file__).parents[1] / "interop" / "baselines"
BOX = coordinates.from_samples(rcjax.Box(np.full(4, -2.0), 2.0), OBSERVATIONS.T)
THREE = coordinates.OneHot(3)
MODULE = nn.Sequential([nn.Dense(5), nn.LayerNorm(), nn.gelu, nn.Dense(4), nn.softplus])


def agrees(function, inputs):
    saved = onnx_export.convert(function, inputs.shape[1:], inputs.dtype.kind == "i")
    for batch in (inputs, inputs[:1]):
        [found] = onnx_check.outputs(saved, batch)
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
    agrees(
        lambda x: jnp.tile(jnp.pad(x[None], ((1, 0), (2, 3)), constant_values=7), 2), OBSERVATIONS
    )
    agrees(
        rcjax.import_policy(f"{BASELINES}/td3.zip,stats=none", "gym/Pendulum-v1"),
        OBSERVATIONS[:, :3],
    )
    agrees(rcjax.import_policy(BASELINES / "ppo-table.zip", "gym/FrozenLake-v1"), np.arange(16))
    with pytest.raises(ValueError, match="JAX's cumsum"):
        onnx_export.convert(jnp.cumsum, (4,), discrete=False)


GRID = np.arange(30, dtype=np.float32).reshape(3, 5, 2)
LOOKUPS = {
    "next": lambda x: x[x.argmax() + 1],
    "from the end": lambda x: x[x.argmin() - 2],
    "sorted by hand": lambda x: x[jnp.array([x.argmin(), x.argmax()])],
    "window": lambda x: jax.lax.dynamic_slice(x, [x.argmax()], [2]),
    "cell": lambda x: jnp.outer(x, x[:3])[x.argmax(), x.argmin()],
    "column": lambda x: (x[0] * GRID)[:, x.argmax()],
    "along rows": lambda x: jnp.take_along_axis(m := x.reshape(2, 2), m.argmax(1)[:, None], 1),
    "filled": lambda x: x.at[x.argmax() + 2].get(mode="fill", fill_value=7.0),
    "flags": lambda x: jnp.take(x > 0, x.argmin() + 2) * x,
    "table": lambda x: jnp.asarray(GRID)[x.argmax(), :, x.argmin() % 2],
    "fixed": lambda x: x[np.array([[3, 0], [0, 2]])],
}


@pytest.mark.parametrize("name", LOOKUPS)
def test_computed_indices_go_out_and_come_in(name, tmp_path):
    agrees(function := LOOKUPS[name], OBSERVATIONS)
    (path := tmp_path / "own.onnx").write_bytes(onnx_export.convert(function, (4,), False))
    wanted = jax.vmap(function)(OBSERVATIONS)
    found = acted(path, sized(rcjax.Box(np.full(wanted.shape[1:], -np.inf), np.inf)))
    np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize(
    "attributes",
    [{"pads": [1, 0]}, {"auto_pad": "SAME_LOWER"}, {"pads": [1, 1], "dilations": [2], "group": 2}],
)
def test_a_convolution_over_a_history_comes_in_and_goes_out(attributes, tmp_path):
    shape = 2, 2 // attributes.get("group", 1), 2
    kernel = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    operations = op("Conv", "x", "kernel", "bias", **attributes), op("Flatten", "_")
    weights = {"kernel": kernel, "bias": np.float32([1, -1])}
    graph(path := tmp_path / "conv.onnx", *operations, shape=(1, 2, 2), **weights)
    policy = rcjax.import_policy(path, FREE)  # which compares it with onnxruntime
    agrees(policy, OBSERVATIONS)


@pytest.mark.parametrize(("unadapted", "answers"), [(False, [1, 2, 0]), (True, [0, 1, 2])])
def test_a_stored_run_is_exported(unadapted, answers, tmp_path):
    path = tmp_path / "new" / "policy.onnx"
    written = rcjax.export(STORED / "format-1-transfer", path, unadapted=unadapted)
    assert written == {"path": str(path), "largest_error": 0}
    assert onnx_check.outputs(path.read_bytes(), np.arange(3))[0].tolist() == answers


EDGES = np.float32([[a, b] for a in (0.0, -0.0, 1, -1, 7, -100) for b in (0.0, -0.0, 3, -2, 100)])
TABLE = np.float32([2, 3, 5])


def whole(x):
    return x.astype(jnp.int32)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.arctan2(x, x[::-1]),
        lambda x: jnp.arctan2(1 / x[0], 1 / x[1]),
        lambda x: jnp.stack(
            [whole(x[0]) & whole(x[1]), whole(x[0]) | 5, ~whole(x[0]) ^ whole(x[1])]
        ),
        lambda x: (whole(x) >> 1) + (whole(x) << 2),
        lambda x: whole(x) // whole(x[::-1]) + whole(x) % whole(x[::-1]) + x % 2.5,
        lambda x: jnp.concatenate([jnp.zeros(0), 2 * x[:0], x]),
        lambda x: jax.checkpoint(jnp.tanh)(x),
        lambda x: jnp.asarray(TABLE)[whole(x)] + jnp.take(TABLE, whole(x[0])),
        lambda x: jnp.where(jnp.any(x > 0), jnp.all(x < 5), jnp.isfinite(1 / x)),
        lambda x: jax.lax.switch(whole(x[0]), [jnp.sin, jnp.abs, jnp.negative], x),
        lambda x: jnp.argmax(x > 0) + jax.nn.softmax(x) + jax.nn.logsumexp(x),
    ],
)
def test_zeros_and_whole_numbers_keep_their_values_in_jax(function):
    agrees(function, EDGES)


def test_the_opset_is_the_lowest_that_serves():
    functions = [jnp.tanh, lambda x: x[1:], jnp.round, lambda x: x >= 0]
    models = [onnx.load_from_string(onnx_export.convert(f, (2,), False)) for f in functions]
    assert [each.opset_import[0].version for each in models] == [9, 10, 11, 12]
    assert max(each.ir_version for each in models) <= 7


def test_the_check_meets_zeros_and_allows_either_side_of_a_jump():
    def check(policy, graph):
        saved = onnx_export.convert(graph, FREE.observation_space.shape, False)
        return onnx_export.largest_error(Stateful(rcjax.import_policy(policy, FREE), 1), saved)[1]

    assert not check(jnp.sign, lambda x: x / jnp.abs(x))
    assert check(lambda x: 1.0 * (3 * x > 0.1 * x[0] + 0.1), lambda x: 1.0 * (30 * x >= x[0] + 1))


def test_only_a_runs_own_export_is_replaced_unasked(tmp_path):
    run, path = STORED / "format-1-transfer", tmp_path / "policy.onnx"
    rcjax.export(run, path)
    rcjax.export(rcjax.load(run), path, unadapted=True)
    edited = onnx.load(path)
    edited.doc_string = "tuned on the robot"
    rcjax.export(STORED / "format-1", tmp_path / "other.onnx")
    others = (tmp_path / "other.onnx").read_bytes(), edited.SerializeToString(), b"notes", b""
    for content in others:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"policy\.onnx exists.* --force"):
            rcjax.export(run, path)
        assert path.read_bytes() == content
    rcjax.export(run, path, force=True)
    assert onnx_check.outputs(path.read_bytes(), np.arange(3))[0].tolist() == [1, 2, 0]


def test_a_full_disk_names_the_file_and_leaves_no_part_of_it(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"cannot write .*policy\.onnx \(No space left"):
        rcjax.export(STORED / "format-1-transfer", tmp_path / "policy.onnx")
    assert not any(tmp_path.iterdir())


def test_a_graph_that_differs_is_not_written(tmp_path, monkeypatch):
    convert = onnx_export.convert
    monkeypatch.setattr(onnx_export, "convert", lambda _, *rest: convert(lambda x: x, *rest))
    with pytest.raises(ValueError, match="was not written"):
        rcjax.export(STORED / "format-1-transfer", tmp_path / "policy.onnx")
    assert not any(tmp_path.iterdir())
