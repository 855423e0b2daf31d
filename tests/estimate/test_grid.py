import jax
import numpy as np
import pytest

from rcjax.engine import stages
from rcjax.estimate import estimator, grid, paper
from rcjax.estimate.learning.presets import LEARNERS
from rcjax.estimate.prepare import prepare
from rcjax.estimate.problem import Problem, profiles
from tests import probes


def problem_of(rewards1, rewards2, space=None, **options):
    tasks = profiles(probes.quiz(rewards1), probes.quiz(rewards2), preset="quick")
    return prepare(Problem.checked(*tasks, space, space, method="paper", preset="quick", **options))


def matches(problem, points):
    return grid.play([problem], lambda _: points)[0]


def finals(problem, points):
    return paper.final_candidates(problem, matches(problem, points))


@pytest.mark.slow
@pytest.mark.parametrize("learner", LEARNERS)
def test_alpha_trades_admissibility_for_a_gap(learner):
    # The tasks are the same, so the adversary can hurt task 1 only by failing task 2.
    problem = problem_of(probes.MATCHING, probes.MATCHING, "identity", learner=learner)
    loyal, hostile = finals(problem, [grid.GridPoint(0, 0.1), grid.GridPoint(0, 10.0)])
    assert (loyal.score, loyal.own_gap) == (1, 0)
    assert (hostile.score, hostile.own_gap) == (0, 1)


@pytest.fixture
def ten_iterates(monkeypatch):
    """As the audited method keeps, which alone adapts alpha."""
    monkeypatch.setattr(grid, "kept_iterates", lambda settings: 10)


@pytest.mark.usefixtures("ten_iterates")
@pytest.mark.slow
def test_an_adapting_alpha_rises_with_slack_and_falls_without():
    free = problem_of(probes.MATCHING, probes.ANYTHING, "identity")
    [match] = matches(free, [grid.GridPoint(0, None)])
    assert match.alphas[-1] > 100
    bound = problem_of(probes.MATCHING, probes.MATCHING, "identity")
    [match] = matches(bound, [grid.GridPoint(0, None)])
    assert min(match.alphas) < 1
    assert any(np.array_equal(each.policy.act(np.eye(3)), np.eye(3)) for each in match.checkpoints)


@pytest.mark.slow
def test_the_adapter_learns_to_undo_relabelled_actions():
    problem = problem_of(probes.MATCHING, np.roll(probes.MATCHING, 1, axis=1))
    cells = finals(problem, [grid.GridPoint(seed, 0.0) for seed in range(8)])
    assert all(cell.admissible for cell in cells)
    assert np.median([cell.own_gap for cell in cells]) == 0


def play(cells, chunks=1):
    return stages.run(grid.Playing(), cells, steps=10, chunks=chunks, label="")


def same(one, other):
    return all(jax.tree.leaves(jax.tree.map(np.array_equal, one.reports[-1], other.reports[-1])))


@pytest.fixture(scope="module")
def cells():
    problem = problem_of(probes.MATCHING, probes.MATCHING, seeds=4)
    return grid.game_cells(problem, grid.paper_points(problem))


def test_a_game_is_the_same_alone_in_any_grid_and_in_any_chunks(cells):
    together = play(cells)
    assert not same(together[0], together[1])
    assert all(map(same, together[::-1], play(cells[::-1], chunks=2)))
    assert same(together[9], play(cells[9:10])[0])


def test_a_diverged_game_disturbs_no_other(cells):
    broken = cells[1].replace(alpha=np.nan)
    outcomes, clean = play([cells[0], broken, cells[2]]), play(cells[:3])
    assert [outcome.failed for outcome in outcomes] == [False, True, False]
    assert all(map(same, outcomes[::2], clean[::2]))


@probes.cpu_only
def test_new_alphas_seeds_and_parameters_compile_nothing(compilations):
    first = problem_of(probes.MATCHING, probes.MATCHING, seeds=1)
    estimator.estimates([first])
    compilations.clear()
    second = problem_of(probes.ANYTHING, probes.MATCHING, seeds=3, seed=9, alphas=[0.3, 0])
    estimator.estimates([second])
    assert compilations == []


@pytest.mark.slow
def test_algorithm_2_trains_an_admissible_policy_and_an_adapter_that_solves_task_1():
    # Task 1 is task 2 with the actions mirrored, so C is 0, and the identity leaves a large gap.
    tasks = profiles(probes.aim(slope=-1.0), probes.aim(), preset="quick")
    problem = prepare(
        Problem.checked(*tasks, method="paper", preset="quick", seeds=4, alphas=[1e-3])
    )
    assert problem.settings.learner == "sac"
    cells = finals(problem, grid.paper_points(problem))
    assert all(cell.admissible and cell.own_gap < 0.05 for cell in cells)


@pytest.mark.usefixtures("ten_iterates")
@pytest.mark.slow
def test_an_adapting_alpha_waits_for_the_first_episodes_to_end():
    tasks = profiles(*[probes.counter(horizon=3000, threshold=3000.0)] * 2, preset="quick")
    problem = prepare(Problem.checked(*tasks, method="paper", preset="quick"))
    [match] = matches(problem, [grid.GridPoint(0, None)])
    assert match.alphas[:5] == [1] * 5
    assert match.alphas[-1] > 1
