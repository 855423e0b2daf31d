import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import wrappers

import rcjax
from rcjax.core.episodes import Episodes, collect
from rcjax.core.learners import critic
from rcjax.core.seeds import Seed
from rcjax.estimate.learning import evaluation
from rcjax.interop.gymnasium import time_limits
from tests import probes
from tests.gym_probes import Echo, episodes, limited


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    monkeypatch.setattr(time_limits, "SEARCH_SECONDS", np.inf)


class Timed(Echo):
    """Shows and counts its steps, and pays 1 for each. With `falls`, a positive action ends it."""

    def __init__(self, steps, falls=False):
        self.steps, self.falls = steps, falls

    def reset(self, **options):
        super().reset(**options)
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        fell = self.falls and abs(action[0]) > 0.01
        return np.float32([self.time]), 1.0, fell, self.time >= self.steps, {}


def skipping(frames=4):
    return wrappers.MaxAndSkipObservation(wrappers.TimeLimit(Timed(np.inf), 30), frames)


def rest(seen):
    return np.zeros_like(seen)


@pytest.mark.parametrize(
    ("make", "horizon", "wanted"),
    [
        (skipping, None, 8),
        (lambda: wrappers.TimeLimit(skipping(3), 50), None, 10),
        (lambda: wrappers.TimeLimit(skipping(3), 4), None, 4),
        (lambda: Timed(7), None, 7),
        (lambda: Timed(1500), None, 1500),
        (lambda: Timed(np.inf), None, 1000),
        (lambda: gymnasium.make("CliffWalking-v1"), None, 1000),
        (skipping, 20, 20),
    ],
)
def test_the_horizon_is_counted_in_the_outermost_steps(make, horizon, wanted):
    assert rcjax.environment_task(make, horizon=horizon).horizon == wanted


@pytest.mark.parametrize(
    ("make", "horizon", "options", "length"),
    [
        (skipping, 10, "", 8),
        (lambda: limited(Timed(7)), None, "", 7),
        (lambda: Timed(7), 10, "obs.delay=1,act.scale=0.2..0.8", 7),
        (lambda: wrappers.ClipAction(wrappers.TimeLimit(Timed(np.inf), 3)), 10, "", 10),
    ],
)
def test_the_environments_truncation_is_no_termination(make, horizon, options, length):
    task = rcjax.make_task(rcjax.environment_task(make, horizon=horizon), options)
    *_, terminated, truncated = episodes(task, act=rest, steps=length)
    assert not terminated.any()
    assert truncated.all(1).tolist() == [False] * (length - 1) + [True]


def test_a_limit_that_no_sample_reached_is_not_cut_short_in_silence(monkeypatch):
    monkeypatch.setattr(time_limits, "DEFAULT_HORIZON", 10)
    with pytest.raises(
        ValueError, match=r"past the 10 steps.*TimeLimit, or give the task a horizon"
    ):
        episodes(rcjax.make_task(Timed(15, falls=True)), act=rest)
    for cured in (
        rcjax.environment_task(Timed(15, falls=True), horizon=20),
        rcjax.make_task(wrappers.TimeLimit(Timed(15, falls=True), 20)),
    ):
        assert (episodes(cured, act=rest)[1].sum(0) == 15).all()


def test_a_slow_environment_without_a_limit_needs_a_horizon(monkeypatch):
    monkeypatch.setattr(time_limits, "SEARCH_SECONDS", -1)
    with pytest.raises(ValueError, match="no time limit, and goes on past 1,001 steps"):
        rcjax.make_task(Timed(np.inf))
    assert rcjax.environment_task(Timed(np.inf), horizon=5).horizon == 5


def short():
    return wrappers.TimeLimit(Timed(np.inf), 30)


def test_a_function_that_gives_an_environment_takes_a_horizon():
    task = rcjax.make_task(f"{__name__}:short,horizon=40")
    assert (task.horizon, rcjax.make_task(f"{__name__}:short").horizon) == (40, 30)
    assert episodes(task, act=rest, steps=40)[1].sum(0).min() == 40
    with pytest.raises(ValueError, match="no option 'horizon'"):
        rcjax.make_task("tests.limited:echo,horizon=5")


class Tenfold:
    source = np.zeros(1)

    def __call__(self, seen):
        return 10 * seen


def test_scores_stop_and_training_bootstraps_at_each_truncation():
    task = rcjax.environment_task(lambda: Timed(3), horizon=10, reward_floor=0.5)
    environment, policy = probes.ready(task, discount=0.5)
    assert (evaluation.returns(environment, [policy], 1, Seed.of()) == 3).all()

    @jax.jit
    def targets(key):
        start = Episodes.start(environment, policy, key, 2)
        _, steps = collect(environment, policy, start, key, 9)
        return critic.advantages(environment, Tenfold(), steps, 0.0)[1]

    # A step pays 1, and half the value of the time that it shows.
    np.testing.assert_allclose(targets(Seed.of().key())[:, 0], [6, 11, 16] * 3)
