import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax.core.seeds import Seed
from rcjax.estimate.experts import off_policy
from rcjax.estimate.experts.scales import Return
from rcjax.estimate.experts.training import Expert, Experts
from rcjax.estimate.learning import evaluation
from tests import probes

QUICK = {"preset": "quick", "progress": False}


@pytest.mark.parametrize(("ends_at", "earned"), [(np.inf, 12), (6, 6)])
def test_a_held_action_earns_what_its_steps_do_and_nothing_after_the_end(ends_at, earned):
    environment, policy = probes.ready(probes.counter(horizon=12, ends_at=ends_at))
    held = environment.held(4)
    assert held.dynamics.horizon == 3
    for each in (environment, held):
        assert (evaluation.returns(each, [policy], 1, Seed.of()) == earned).all()


def paying(period):
    def step(key, time, action, params):
        return time + 1, jnp.zeros(1), time % params == 0, False

    spaces = {"observation_space": rcjax.Box([-1.0], [1.0]), "action_space": rcjax.Discrete(2)}
    return rcjax.Task(
        reset=lambda *_: (0, jnp.zeros(1)), step=step, params=period, horizon=64, **spaces
    )


@pytest.mark.parametrize(
    ("returns", "period", "scattered"),
    [
        ([100, 99, 50, 40], 1, True),
        ([100, 90, 80, 10], 1, False),
        ([100, 90, 80, 10], 16, True),
        ([100, 100, 80, 10], 16, True),
        ([100, 100, 99.5, 10], 16, False),
        ([100], 16, True),
    ],
)
def test_runs_are_scattered_if_far_apart_or_unlike_on_a_sparse_reward(returns, period, scattered):
    environment, policy = probes.ready(paying(period))
    experts = Experts([Expert(policy, None, x) for x in returns], 4, 0, 1, curve=[(0, 20.0)])
    assert off_policy.are_scattered(environment, experts, (Return(20.0),), Seed.of()) == scattered


@pytest.mark.slow
def test_sac_takes_over_from_a_ppo_that_learns_nothing_and_is_remembered():
    # An untrained policy acts almost as a constant does.
    task, frozen = probes.aim(threshold=None), rcjax.Budget(expert_learner={"learning_rate": 0})
    first, again = (rcjax.train(task, budget=frozen, **QUICK) for _ in "ab")
    assert (first.learner, first.runs["total"]) == ("sac", 10)
    assert first.mean_return > 0.9 > first.constant_return
    assert first.steps <= first.budget["expert_steps"][0]
    assert (again.learner, again.mean_return) == ("sac", first.mean_return)


@pytest.mark.parametrize(
    ("steps", "updates"), [(None, 60_000), (4096, 0), (640_000, 10_000), (4 * 4096 * 300, 76_800)]
)
def test_sac_follows_the_steps_that_are_asked_for(steps, updates):
    environment, _ = probes.ready(probes.counter(horizon=1000))
    learner, planned = off_policy.plan(
        environment, rcjax.Budget(expert_steps=steps)._effort("standard", costly=True)
    )
    assert (learner.steps_per_iteration, planned) == (64, updates)


@pytest.mark.long
def test_a_map_trains_its_stuck_tasks_with_sac_side_by_side(monkeypatch):
    sizes, improved = [], off_policy.improved
    monkeypatch.setattr(
        off_policy, "improved", lambda *given: sizes.append(len(given[0])) or improved(*given)
    )
    tasks = [probes.aim(slope, threshold=None) for slope in (1.0, -1.0)]
    frozen = rcjax.Budget(expert_learner={"learning_rate": 0})
    found = rcjax.distance(tasks, budget=frozen, zero_shot=True, **QUICK)
    assert sizes == [2]
    assert np.diag(found.zero_shot).max() < 0.05
    assert min(found.zero_shot[0, 1], found.zero_shot[1, 0]) > 0.5


def test_an_easy_task_never_meets_sac(monkeypatch, uncached):
    monkeypatch.delattr(off_policy, "improved")
    assert probes.profiled(probes.quiz(threshold=None)).train_experts().learner == "ppo"


@pytest.mark.long
def test_the_cost_of_moving_does_not_keep_a_car_in_its_valley():
    trained = rcjax.train("gym/MountainCarContinuous-v0", **QUICK)
    assert trained.mean_return > 90
    policy, key = rcjax.load_policy(trained), jax.random.key(0)
    assert rcjax.evaluate(policy, "gym/MountainCarContinuous-v0", key).mean() > 90
