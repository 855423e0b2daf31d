"""The episodes that results keep to look at."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax.core.networks.wrapped import Wrapped
from rcjax.estimate import replays, starts
from rcjax.estimate.prepare import prepare
from rcjax.estimate.problem import Problem, profiles
from rcjax.tasks import cartpole
from tests.falling import balance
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
def test_the_report_plays_a_walker_that_sinks_and_plots_its_speed(limp, tmp_path):
    episodes = replays.record(*limp)
    hardest, adapted = (each["recording"] for each in episodes)
    assert (hardest.target_speed, adapted.target_speed) == (1, 0.6)
    assert 50 < hardest.steps[-1] < 300
    assert hardest.poses[-1, 1, 2] < hardest.poses[0, 1, 2] - 0.1

    dataclasses.replace(rcjax.load(FORMAT_1), _episodes=episodes).save(tmp_path)
    assert (tmp_path / "report.html").read_text().count("<canvas") == 2
    assert (tmp_path / "speed.png").is_file()
    np.testing.assert_array_equal(
        rcjax.load(tmp_path)._episodes[1]["recording"].poses, adapted.poses
    )


@pytest.mark.slow
def test_a_transfer_has_metrics_and_episodes_before_and_after(tmp_path):
    def reversed_motor(key, state, action, params):
        return source.step(key, state, jnp.array([0, 2, 1])[action], params)

    source = rcjax.make_task("cartpole-up")
    target = dataclasses.replace(source, step=reversed_motor, name="reversed")
    options = {"encoder": "identity", "decoder": "permutation", "preset": "quick"}
    rcjax.transfer(balance, source, target, **options, out=tmp_path, progress=False)
    result = rcjax.load(tmp_path)
    falls = {"source": 0, "unadapted": 1, "repaired": 0, "repaired_on_source": 1}
    assert result.metrics == {"terminated": falls}
    _, before, after = result._episodes
    assert (before["terminated"], after["terminated"]) == (True, False)
    np.testing.assert_array_equal(before["observations"][0], after["observations"][0])

    # The last frame has the pole just past the angle at which the episode ends.
    recording = before["recording"]
    pole = recording.poses[-1, recording.shapes[-1].body]
    assert cartpole.ANGLE_LIMIT < 2 * np.arccos(pole[3]) < cartpole.ANGLE_LIMIT + 0.15
    assert (tmp_path / "report.html").read_text().count("<canvas") == 3
