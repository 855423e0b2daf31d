"""The smallest solvers of tasks whose one optimal policy is written down."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax.core.seeds import Seed
from rcjax.estimate import smallest
from rcjax.estimate.experts.evidence import Evidence
from rcjax.estimate.problem import profile


def aim(slope=(0.0, 0.0), bend=0.0, threshold=0.9):
    """In its one step, it pays for two actions near `slope * x + bend * tanh(8 x) + 0.1`."""

    def reset(key, params):
        seen = jax.random.uniform(key, (2,), minval=-1)
        return seen, seen

    def step(key, seen, action, params):
        wanted = params["slope"] * seen + params["bend"] * jnp.tanh(8 * seen[0]) + 0.1
        return seen, seen, jnp.exp(-2 * abs(action - wanted).sum()), True

    box, params = rcjax.Box(-np.ones(2), 1), {"slope": np.array(slope), "bend": bend}
    return rcjax.Task(
        reset=reset,
        step=step,
        params=params,
        horizon=1,
        observation_space=box,
        action_space=box,
        threshold=threshold,
    )


def judge_of(task, **options):
    own = profile(task, "aim", {"preset": "quick", **options}, solver_trials=1, solver_rounds=4)
    return smallest.Judge(own, own.grade(), Seed.of())


@pytest.mark.parametrize(
    ("options", "space", "actions"),
    [
        ({}, "constant", 0),
        ({"slope": (0.7, 0.0)}, "affine", 1),
        ({"slope": (0.7, -0.7)}, "affine", 2),
        ({"bend": 0.6}, "mlp:1", 1),
    ],
)
def test_the_ladder_ends_at_the_space_of_the_optimal_policy(options, space, actions):
    judge = judge_of(aim(**options))
    *below, solver = smallest.solvers(judge)
    assert (solver.name, solver.solves) == (space, True)
    assert all(each.interval[1] < 0.99 for each in below)
    tried = smallest.fewest_actions(judge, solver)
    assert next(each.actions for each in tried if each.solves) == actions


@pytest.mark.slow
def test_a_small_policy_that_beats_the_experts_raises_the_threshold():
    own = judge_of(aim(bend=0.6, threshold=None), expert_steps=10_000).profile

    def climb(evidence):
        task = evidence.scale(own).on(own.survey())
        judge = smallest.Judge(own, task, Seed.of(), evidence=evidence)
        return evidence.scale(own), smallest.solvers(judge, smallest.NARROW[:3], whole=True)

    scale, rungs = Evidence().settle(climb)
    assert scale.threshold_source == "policy"
    assert own.grade().threshold < scale.threshold
    assert scale.threshold == pytest.approx(0.95 * rungs[-1].mean_return, abs=0.01)
    assert [each.solves for each in rungs] == [False, False, True]


def test_a_policy_with_fewer_actions_counts_for_the_rungs_that_hold_it():
    """One lesson and no evolution find nothing, so only the optimal policy can solve the task."""
    changes = {"solver_lessons": 1, "solver_rounds": 0}
    own = profile(aim(slope=(0.7, 0.0)), "aim", {"preset": "quick"}, **changes)
    judge = smallest.Judge(own, own.grade(), Seed.of())
    assert not smallest.solvers(judge, [smallest.AFFINE])[0].solves

    optimal = own.new_policy(Seed.of(), smallest.AFFINE)
    network = optimal.network.in_own_units(np.diag([0.7, 0.0]), 0.1)
    judge.confined.append(optimal.replace(network=network))
    [rung] = smallest.solvers(judge, [smallest.AFFINE])
    assert (rung.name, rung.mean_return) == ("affine", pytest.approx(1, abs=1e-4))
