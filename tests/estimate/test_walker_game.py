"""Algorithm 2 on Walker2d, with many cells in each vmapped block."""

import dataclasses

import pytest
from jax.flatten_util import ravel_pytree

from rcjax import Budget, make_task
from rcjax.engine import stages
from rcjax.estimate import grid
from rcjax.estimate.prepare import prepare
from rcjax.estimate.problem import Problem, profiles

SMALL = Budget(game_learner={"environments": 2, "batch": 8, "history": 16, "warm_up": 1})


def cells_of(*options, seeds=1, alphas=(0.1,)):
    """Games of `walker2d,OPTIONS` relative to the first, in the first one's units."""
    tasks = [dataclasses.replace(make_task(f"walker2d,{o}"), threshold=1800.0) for o in options]
    [profile] = profiles(dataclasses.replace(make_task("walker2d,speed=1"), threshold=1800.0))
    problem = prepare(
        Problem.checked(profile, profile, method="paper", seeds=seeds, alphas=alphas, budget=SMALL)
    )
    assert problem.settings.learner == "sac"
    variants = [
        problem.task1.replace(dynamics=each.unscaled.dynamics, params=each.unscaled.params)
        for each in profiles(*tasks)
    ]
    return [
        cell
        for variant in variants
        for cell in grid.game_cells(
            dataclasses.replace(problem, task1=variant, task2=variants[0]),
            grid.paper_points(problem),
        )
    ]


def play(cells):
    return stages.run(grid.Playing(), cells, steps=6, chunks=1, label="")


def policies(outcomes):
    return [ravel_pytree(each.reports[-1].policy)[0].tobytes() for each in outcomes]


@pytest.mark.long
def test_algorithm_2_runs_vmapped_over_seeds_alphas_and_speeds_on_mjx(compilations):
    speeds = "physics=mjx,speed=1", "physics=mjx,speed=0.6,mass=1.2"
    cells = cells_of(*speeds, seeds=2, alphas=(0.1, 10))
    # Each of the eight starts from the same networks as its twin at the other speed.
    compilations.clear()
    outcomes = play(cells)
    assert len([name for name in compilations if name in ("jit(advance)", "jit(call)")]) == 1
    assert not any(outcome.failed for outcome in outcomes)
    assert len(set(policies(outcomes))) == 8

    absurd = cells_of(speeds[0], "physics=mjx,speed=1,gravity=1e14")[1]
    mixed = play([cells[0], absurd, cells[7]])
    assert [outcome.failed for outcome in mixed] == [False, True, False]
    assert policies(mixed[::2]) == policies(outcomes[::7])


@pytest.mark.long
def test_a_cell_whose_physics_diverges_fails_alone_in_the_c_engine(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = cells_of("speed=1", "speed=1,gravity=1e14", "speed=0.6,mass=1.2")
    outcomes = play(cells)
    assert [outcome.failed for outcome in outcomes] == [False, True, False]
    assert policies(outcomes[::2]) == policies(play(cells[:1]) + play(cells[2:]))
    assert (capfd.readouterr(), list(tmp_path.iterdir())) == (("", ""), [])
