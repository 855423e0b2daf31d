"""`classify`, on tasks whose smallest solvers are known."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

import rcjax
from tests.probes import ANYTHING, MATCHING, TWO_SUFFICE, quiz

STORED = Path(__file__).parents[1] / "results" / "format-2-classification"
QUICK = {"preset": "quick", "progress": False}


def recall():
    """The first step shows a sign and the second shows 0. Only the second answer is paid."""

    def reset(key, params):
        sign = jax.random.rademacher(key, (1,), jnp.float32)
        return (sign, False), sign

    def step(key, state, answer, params):
        sign, is_second = state
        paid = is_second & (answer == (sign[0] > 0))
        return (sign, True), 0 * sign, paid.astype(float), False

    spaces = {"observation_space": rcjax.Box([-1.0], [1.0]), "action_space": rcjax.Discrete(2)}
    return rcjax.Task(reset=reset, step=step, horizon=2, threshold=1.0, name="recall", **spaces)


@pytest.mark.slow
def test_quizzes_need_as_many_actions_as_cover_their_cues(tmp_path, compilations):
    tables = {"anything": ANYTHING, "two": TWO_SUFFICE, "matching": MATCHING}
    tasks = [quiz(table, name=name) for name, table in tables.items()]
    result = rcjax.classify(tasks, out=tmp_path, **QUICK)
    found = [(each["smallest"], each["actions"]) for each in result.tasks]
    assert found == [("constant", 1), ("affine", 2), ("affine", 3)]
    with_two, _ = result.tasks[2]["action_ladder"]
    assert with_two["interval"][0] < 2 / 3 < with_two["interval"][1]

    answers = [*map(rcjax.load_policy(tmp_path, source="two", rung="actions"), range(3))]
    assert len(set(map(int, answers))) == 2
    assert all(TWO_SUFFICE[cue][answer] for cue, answer in enumerate(answers))
    compilations.clear()
    assert rcjax.classify(tasks, out=tmp_path, **QUICK) == result
    assert compilations == []
    with pytest.raises(ValueError, match="holds a run with ladder None"):
        rcjax.classify(tasks, out=tmp_path, ladder="affine", **QUICK)


@pytest.mark.slow
def test_a_constant_solver_is_listed_although_the_ladder_lacks_it():
    result = rcjax.classify(quiz(ANYTHING), ladder="affine", **QUICK)
    assert (result.tasks[0]["smallest"], result.tasks[0]["actions"]) == ("constant", 1)
    rows = result.to_dataframe()[["space", "actions", "solves"]]
    assert rows.to_numpy().tolist() == [["constant", 1, True], ["affine", 3, True]]


@pytest.mark.long
def test_a_cue_that_vanishes_takes_memory():
    result = rcjax.classify(recall(), **QUICK)
    [task] = result.tasks
    assert task["smallest"] == "affine+history:4"
    assert [each["score"] for each in task["ladder"][:-1]] == pytest.approx([0.5] * 7, abs=0.02)
    assert "none without memory was found" in str(result)
    assert rcjax.evaluate(rcjax.load_policy(result), recall(), jax.random.key(0)).mean() == 1


@pytest.mark.long
def test_a_ladder_that_falls_short_names_no_class():
    result = rcjax.classify(recall(), ladder=["constant", "mlp:2"], **QUICK)
    assert (result.tasks[0]["smallest"], result.tasks[0]["actions"]) == (None, None)
    with pytest.raises(ValueError, match="no solver of 'recall' was found"):
        rcjax.load_policy(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ladder": "mlp:2,affine"}, "has affine after mlp:2"),
        ({"ladder": "affine,constant"}, "has constant after affine"),
        ({"ladder": "affine, Affine"}, "has affine after affine"),
        ({"ladder": "identity"}, "cannot have 'identity'; use constant"),
        ({"ladder": "mlp:0"}, "out of range"),
        ({"ladder": ","}, "1 to 12 function spaces"),
        ({"ladder": 3}, "a list of names"),
        ({"threshold": -300}, "not above floor -200"),
        ({"threshold": "task2"}, "threshold"),
        ({"tolerance": 1}, "tolerance"),
        ({"vary": "force=0.001..0.002:40"}, "1 to 32 tasks, not 40"),
        ({"budget": rcjax.Budget(restarts=2)}, "classify has no use for restarts"),
    ],
)
def test_bad_input_is_refused_before_any_stage(options, message):
    events = []
    with pytest.raises(ValueError, match=message):
        rcjax.classify("mountain-car", callback=events.append, **options)
    assert events == []


def test_a_stored_run_opens_and_is_written_again(tmp_path):
    result = rcjax.load(STORED)
    assert str(result).splitlines()[:2] == [
        "A constant action solves cartpole-down.",
        "An affine policy solves cartpole-up, and none smaller was found. It can be solved with 2 "
        "of its 3 actions.",
    ]
    assert result.to_dataframe()["actions"].tolist() == [1, 1, 3, 2]
    result.save(tmp_path)
    assert rcjax.load(tmp_path) == result
    assert json.loads(json.dumps(result.to_dict()))["tasks"][1]["smallest"] == "affine"


def test_a_stored_solver_balances_the_pole_with_two_actions_also_once_exported(tmp_path):
    chosen = {"source": "cartpole-up", "rung": "actions"}
    policy = rcjax.load_policy(STORED, **chosen)
    assert rcjax.evaluate(policy, "cartpole-up", jax.random.key(0)).mean() > 198
    rcjax.export(STORED, tmp_path / "two.onnx", **chosen)
    seen = np.random.default_rng(0).normal(scale=0.1, size=(500, 4)).astype("f4")
    [taken] = onnxruntime.InferenceSession(tmp_path / "two.onnx").run(None, {"observation": seen})
    assert len(set(taken.tolist())) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "choose one with source="),
        ({"source": 1, "rung": "mlp:2"}, "Choose from: constant, affine, actions"),
        ({"source": 1, "target": 0}, "leave out target"),
    ],
)
def test_a_policy_that_is_not_kept_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        rcjax.load_policy(STORED, **options)
