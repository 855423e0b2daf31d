"""What the pages and the messages tell a user to do with policies, experts and logs."""

import json
import shlex
import sys
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest
from flax import linen as nn

import rcjax
from rcjax import cli
from tests import documented, limited

pytestmark = pytest.mark.long

MODELS = Path(__file__).parent / "interop/baselines"
BRIEF = "--preset quick --expert-steps 4096 --iterations 1"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def answer(monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", [*shlex.split(line.replace("\\\n", "")), "--json"])
        with pytest.raises(SystemExit, match="0"):
            cli.main()
        return json.loads(capsys.readouterr().out)

    return run


def test_a_run_of_train_is_an_expert_and_a_policy_to_transfer(answer):
    # The page's car takes minutes to learn.
    block = documented.block("thresholds.md", "--expert1 expert")
    train, compare = block.replace("gym/MountainCar-v0", "cartpole-up").splitlines()
    trained = answer(f"{train} --preset quick")
    compared = answer(f"{compare} {BRIEF} --seeds 1 --encoder identity --decoder identity")
    assert compared["experts"][0]["given"] == "expert"
    carried = answer(f"rcjax transfer expert cartpole-up cartpole-up --ladder identity {BRIEF}")
    for earned in (compared["experts"][0]["return"], carried["source_return"]):
        assert earned == pytest.approx(trained["return"], abs=1)


def test_an_envelope_is_found_and_repaired_as_its_page_says(answer):
    Path("rules.py").write_text(documented.block("envelope.md", "# rules.py"))
    command = documented.block("envelope.md", "--policy rules.py:stiff").strip()
    found = answer(f"{command} --preset quick")
    assert found["ranking"] == [1, 0]
    repair = answer(f"{found['repairs'][1]} {BRIEF} --ladder identity")
    assert repair["target"] == found["failures"][1]
    assert repair["adapters"][0]["return"] < repair["threshold"] == repair["source_return"] == 200


def test_an_envelope_from_python_and_of_a_notebooks_function(monkeypatch):
    Path("rules.py").write_text(documented.block("envelope.md", "# rules.py"))
    block = documented.block("envelope.md", "found.ranking").replace(
        "    vary=", '    preset="quick", vary='
    )
    assert documented.run(block, rcjax=rcjax)["found"].named_returns == [200, 200]

    monkeypatch.setattr(sys.modules["__main__"], "make", limited.echo, raising=False)
    found = rcjax.envelope(
        "__main__:make", policies=limited.exact, vary="gain=0.5..1.5", preset="quick"
    )
    assert found.limits[0]["gain"] == pytest.approx([0.8, 1.2], abs=0.01)


def test_a_policy_with_memory_is_carried_as_its_page_says():
    block = documented.block("memory.md", "def step(last_angle")
    found = documented.run(block.replace("rcjax.transfer(", "found = rcjax.transfer("))["found"]
    assert found.source_return == pytest.approx(found.adapters[0]["return"], abs=3)
    assert found.source_return > 190


def test_a_flax_cell_with_its_weights_is_a_policy():
    cell, seen = nn.GRUCell(3), np.float32([0.1, -0.2, 0.3, 0.4])
    weights = cell.init(jax.random.key(0), carry := np.zeros(3, np.float32), seen)
    policy = rcjax.import_policy(cell.bind(weights), "cartpole-up")
    state = policy.initial_state
    for _ in range(3):
        (carry, logits), (state, action) = cell.apply(weights, carry, seen), policy(state, seen)
        np.testing.assert_allclose(state, carry, atol=1e-6)
        assert action == logits.argmax()


def test_a_zip_no_better_than_chance_stops_a_transfer_unless_it_is_imported_first(answer):
    name, task = f"{MODELS}/ppo-normalised.zip,stats={MODELS}/stats.npz", "gym/Pendulum-v1"
    options = {"ladder": "identity", "preset": "quick", "threshold": -200, "episodes": 16}
    with pytest.raises(ValueError, match=r"no better than .* of random actions.*import_policy"):
        rcjax.transfer(name, task, task, **options)
    found = rcjax.transfer(rcjax.import_policy(name, task), task, task, **options)
    assert found.adapters[0]["gap"] > 0.5

    # Here its return counts as success, so it is not stopped.
    easy = f"{task},threshold=-1900,floor=-4000"
    answer(f"rcjax transfer {name} {easy} {easy} --ladder identity {BRIEF} --out run")
    answer("rcjax export run adapted.onnx")
    expected = np.load(MODELS / "expected.npz")
    seen = {"observation": expected["ppo-normalised/seen"].astype(np.float32)}
    [actions] = onnxruntime.InferenceSession("adapted.onnx").run(None, seen)
    np.testing.assert_allclose(actions, expected["ppo-normalised/actions"], atol=1e-4)


def test_the_flags_tell_the_rows_of_parallel_rigs_apart(answer):
    rows = ["rig,episode,tick,obs,action"]
    for episode in range(10):
        now = np.random.default_rng(episode).normal(size=2)
        for tick, pushes in enumerate(np.random.default_rng(99 + episode).normal(size=(20, 2))):
            rows += [f"{rig},{episode},{tick},{now[rig]},{pushes[rig]}" for rig in (0, 1)]
            now = 0.9 * now + 0.1 * pushes
    Path("log.csv").write_text("\n".join(rows))
    flags = "--episode-columns rig,episode --step-columns tick --preset quick --seeds 1"
    found = answer(f"rcjax represent log.csv {flags}")
    assert (found["episodes"], found["transitions"]) == (20, 380)
    assert found["linear"]["unexplained"]["model"] < 1e-6
