import dataclasses
import html
import json
import shlex
import sys
from pathlib import Path

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax import cli
from rcjax.engine import programs
from rcjax.results.report import page
from rcjax.verbs.envelope import page as report
from tests import limited
from tests.probes import quiz

ECHO, EXACT, STRONG = (f"tests.limited:{name}" for name in ("echo", "exact", "strong"))
PAID = "tests.limited:paid"
STORED = Path(__file__).parents[1] / "results/format-2-envelope"
QUICK = {"preset": "quick", "progress": False}


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(page, "write", lambda *_: None)


def test_the_command_finds_known_limits_and_a_failure_of_two_options(tmp_path, monkeypatch, capsys):
    words = f"envelope {ECHO} --policy {STRONG} --policy {EXACT} --preset quick --json"
    ranges = "--vary gain=0.5..1.5 --vary scale=0.9..1.9"
    monkeypatch.setattr(sys, "argv", ["rcjax", *f"{words} {ranges}".split(), f"--out={tmp_path}"])
    with pytest.raises(SystemExit, match="0"):
        cli.main()
    found = json.loads(capsys.readouterr().out)

    # Solved where |k·gain - scale| is at most 0.2.
    assert found["limits"][0]["gain"] == pytest.approx([0.8 / 1.1, 1.2 / 1.1], abs=0.01)
    assert found["limits"][1]["gain"] == pytest.approx([0.8, 1.2], abs=0.01)
    assert found["limits"][1]["scale"] == pytest.approx([0.9, 1.2], abs=0.01)
    assert found["limits_reached"][1] == {"gain": [True, True], "scale": [False, True]}
    for (low, high), share in zip(found["share_intervals"], (0.3 / 1.1, 0.24), strict=True):
        assert low < share < high
    assert found["ranking"] == [0, 1]
    gain, scale = np.array([[*point.values()] for point in found["points"]]).T
    misses = (found["returns"][1] - (1 - abs(gain - scale))) / found["return_errors"][1]
    assert np.sqrt(np.nanmean(misses**2)) == pytest.approx(1, abs=0.2)

    _, verb, policy, source, target, level = shlex.split(found["repairs"][1])
    assert (verb, policy, source, level) == ("transfer", EXACT, ECHO, "--threshold=0.8")
    assert target == found["failures"][1]
    params = rcjax.make_task(target).params
    assert 0.2 < abs(params["gain"] - params["scale"]) < 0.26
    assert max(abs(value - 1) for value in params.values()) < 0.2
    assert {**rcjax.load(tmp_path).to_dict(), "out": str(tmp_path)} == found
    pictures = {path.stem for path in tmp_path.glob("*.png")}
    assert pictures == {"returns", "regions", "episodes-1"}


def test_a_finished_folder_plays_only_a_new_policy(tmp_path, monkeypatch, undrawn):
    def run(*policies, out=tmp_path):
        return rcjax.envelope(ECHO, policies=policies, vary="gain=0.5..1.5:5", out=out, **QUICK)

    def counted(program, rows):
        played.add(str(program.block.cell.structure.children()[1]))
        return call(program, rows)

    played, call = set(), programs.Application.__call__
    monkeypatch.setattr(programs.Application, "__call__", counted)
    run(EXACT)
    old = played.copy()
    played.clear()
    both = run(STRONG, EXACT)
    assert len(old) == len(played) == 1
    assert played != old
    assert dataclasses.replace(run(STRONG, EXACT, out=None), seconds=both.seconds) == both
    assert run(EXACT, STRONG).returns == both.returns[::-1]
    with pytest.raises(ValueError, match=f"policy {STRONG}, which has changed or is now left out"):
        run(EXACT)


@pytest.mark.parametrize("name", ["report.html", "returns.pdf", "points.csv"])
def test_repeating_a_run_restores_a_deleted_file_and_touches_no_other(name, tmp_path):
    def run():
        rcjax.envelope(PAID, policies=EXACT, vary="rate=1,2", out=tmp_path, **QUICK)

    run()
    before = (tmp_path / name).read_bytes()
    (tmp_path / name).unlink()
    (tmp_path / "returns.png").write_text("mine")
    run()
    assert (tmp_path / name).read_bytes() == before
    assert (tmp_path / "returns.png").read_text() == "mine"


@pytest.mark.slow
def test_the_best_policy_sets_a_missing_threshold_if_it_beats_a_constant(tmp_path, undrawn):
    task, options = f"{ECHO},threshold=none", {"vary": "gain=0.9,1,2", "out": tmp_path, **QUICK}
    found = rcjax.envelope(task, policies={"idle": limited.idle}, **options)
    assert (found.threshold, found.ranking, found.shares) == (None, None, [None])
    assert found.returns[0] == pytest.approx([0, 0, 0], abs=0.1)
    assert "--threshold" in str(found).splitlines()[0]

    found = rcjax.envelope(task, policies={"idle": limited.idle, "exact": EXACT}, **options)
    assert (found.threshold, found.threshold_source) == (0.95, "policy")
    assert found.shares == [0, pytest.approx(1 / 3)]
    assert (found.failures[0], found.limits[0]) == (task, {"gain": [None, None]})


@pytest.mark.parametrize("vary", ["rate=0.1..2", "fee=-3..3", ("rate=0.5,1", "fee=0..2:3")])
def test_each_variant_is_held_to_its_own_threshold(vary):
    found = rcjax.envelope(PAID, policies=EXACT, vary=vary, points=16, **QUICK)
    assert (found.shares, found.failures) == ([1], [None])
    assert found.thresholds == [limited.paid(**point).threshold for point in found.points]
    assert found.to_dataframe()["threshold"].tolist() == found.thresholds
    assert "whose own threshold" in str(found)


def test_a_given_threshold_holds_at_every_point():
    found = rcjax.envelope(PAID, policies=EXACT, vary="rate=0.5..2:4", threshold=1.2, **QUICK)
    assert (found.shares, found.thresholds) == ([0.5], [1.2] * 4)


def test_only_an_option_that_changes_no_step_has_no_effect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("-p.py").write_text("def act(seen): return seen\n")
    vary = {"gain": "0..2", "unused": "0..1", "policy": "0..1", "error": "0..1"}
    task = "tests.limited:padded"
    found = rcjax.envelope(task, policies="-p.py:act", vary=vary, points=16, **QUICK)
    assert found.inert == ["unused"]
    assert "unused has no effect" in str(found)

    columns = ["policy", "gain", "unused", "option.policy", "option.error", "return", "error"]
    assert [*found.to_dataframe()] == [*columns, "episodes", "terminated"]
    _, _, policy, *_, level = shlex.split(found.repairs[0])
    assert (policy, level) == ("./-p.py:act", "--threshold=1.2345678")


def test_a_policy_that_solves_nothing_has_no_regions(tmp_path):
    found = rcjax.load(STORED)
    dataclasses.replace(found, shares=[0.0, 0.0]).save(tmp_path)
    assert not (tmp_path / "regions.png").exists()
    assert "no region to draw" in (tmp_path / "report.html").read_text()
    assert len(report.regions(dataclasses.replace(found, shares=[0.0, 0.5])).axes) < len(
        report.regions(found).axes
    )


def test_a_divergence_is_a_failure_and_is_counted():
    found = rcjax.envelope("tests.limited:rooted", policies=EXACT, vary="gain=-1..2:7", **QUICK)
    assert (found.diverged, found.returns) == ([2], [[None] * 2 + [1] * 5])
    assert found.shares == [5 / 7]
    assert found.limits == [{"gain": [0, 2]}]
    assert "where it diverges" in str(found)


def test_logits_that_are_not_numbers_are_a_divergence():
    policy = lambda cue: jnp.log(-jnp.ones(3) - cue)  # noqa: E731
    found = rcjax.envelope(quiz(np.ones((3, 3))), policies=policy, vary="obs.noise=0,1", **QUICK)
    assert (found.diverged, found.shares) == ([2], [0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policies": []}, "1 to 64 policies, not 0"),
        ({"policies": [EXACT] * 65}, "not 65"),
        ({"policies": [EXACT] * 2}, "given twice"),
        ({"policies": "missing.zip"}, "no file or folder"),
        ({"threshold": "task2"}, "must be a number"),
        ({"points": 1}, "points must be a whole number"),
        ({"budget": rcjax.Budget(expert_steps=5)}, "no use for expert_steps"),
    ],
)
def test_bad_input_is_refused_before_anything_compiles(options, message, compilations, tmp_path):
    asked = {"policies": EXACT, "vary": "gain=0..2", "out": tmp_path / "run", **options}
    with pytest.raises(ValueError, match=message):
        rcjax.envelope(ECHO, **asked)
    assert not compilations
    assert not any(tmp_path.iterdir())


def test_a_stored_envelope_opens_whole_and_its_names_stay_text(tmp_path):
    found, name = rcjax.load(STORED), "=1+1 <script> $\\oops{$"
    stored = json.loads((STORED / "envelope.json").read_text())["envelope"]
    assert found.to_dict() == found.to_dict() | stored
    assert f"Nearest clear failure: {stored['failures'][0]}" in str(found)
    assert found.to_dataframe()["return"].tolist() == np.ravel(stored["returns"]).tolist()

    dataclasses.replace(found, policies=[name, "_hidden"]).save(tmp_path)
    text = (tmp_path / "report.html").read_text()
    assert "<script" not in text
    assert name in html.unescape(text)
    assert text.count("<img") == 3
    assert f"'{name}" in (tmp_path / "points.csv").read_text()


@pytest.mark.slow
def test_a_policy_with_memory_in_gymnasium_returns_what_it_does_there():
    """It ignores what it sees, and the returns from a pendulum's starts vary widely."""
    swing = rcjax.Recurrent(lambda time, seen: (time + 1, 2 * jnp.sin(time / 4)), jnp.zeros(1))
    options = {"vary": "g=0,10", "threshold": -700, "episodes": 64, **QUICK}
    found = rcjax.envelope("gym/Pendulum-v1,max_episode_steps=50", policies=swing, **options)
    for point, ours in zip(found.points, found.returns[0], strict=True):
        environment, returns = gymnasium.make("Pendulum-v1", **point), []
        for seed in range(256):
            environment.reset(seed=seed)
            torques = 2 * np.sin(np.arange(50)[:, None] / 4)
            returns.append(sum(environment.step(torque)[1] for torque in torques))
        assert ours == pytest.approx(np.mean(returns), abs=3.5 * np.std(returns) / 8)


def test_options_in_an_object_whose_ratio_cancels_at_the_ends_give_the_true_share():
    vary = ["gain=0.5..2", "scale=0.5..2"]
    found = rcjax.envelope("tests.limited:held", policies=limited.exact, vary=vary, **QUICK)
    truth = np.mean([abs(each["gain"] / each["scale"] - 1) <= 0.2 for each in found.points])
    assert found.shares[0] == pytest.approx(truth, abs=0.03)


def test_an_observation_that_leaves_its_box_only_at_some_points_is_refused():
    with pytest.raises(ValueError, match=r"spread=.* outside observation_space; widen the Box"):
        rcjax.envelope("tests.limited:boxed", policies=limited.exact, vary="spread=1..3", **QUICK)


def test_a_function_that_tells_traced_options_from_plain_ones_is_caught_by_the_plain_loop():
    with pytest.raises(ValueError, match=r"gain=.* in a plain loop, but"):
        rcjax.envelope("tests.limited:typed", policies=limited.exact, vary="gain=0..2", **QUICK)


def test_a_finished_run_on_the_users_own_environment_is_not_used_again(tmp_path):
    arguments = {"policies": limited.exact, "vary": "bonus=0,1", "out": tmp_path, **QUICK}
    rcjax.envelope("tests.gym_probes:echo", threshold=5, **arguments)
    with pytest.raises(ValueError, match="cannot see every edit"):
        rcjax.envelope("tests.gym_probes:echo", threshold=5, **arguments)
