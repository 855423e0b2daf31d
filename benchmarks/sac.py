"""How well and how fast SAC learns, with the peers in the same run.

    uv run benchmarks/sac.py robots pendulum cartpole

Returns are of the deterministic policy. Times are in core-seconds.
On two cores `robots` takes about half an hour, and the others take a minute or two each.
"""

import argparse
import dataclasses
import math
import os
import statistics
import time
from typing import NamedTuple

import environments
import numpy as np
from own_side import EPISODES, timed, training_cells
from speed import HERE, answer_of

from rcjax.core.learners.sac import SAC
from rcjax.estimate import grid, paper
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.presets import LEARNERS
from rcjax.estimate.learning.training import Training
from rcjax.estimate.prepare import prepare
from rcjax.estimate.problem import Problem, profiles
from rcjax.representation import trajectories
from rcjax.representation.settings import Settings
from rcjax.verbs.represent.verb import Subject

# Gymnasium's name, and the returns of SAC and of CrossQ after 300,000 steps, as means of 10 seeds,
# from the repository of SimbaV2.
ROBOTS = {
    "hopper": ("Hopper-v4", 2160, 2644),
    "walker2d,solver=stock": ("Walker2d-v4", 2470, 5941),
}
ROBOT_STEPS, ROBOT_GOAL, PENDULUM_GOAL = 300_000, 2000, -190
# A peer gets so many times rcjax's mean time to the goal.
PEERS_TIME = 2.2


class Point(NamedTuple):
    seconds: float
    earned: float
    steps: int = 0


def first_at(goal: float, curve: list[Point]) -> Point:
    return next((each for each in curve if each.earned >= goal), Point(math.inf, math.nan))


def listed(values: list[float], form: str = ",.0f") -> str:
    return ", ".join("never" if math.isinf(x) else format(x, form) for x in values)


def peer(script: str, *arguments: object) -> list[list[Point]]:
    path = HERE / "peers" / script
    curves = answer_of(environments.python_for(path), path, *arguments)["curves"]
    return [[Point(*point) for point in curve] for curve in curves]


def robots(seeds: range) -> None:
    """The agents of `represent`. A checkpoint's time is its share of the whole run's, which here
    includes compiling and evaluating."""
    for name, (gymnasium_name, sac, cross_q) in ROBOTS.items():
        runs, paces = [], []
        for seed in seeds:
            settings = Settings.checked(agent_steps=ROBOT_STEPS, seed=seed)
            profile = Subject.of_task(name, "sac", settings).source
            start = time.process_time()
            runs.append(trajectories.train_agent(profile, settings))
            paces.append((time.process_time() - start) / ROBOT_STEPS)
        pace = statistics.fmean(paces)
        curves = [[Point(n * pace, earned, n) for n, earned in run.curve] for run in runs]
        times = [first_at(ROBOT_GOAL, curve).seconds for curve in curves]
        best = [run.ranked[0].mean_return for run in runs]
        print(f"{name}: published SAC returns {sac:,}, and CrossQ {cross_q:,}")
        print(f"  rcjax's best checkpoints, on new episodes: {listed(best)}")
        print(f"  its last checkpoints: {listed([curve[-1].earned for curve in curves])}")
        print(f"  core-seconds to {ROBOT_GOAL:,}: {listed(times)}", flush=True)

        whole = ROBOT_STEPS * pace
        allowed = math.ceil(PEERS_TIME * statistics.fmean(min(x, whole) for x in times))
        for algorithm in "SAC", "CrossQ":
            flags = f"--seconds={allowed}", f"--seed={seeds[0]}", f"--seeds={len(seeds)}"
            curves = peer("sbx_robots.py", algorithm, gymnasium_name, *flags)
            print(
                f"  SBX's {algorithm} in {allowed} core-seconds: "
                f"{listed([curve[-1].steps for curve in curves])} steps, and best returns of "
                f"{listed([max(each.earned for each in curve) for curve in curves])}",
                flush=True,
            )


def pendulum(seeds: range) -> None:
    """Each learner's rate falls to 0 over its run, which is then cut into 20 checkpoints."""
    [profile] = profiles("pendulum")
    ppo = dataclasses.replace(LEARNERS["ppo"], normalise=True)
    plans = {
        "SAC, 10,000 updates": (SAC.planned(10_000), 10_000),
        "SAC, 2,000 updates": (SAC.planned(2000), 2000),
        "PPO, 200 iterations": (ppo, 200),
    }
    sides = {"RLtools' SAC": peer("rltools_pendulum.py", f"--seed={seeds[0]}", "--seeds=8")}
    for name, (learner, steps) in plans.items():
        cells = training_cells(profile, learner, steps, range(seeds[0], seeds[0] + 8))
        times, outcomes = timed(Training(learner), cells, steps, chunks=20)
        sides[name] = []
        for cell, outcome in zip(cells, outcomes, strict=True):
            policies = [cell.actor.with_parameters(each.parameters) for each in outcome.reports]
            returns = evaluation.returns(cell.environment, policies, 256, EPISODES).mean(1)
            seconds = times["core_seconds"] / len(cells) * np.arange(1, 21) / 20
            sides[name].append([*map(Point, seconds, returns)])
    for name, curves in sides.items():
        reached = [first_at(PENDULUM_GOAL, curve).seconds for curve in curves]
        print(f"pendulum, {name}: last returns {listed([curve[-1].earned for curve in curves])}")
        print(f"  core-seconds to {PENDULUM_GOAL}: {listed(reached, '.2f')}", end="; ")
        print(f"mean {statistics.fmean(reached):.2f}, and {curves[0][-1].seconds:.2f} for a run")


def cartpole(seeds: range) -> None:
    """The game at alpha 0, where its policy only has to solve task 2."""
    task = "cartpole-up,actions=continuous"
    [profile] = profiles(task)
    for preset in "quick", "standard":
        options = {"preset": preset, "alphas": [0], "seeds": 8, "seed": seeds[0]}
        problem = prepare(Problem.checked(profile, profile, method="paper", **options))
        [games] = grid.play([problem], grid.paper_points)
        solved = sum(each.admissible for each in paper.final_candidates(problem, games))
        print(f"cartpole, {problem.settings.iterations:,} iterations: {solved} of 8 games solve it")


def main() -> None:
    works = {work.__name__: work for work in (robots, pendulum, cartpole)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="+", choices=works)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=3, help="for robots")
    parser.add_argument(
        "--cache", default="off", help="an empty folder in which to keep the agents"
    )
    arguments = parser.parse_args()
    os.environ["RCJAX_CACHE"] = arguments.cache
    for name in arguments.works:
        works[name](range(arguments.seed, arguments.seed + arguments.seeds))


if __name__ == "__main__":
    main()
