"""What a tracker hears of a run."""

import inspect

import pytest

import rcjax
from rcjax.engine import batch
from tests import documented, probes

SMALL = {"preset": "quick", "seeds": 1, "alphas": [1], "iterations": 6, "progress": False}


def test_the_example_in_the_docs_hears_training_reach_the_result(capsys, uncached):
    block = documented.block("usage.md", "callback=log")
    trained = documented.run(block, rcjax=rcjax)["trained"]
    lines = capsys.readouterr().out.splitlines()
    assert any(line.startswith("Training 100% {'return': ") for line in lines)
    assert lines[-1].startswith("Finished 100%")
    assert f"'mean_return': {trained.mean_return}" in lines[-1]


@pytest.mark.slow
def test_the_games_events_have_its_metrics_and_a_finished_run_has_its_result(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "SECONDS_PER_CALL", 0.0)  # an event for each step, at any pace
    events, tasks = [], (probes.quiz(), probes.quiz())
    options = {"method": "paper", "callback": events.append, "out": tmp_path, **SMALL}
    result = rcjax.compare(*tasks, **options)
    playing = [each for each in events if each.stage == "Playing"]
    shares = [each.progress for each in playing]
    assert shares == pytest.approx([step / 6 for step in range(1, 7)])
    [curves] = result._curves["game"]
    assert playing[-1].figures == pytest.approx(
        {k: curves[k][-1] for k in playing[-1].figures}, 1e-4
    )
    assert len(playing[-1].figures) == 4

    last = events[-1]
    events.clear()
    rcjax.compare(*tasks, **options)
    assert events == [last]
    assert (last.stage, last.figures["seconds"]) == ("Finished", result.seconds)


def test_an_exact_answer_is_one_event():
    task = rcjax.finite_task(horizon=1, initial=[1], transition=[[[1], [1]]], reward=[[0, 1]])
    events = []
    rcjax.exact(task, task, callback=events.append)
    assert [(each.stage, each.figures["complexity"]) for each in events] == [("Finished", 0)]


def test_an_error_in_the_callback_stops_a_run_that_can_be_resumed(tmp_path, uncached):
    def give_up(event):
        if event.stage == "Training":
            raise RuntimeError("enough")

    options = {"preset": "quick", "progress": False, "seed": 7, "out": tmp_path}
    with pytest.raises(RuntimeError, match="enough"):
        rcjax.train(probes.quiz(), callback=give_up, **options)
    assert rcjax.train(probes.quiz(), **options).mean_return == 1


def test_whatever_saves_a_run_takes_a_callback():
    functions = [x for name in rcjax.__all__ if inspect.isfunction(x := getattr(rcjax, name))]
    saving = [x for x in functions if "out" in inspect.signature(x).parameters]
    assert len(saving) >= 10
    assert [x for x in saving if "callback" not in inspect.signature(x).parameters] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [({"progress": print}, "give a function as callback="), ({"callback": "log"}, "a function")],
)
def test_a_function_in_the_wrong_place_is_refused_before_any_work(options, message, compilations):
    for verb in (rcjax.compare, rcjax.Game):
        with pytest.raises(ValueError, match=message):
            verb("cartpole-up", "cartpole-down", **options)
    assert compilations == []
