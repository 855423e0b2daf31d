"""The models in `baselines` were written by Stable-Baselines3 2.9, with `make.py` there."""

import base64
import io
import json
import pickle
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest

import rcjax
from rcjax.interop.stable_baselines import pickles
from rcjax.policies import names
from rcjax.policies.imported import from_network
from tests.policies.test_importing import sized

HERE = Path(__file__).with_name("baselines")
EXPECTED = dict(np.load(HERE / "expected.npz"))


@pytest.mark.parametrize("name", sorted(path.stem for path in HERE.glob("*.zip")))
def test_a_saved_model_acts_as_it_predicted_and_nothing_is_unpickled(name, monkeypatch):
    options = "" if name.startswith(("ppo", "a2c")) else ",stats=none"
    if name == "ppo-normalised":
        options = f",stats={HERE / 'stats.npz'}"
    task = rcjax.make_task(f"gym/{EXPECTED[f'{name}/task']}")
    with monkeypatch.context() as patch:
        for reader in ("load", "loads", "Unpickler"):
            patch.delattr(pickle, reader)
        policy = rcjax.import_policy(f"{HERE / name}.zip{options}", task)
    found = jax.vmap(policy)(EXPECTED[f"{name}/seen"])
    np.testing.assert_allclose(found, EXPECTED[f"{name}/actions"], atol=1e-4)


def rewritten(path, member, change):
    with zipfile.ZipFile(HERE / "sac.zip") as original, zipfile.ZipFile(path, "w") as copy:
        for name in original.namelist():
            copy.writestr(name, (change if name == member else bytes)(original.read(name)))
    return path


def test_what_cannot_be_read_is_refused_by_its_cause(tmp_path):
    class Writes:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    def with_code(_):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            archive.writestr("archive/data.pkl", pickle.dumps({"weight": Writes()}, 2))
        return file.getvalue()

    def foreign(data):
        return data.replace(b"stable_baselines3.sac.", b"sbx.sac.")

    for path, advice in [
        (HERE / "ppo-normalised.zip", "VecNormalize"),
        (HERE / "ppo.zip", "discrete actions"),
        (rewritten(tmp_path / "code.zip", "policy.pth", with_code), "no model"),
        (rewritten(tmp_path / "cut.zip", "policy.pth", lambda data: data[:999]), "no model"),
        (rewritten(tmp_path / "sbx.zip", "data", foreign), "from sbx.sac.policies, .* ONNX"),
    ]:
        with pytest.raises(ValueError, match=advice):
            rcjax.import_policy(path, "gym/Pendulum-v1")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("sac", "Pendulum-v1"),
        ("td3", "Pendulum-v1"),
        ("dqn", "Acrobot-v1"),
        ("recurrent/model", "Pendulum-v1"),  # on-policy, but it never took a step
    ],
)
def test_a_file_that_cannot_show_its_normalisation_asks_for_it(name, task):
    with pytest.raises(ValueError, match=r"VecNormalize.* ,stats=none .* ,stats=FILE"):
        rcjax.import_policy(HERE / f"{name}.zip", f"gym/{task}")


def test_a_models_statistics_without_a_clip_have_that_of_vecnormalize(tmp_path):
    np.savez(tmp_path / "stats.npz", mean=np.zeros(3), std=np.full(3, 0.01))
    plain, normalised = (
        rcjax.import_policy(f"{HERE}/td3.zip,stats={stats}", "gym/Pendulum-v1")
        for stats in ("none", tmp_path / "stats.npz")
    )
    found, wanted = normalised(np.float32([0.01, -0.5, 0.03])), plain(np.float32([1, -10, 3]))
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_bounds_are_not_those_that_numpy_printed(tmp_path):
    rounded = rewritten(tmp_path / "sac.zip", "data", lambda data: data.replace(b"2.]", b"0.]"))
    policy = rcjax.import_policy(f"{rounded},stats=none", "gym/Pendulum-v1")
    found = jax.vmap(policy)(EXPECTED["sac/seen"])
    np.testing.assert_allclose(found, EXPECTED["sac/actions"], atol=1e-4)


@pytest.mark.parametrize("name", ["{locked}", "{model},stats={locked}.npz"])
def test_an_archive_with_a_password_gets_a_message(name, tmp_path):
    for file in ("locked.zip", "locked.zip.npz"):
        with zipfile.ZipFile(tmp_path / file, "w") as archive:
            archive.writestr("data", "")
            archive.getinfo("data").flag_bits |= 1  # encrypted
    name = name.format(locked=tmp_path / "locked.zip", model=HERE / "sac.zip")
    with pytest.raises(ValueError, match="password required"):
        rcjax.import_policy(name, "gym/Pendulum-v1")


def test_a_file_whose_spaces_hold_code_runs_none(tmp_path):
    class Writes:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    def with_code(data):
        pickled = base64.b64encode(pickle.dumps(Writes())).decode()
        return json.dumps(json.loads(data) | {"action_space": {":serialized:": pickled}})

    with pytest.raises(ValueError, match="it observes or acts in a"):
        rcjax.import_policy(rewritten(tmp_path / "sac.zip", "data", with_code), "gym/Pendulum-v1")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize(
    "value",
    [
        np.float32([[1, 2, 3], [4, 5, 6]]).T,
        np.arange(3, dtype=">i2"),
        np.int64(7),
        True,
        np.arange(24).reshape(2, 3, 4).transpose(1, 2, 0),
    ],
)
def test_arrays_are_read_from_pickles_as_data(value, protocol):
    found = pickles.array(pickles.follow(pickle.dumps({"a": [value]}, protocol))["a"][0])
    assert found.tolist() == np.asarray(value).tolist()


@pytest.mark.parametrize("name", sorted(path.stem for path in HERE.glob("old/*.zip")))
def test_models_of_the_first_release_act_as_they_predicted(name):
    expected = np.load(HERE / "old" / "expected.npz")
    task = sized(rcjax.Box(np.full(2, -np.inf), np.inf))
    found = jax.vmap(rcjax.import_policy(f"{HERE}/old/{name}.zip,stats=none", task))(
        expected["seen"]
    )
    np.testing.assert_allclose(found, expected[name], rtol=1e-4, atol=1e-6)


def test_a_model_is_restored_from_what_a_run_stores():
    task = rcjax.make_task("gym/Pendulum-v1")
    stored = names.read(f"{HERE}/ppo-normalised.zip,stats={HERE}/stats.npz", task).stored
    described = json.loads(json.dumps(stored.description))
    restored = from_network(described["kind"], described["network"], stored.within("network/"))
    found = jax.vmap(restored)(EXPECTED["ppo-normalised/seen"])
    np.testing.assert_allclose(found, EXPECTED["ppo-normalised/actions"], atol=1e-4)


def test_statistics_whose_clip_was_left_out_are_refused_where_the_model_shows_it(tmp_path):
    def clipped(data):
        last = base64.b64encode(pickle.dumps(np.float32([[0.3, -1.5, 0.7]]))).decode()
        return json.dumps(json.loads(data) | {"_last_obs": {":serialized:": last}})

    np.savez(tmp_path / "stats.npz", mean=np.zeros(3), var=np.ones(3))
    path = rewritten(tmp_path / "sac.zip", "data", clipped)
    with pytest.raises(ValueError, match="trained under VecNormalize"):
        rcjax.import_policy(path, "gym/Pendulum-v1")
    with pytest.raises(ValueError, match=r"reaches 1\.5, .* save clip="):
        rcjax.import_policy(f"{path},stats={tmp_path}/stats.npz", "gym/Pendulum-v1")
