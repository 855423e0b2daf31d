"""Runs of every kind, as first released, without their figures and work. Never rewrite them.

The two figures of format 1 were put together from stored results, and written by release 0.1.0.
"""

import json
from pathlib import Path

import jax
import pytest

import rcjax

SAYS = {
    "approximation": "relative_error",
    "distance": "trained there score 0.927 out of 1 on the whole family",
    "exact": "= 0.5, exactly: does-not-reduce",
    "exact-order": "cues 0.5 is easier than cues 1.",
    "figure": "The paper reports: C is near 0.9.",
    "fit": "400 transitions in 400 episodes",
    "ladder": "The smallest rung that reduces: affine.",
    "order": "Neither task reduces to the other: matching and relabelled.",
    "separation": "7.1413e-07",
    "transfer": "The smallest adapter with which ladder solves relabelled is affine.",
    "unfinished": "is unfinished. It has 4 games: 4 await their scores.",
    "verification": "Of 10 policies that were tried, 4 solve task 2 and 0 diverged.",
}


def stored(kind, version=1):
    return Path(__file__).with_name(f"format-{version}-{kind}")


def holds(now, before):
    """Whether it is the same, but for keys that were added."""
    if isinstance(before, dict):
        return all(holds(now[key], value) for key, value in before.items())
    if isinstance(before, list):
        return len(now) == len(before) and all(map(holds, now, before))
    return now == before


@pytest.mark.parametrize("kind", SAYS)
def test_it_prints_and_is_written_again_with_all_its_keys(kind, tmp_path):
    result = rcjax.load(stored(kind))
    assert SAYS[kind] in str(result)
    result._write(tmp_path)
    for ending in ("png", "pdf"):
        assert any(tmp_path.glob(f"*.{ending}")) == hasattr(result, "plot")
    for path in (each for each in stored(kind).glob("*.json") if each.name != "run.json"):
        before, now = (json.loads(each.read_bytes()) for each in (path, tmp_path / path.name))
        assert (before.pop("format"), now["format"]) == (1, 2)
        before.pop("policies", None)  # a map's are migrated, and held to their actions below
        before.pop("replays", None)  # it listed pages that the report has replaced
        for key, value in before.items():
            assert holds(now[key], value), key
        assert rcjax.load(tmp_path) == result


@pytest.mark.parametrize(("kind", "answers"), [("ladder", [0, 1, 2]), ("transfer", [1, 2, 0])])
def test_its_policy_still_solves_its_quiz(kind, answers):
    policy = rcjax.load_policy(stored(kind))
    assert [policy(cue) for cue in range(3)] == answers


def test_a_maps_solver_and_its_adapter_still_aim_at_a_quarter():
    for target, shift in ((None, 0), (1, 1)):
        policy = rcjax.load_policy(stored("distance"), source=0, target=target)
        assert policy([0.4 + shift])[0] == pytest.approx(0.1, abs=0.12)


def test_a_maps_policies_act_as_in_the_release_also_once_saved_again(tmp_path):
    rcjax.load(stored("distance")).save(tmp_path)
    for place in (stored("distance"), tmp_path):
        policies = (rcjax.load_policy(place, source=1, target=t, solver=1) for t in (None, 0, 1))
        actions = [policy([0.3])[0] for policy in policies]
        assert actions == pytest.approx([-0.179150, 0.065775, -0.179150], abs=1e-5)


@pytest.mark.parametrize("kind", sorted(SAYS.keys() - {"unfinished"}))
def test_a_sample_of_format_2_opens_as_its_original_does(kind):
    assert rcjax.load(stored(kind, 2)) == rcjax.load(stored(kind))


def test_a_stored_training_and_its_encoder_with_memory_still_balance_the_pole():
    late, key = "cartpole-up,obs.hide=1+3,act.delay=3", jax.random.key(0)
    trained = rcjax.load(stored("training", 2))
    assert (trained.steps, trained.learner) == (33_792, "ppo")
    assert "the trained policy returns 200" in str(trained)
    for kind, task in (("training", "cartpole-up"), ("memory", late)):
        assert rcjax.evaluate(rcjax.load_policy(stored(kind, 2)), task, key).mean() > 199


def test_a_sweep_of_format_2_has_its_result_and_its_failure():
    table = rcjax.load(stored("sweep", 2)).to_dataframe()
    assert table["task1"].tolist() == ["tasks.py:quiz"] * 4 + ["tasks.py:hopeless"] * 4
    assert table["status"].tolist() == ["admissible"] * 4 + ["failed"] * 4


def test_a_comparison_of_format_2_opens_as_its_original_does():
    first, second = (rcjax.load(Path(__file__).with_name(f"format-{n}")) for n in (1, 2))
    assert first == second
