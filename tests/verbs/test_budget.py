"""The work that a user asks for is the work that is done, and recorded."""

import pytest

import rcjax
from rcjax.core import backend
from rcjax.estimate import summary
from rcjax.estimate.problem import profiles
from rcjax.estimate.settings import Settings
from rcjax.verbs.sweep import file as sweep_file
from tests.probes import RELABELLED, quiz

QUICK = {"preset": "quick", "seeds": 1, "progress": False}


@pytest.mark.long
def test_a_run_spends_and_records_its_budget(tmp_path):
    budget = rcjax.Budget(iterations=999, restarts=3, game_learner={"learning_rate": 0.001})
    options = {"budget": budget, "iterations": 7, "episodes": 5000, **QUICK}
    tasks = quiz(threshold=None), quiz(RELABELLED)
    result = rcjax.compare(*tasks, expert_steps=25_000, out=tmp_path, **options)

    spent = result.budget
    assert result.iterations == spent["iterations"] == 7
    assert result._curves["game"][0]["iterations"] == [*range(1, 8)]
    assert result.episodes == spent["episodes"] == 6144  # three batches of 2,048
    assert (spent["restarts"], spent["game_learner"]["learning_rate"]) == (3, 0.001)
    assert 15_000 < result.experts[0]["steps"] == spent["expert_steps"][0] <= 25_000
    assert spent["variant"] == "from-scratch"
    assert "4,000 operations" in (tmp_path / "report.html").read_text("utf-8")
    assert rcjax.load(tmp_path) == result
    with pytest.raises(ValueError, match=r"25000.*30000"):
        rcjax.compare(*tasks, expert_steps=30_000, out=tmp_path, **options)


def test_a_sweep_file_has_a_budget_that_flags_replace(tmp_path):
    path = tmp_path / "sweep.toml"
    path.write_text(
        'task1 = "cartpole-up"\ntask2 = "cartpole-down"\niterations = 5\nrestarts = 2\n'
        '[budget]\nvariant = "warm-start"\n[budget.expert_learner]\nepochs = 2'
    )
    [problem] = sweep_file.read(path, rcjax.Budget(restarts=6))
    assert (problem.settings.iterations, problem.effort.restarts) == (5, 6)
    assert (problem.effort.warm_start, problem.settings.why) == (True, "the budget asks for it")
    assert problem.first.effort.expert_learner.epochs == 2


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"episodes": 0}, "episodes must be a whole number"),
        ({"expert_steps": 1e6}, "expert_steps must be a whole number"),
        ({"variant": "warm"}, "from-scratch, warm-start"),
        ({"game_learner": 3}, "must be a mapping"),
        ({"game_learner": {"lerning_rate": 1}}, "did you mean learning_rate"),
        ({"audit_learner": {"gae_lambda": 2}}, "from 0 to 1"),
        ({"expert_learner": {"environments": 30}}, "minibatches do not divide"),
        ({"expert_learner": {"learning_rate": -1}}, "0 or more"),
    ],
)
def test_a_bad_budget_is_refused_before_anything_compiles(fields, message, compilations):
    with pytest.raises(ValueError, match=message):
        rcjax.compare(quiz(), quiz(), budget=rcjax.Budget(**fields))
    assert compilations == []


def test_a_preset_is_the_same_work_on_every_device(monkeypatch):
    def work():
        first, second = profiles("cartpole-up,physics=equations", "gym/CartPole-v1")
        return summary.budget(Settings.checked(first, second), [first, second])

    on_a_cpu = work()
    monkeypatch.setattr(backend, "accelerated", lambda: True)
    assert work() == on_a_cpu
