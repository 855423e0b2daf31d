"""The report's replays, of a walker that applies no torque and so sinks to the ground."""

import dataclasses

import numpy as np
import pytest

import rcjax
from rcjax.core.networks.wrapped import Wrapped
from rcjax.estimate import replays, starts
from rcjax.estimate.prepare import prepare
from rcjax.estimate.problem import Problem, profiles
from rcjax.tasks.robots.scene import Scene
from tests.results.test_folder import FORMAT_1


@pytest.fixture(scope="module")
def limp():
    names = "walker2d,speed=0.6,obs.delay=1", "walker2d,speed=1"
    tasks = (dataclasses.replace(rcjax.make_task(name), threshold=1800.0) for name in names)
    problem = prepare(Problem.checked(*profiles(*tasks)))
    policy = problem.second.new_policy(problem.seed()).constant(np.zeros((6, 1)))
    return problem, Wrapped(policy, starts.identity(problem))


@pytest.mark.parametrize(
    ("size", "steps", "kept"), [(33, 5, 33), (376, 1000, 376), (600, 3000, 256)]
)
def test_a_recording_keeps_the_entries_that_fit_and_says_how_many_there_are(size, steps, kept):
    numbers = replays.shown(np.ones((steps, size)), np.ones(steps), np.ones(steps), is_whole=True)
    assert numbers["observations"].shape == (min(steps, replays.MAX_STEPS), kept)
    assert numbers["extent"] == [size, 1, steps <= replays.MAX_STEPS]


@pytest.mark.long
def test_the_report_replays_both_episodes_and_plots_their_speed(limp, tmp_path):
    hardest, adapted = recorded = replays.record(*limp)[1]
    assert (hardest.target_speed, adapted.target_speed) == (1, 0.6)
    assert 50 < len(hardest.speeds) < 300
    assert abs(hardest.speeds[0]) < 0.05 < abs(hardest.speeds[-1])

    dataclasses.replace(rcjax.load(FORMAT_1), _replays=recorded).save(tmp_path)
    assert 'href="replay-adapted.html"' in (tmp_path / "report.html").read_text()
    assert "Viewer" in (tmp_path / "replay-adapted.html").read_text()
    assert (tmp_path / "speed.png").is_file()
    assert rcjax.load(tmp_path)._replays == recorded


@pytest.mark.long
def test_a_viewer_that_breaks_costs_only_its_page(limp, monkeypatch):
    monkeypatch.delattr(Scene, "_page")
    assert [(each.page, bool(each.speeds)) for each in replays.record(*limp)[1]] == [
        (None, True)
    ] * 2
