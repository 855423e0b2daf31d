"""A threshold comes from the best return of the whole run, and without evidence there is none."""

import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax.estimate import thresholds
from rcjax.estimate.experts import evidence, off_policy, training
from rcjax.estimate.problem import profiles
from tests import probes

SMALL = {"preset": "quick", "expert_steps": 4096, "progress": False}
IDENTITY = {"encoder": "identity", "decoder": "identity"}


def lock(name, *, loose=0.0, share=1.0):
    """It pays `share` for repeating 40 cues in a row, which no learner finds. A `loose` one pays a
    little for each cue, and a learner gets the cues right only in part."""

    def reset(key, params):
        cue = jax.random.randint(key, (), 0, 4)
        return (cue, 0), cue

    def step(key, state, answer, params):
        (cue, streak), new = state, jax.random.randint(key, (), 0, 4)
        streak = (streak + 1) * (answer == cue)
        easy = params["loose"] * (answer == 0) * (cue == 1) + params["loose"] * (answer == 1) * (
            cue == 0
        )
        return (new, streak), new, params["share"] * (streak == 40) + easy / 40, False

    spaces = dict.fromkeys(("observation_space", "action_space"), rcjax.Discrete(4))
    params = {"loose": loose, "share": share}
    return rcjax.Task(reset=reset, step=step, params=params, horizon=40, name=name, **spaces)


def repeat(cue):
    return cue


def shifted(cue):
    return (cue + 1) % 4


def says_why(result, *flags):
    first = str(result).splitlines()[0]
    json.dumps(result.to_dict(), allow_nan=False)
    return all(words in first for words in ("no gap and no verdict", "threshold=", *flags))


@pytest.mark.long
def test_compare_has_no_verdict_until_a_solver_is_given(tmp_path):
    tasks = lock("one"), lock("two")
    result = rcjax.compare(*tasks, out=tmp_path, **IDENTITY, **SMALL)
    assert (result.complexity, result.bounds, result.verdict) == (None, None, "undecided")
    assert (result.thresholds, result.threshold_sources) == ((None, None), ("none", "none"))
    assert result.returns["constant"] == result.experts[0]["return"] == 0
    assert says_why(result, "--expert1", "--expert2")
    assert rcjax.load(tmp_path) == result
    with pytest.raises(ValueError, match="no gap and no verdict"):
        rcjax.Game(*tasks, **SMALL)


@pytest.mark.slow
def test_a_candidate_sets_both_thresholds_of_a_comparison():
    tasks, few = (lock("one"), lock("two")), {"seeds": 1, "iterations": 2}
    result = rcjax.compare(*tasks, candidates=repeat, **IDENTITY, **SMALL, **few)
    assert (result.complexity, result.verdict) == (0, "reduces")
    assert (result.thresholds, result.threshold_sources) == ((0.95, 0.95), ("policy", "policy"))


def test_verify_has_no_verdict_until_a_solver_is_given():
    tasks = lock("one"), lock("two")
    result = rcjax.verify(*tasks, policies=shifted, **SMALL)
    assert (result.gap, result.verdict, says_why(result, "--expert1")) == (None, "undecided", True)
    wrong = rcjax.verify(*tasks, encoder=shifted, policies=repeat, expert1=repeat, **SMALL)
    assert (wrong.gap, wrong.verdict) == (1, "fails")
    assert rcjax.verify(*tasks, policies=repeat, **SMALL).verdict == "holds"


def test_transfer_has_no_gap_until_a_solver_or_a_threshold_is_given(tmp_path):
    tasks, options = (lock("one"), lock("two")), {"ladder": "identity", **SMALL}
    result = rcjax.transfer(shifted, *tasks, out=tmp_path, **options)
    [row] = result.adapters
    assert (row["gap"], row["random_gap"], row["return"], result.smallest) == (None, None, 0, None)
    assert says_why(result, "--expert")
    assert "the best policy returns 0, the best constant action 0" in result.notes[0]
    assert rcjax.load(tmp_path) == result
    for given in ({"expert": repeat}, {"threshold": 1}):
        assert rcjax.transfer(shifted, *tasks, **given, **options).adapters[0]["gap"] == 1
    assert rcjax.transfer(repeat, *tasks, **options).smallest == "identity"


def test_the_users_return_on_the_source_sets_the_threshold_of_its_variant():
    source = lock("one")
    target = rcjax.make_task(source, "act.drop=3")
    result = rcjax.transfer(repeat, source, target, ladder="identity", **SMALL)
    assert (result.threshold, result.threshold_source) == (0.95, "policy")
    assert result.adapters[0]["gap"] == 1


@pytest.mark.slow
def test_so_does_its_return_on_a_source_whose_past_the_base_does_not_show():
    source = rcjax.make_task(lock("one"), "obs.history=2")
    target, newest = rcjax.make_task(source, "act.drop=3"), lambda seen: seen % 4
    result = rcjax.transfer(newest, source, target, ladder="identity", **SMALL)
    assert (result.source_return, result.threshold, result.adapters[0]["gap"]) == (1, 0.95, 1)


def test_a_variant_with_a_past_does_not_raise_the_threshold_of_a_task_beside_it():
    base = lock("one")
    remembering, late = (rcjax.make_task(base, x) for x in ("obs.history=2", "act.delay=1"))
    beside = profiles(remembering, late, base)
    assert [each.counts_for_base for each in beside[:2]] == [False, True]
    assert not evidence.Evidence().including([evidence.Offer(beside[0], None, 1.0)]).records
    assert profiles(remembering, late)[0].counts_for_base


@pytest.mark.long
def test_a_sweep_has_no_verdict_and_shares_a_variants_base(tmp_path, monkeypatch):
    name, seen, offer = f"{__name__}:lock,name=one", [], thresholds.from_the_other_task
    monkeypatch.setattr(thresholds, "from_the_other_task", lambda x: seen.append(x) or offer(x))
    settings = {"task1": f"{name},act.drop=3", "task2": name, "preset": "quick", **IDENTITY}
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    (tmp_path / "sweep.toml").write_text("\n".join([*lines, "expert_steps = 4096"]))
    rcjax.sweep(tmp_path / "sweep.toml", out=tmp_path / "run", progress=False)
    [place] = (tmp_path / "run/comparisons").iterdir()
    assert (rcjax.load(place).complexity, rcjax.load(place).verdict) == (None, "undecided")
    assert seen[0].first.base is seen[0].second


@pytest.mark.long
def test_a_map_counts_a_variants_run_where_the_experts_of_its_base_failed(monkeypatch):
    base, train = probes.quiz(threshold=None, name="quiz"), training.train_together

    def failing_last(*arguments):
        *found, last = train(*arguments)
        stuck = last.ranked[0].policy.constant(np.eye(3)[:, :1])
        return [*found, dataclasses.replace(last, ranked=[training.Expert(stuck, None, 1 / 3)])]

    monkeypatch.setattr(training, "train_together", failing_last)
    monkeypatch.setattr(off_policy, "plan", lambda *_: (off_policy.SAC(), 0))
    variants = [rcjax.make_task(base, f"act.noise={x}") for x in (0.0, 0.01)]
    found = rcjax.distance(*variants, solvers=2, zero_shot=True, preset="quick", progress=False)
    assert (found.threshold_sources, found.thresholds) == (["policy"] * 2, [0.95] * 2)
    assert (found.zero_shot == 0).all()


@pytest.mark.slow
def test_an_adapted_policy_raises_the_threshold_and_lower_rungs_are_graded_anew():
    # The learner finds the easy reward, and only the adapter that undoes the shift finds the lock.
    tasks = lock("one"), lock("two", loose=0.1)
    options = {**SMALL, "expert_steps": 40_000, "encoder": "identity"}
    result = rcjax.transfer(shifted, *tasks, ladder="identity,permutation", **options)
    assert 0.02 < result.experts[0]["return"] < 0.06
    assert (result.threshold, result.smallest) == (0.95, "permutation")
    assert result.adapters[0]["gap"] == pytest.approx(1 - 0.025 / 0.95, abs=0.005)


def test_an_order_and_a_map_have_no_verdict(tmp_path):
    family = lock("one"), lock("two")
    order = rcjax.order(*family, out=tmp_path / "order", **IDENTITY, **SMALL)
    assert (order.complexity, order.verdicts) == ([[None] * 2] * 2, [["undecided"] * 2] * 2)
    found = rcjax.distance(*family, solvers=2, zero_shot=True, out=tmp_path / "map", **SMALL)
    assert np.isnan(found.zero_shot).all()
    assert says_why(order)
    assert says_why(found)


@pytest.mark.long
def test_a_neighbours_solver_sets_a_threshold_and_a_faulty_task_fails_its_own_row():
    def step(key, state, answer, params):
        following, cue, reward, ended = lock("").step(key, state, answer, params)
        return (
            following,
            cue + params["stray"],
            reward + params["hint"] * (answer == state[0]),
            ended,
        )

    def task(name, hint, stray=0):
        params = {**lock("").params, "hint": hint, "stray": stray}
        return dataclasses.replace(lock(name), step=step, params=params)

    family = task("taught", 1.0), task("locked", 0.0), task("faulty", 1.0, stray=4)
    options = {**SMALL, "expert_steps": 40_000}
    found = rcjax.distance(*family, solvers=2, zero_shot=True, **options)
    assert found.threshold_sources == ["expert", "policy", None]
    assert found.thresholds[1] == 0.95
    np.testing.assert_array_equal(found.zero_shot[:, 0], [0, 0, np.nan])
    assert "observes an integer outside" in found.faults[2]


@pytest.mark.slow
def test_train_gives_a_run_that_serves_as_a_policy(tmp_path):
    task = rcjax.make_task(probes.aim(threshold=None), "obs.noise=0..0.01")
    trained = rcjax.train(task, out=tmp_path / "run", **{**SMALL, "expert_steps": 60_000})
    found = trained.to_dict()
    assert 0.9 < found["interval"][0] <= found["return"] <= found["interval"][1]
    assert (found["learner"], found["runs"]) == ("ppo", {"total": 8, "failed": 0})
    assert 50_000 < found["steps"] <= 60_000
    assert rcjax.load(tmp_path / "run") == trained
    assert rcjax.load_policy(tmp_path / "run")(jnp.array([0.5])) == pytest.approx(1.5, abs=0.1)
    assert rcjax.evaluate(str(tmp_path / "run"), task, jax.random.key(0)).mean() > 0.9
    assert rcjax.export(trained, tmp_path / "policy.onnx")["largest_error"] < 1e-4
