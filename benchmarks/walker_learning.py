"""How well and how fast PPO's experts and SAC learn Walker2d at a target speed.

    uv run benchmarks/walker_learning.py ppo
    uv run benchmarks/walker_learning.py sac --plot curve.png

Returns are of the deterministic policy on new episodes, out of 2,000.
"""

import argparse
import os
import time

import numpy as np
from matplotlib.figure import Figure
from own_side import EPISODES, training_cells

from rcjax.engine import stages
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.presets import LEARNERS
from rcjax.estimate.learning.training import Training
from rcjax.estimate.problem import profiles

SPEEDS = (0.6, 1.0, 1.4)
CHECKPOINTS = 10


def ppo(arguments: argparse.Namespace) -> None:
    print("| Speed | Seconds | Return | With the stock solver |\n" + "|---" * 4 + "|")
    for speed in arguments.speeds:
        start, name = time.perf_counter(), f"walker2d,speed={speed}"
        profile, stock = profiles(
            name, f"{name},solver=stock", preset=arguments.preset, seed=arguments.seed
        )
        best = profile.train_experts().ranked[0].policy
        seconds = time.perf_counter() - start
        own = profile.grade()
        other = own.replace(dynamics=stock.unscaled.dynamics, params=stock.unscaled.params)
        means = [evaluation.returns(each, [best], 256, EPISODES).mean() for each in (own, other)]
        print(f"| {speed} | {seconds:.0f} | {means[0]:,.0f} | {means[1]:,.0f} |", flush=True)


def sac(arguments: argparse.Namespace) -> None:
    [profile] = profiles("walker2d,speed=1.0", seed=arguments.seed)
    task, steps = profile.survey(), arguments.iterations
    learner = LEARNERS["sac"]
    seeds = range(arguments.seed, arguments.seed + arguments.runs)
    cells = training_cells(profile, learner, steps, seeds)
    start = time.perf_counter()
    outcomes = stages.run(
        Training(learner),
        cells,
        steps=steps,
        chunks=CHECKPOINTS,
        label="",
    )
    print(f"{len(cells)} runs of {steps:,} updates took {time.perf_counter() - start:.0f} s")

    updates = np.linspace(0, steps, CHECKPOINTS + 1)[1:]
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for run, (cell, outcome) in enumerate(zip(cells, outcomes, strict=True)):
        policies = [cell.actor.with_parameters(report.parameters) for report in outcome.reports]
        curve = evaluation.returns(task, policies, 1, EPISODES).mean(1)
        print(f"Run {run}:", "diverged" if outcome.failed else curve.round().tolist())
        axes.plot(updates, curve, marker="o", label=f"run {run}")
    axes.set(ylim=(0, 2000), ylabel="return", title="SAC on walker2d,speed=1.0")
    axes.set_xlabel(f"updates, each after {learner.environments} new steps")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    if arguments.plot:
        figure.savefig(arguments.plot, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learner", choices=("ppo", "sac"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--speeds", type=float, nargs="+", default=SPEEDS, help="for ppo")
    parser.add_argument("--preset", default="standard", help="for ppo")
    parser.add_argument("--iterations", type=int, default=50_000, help="for sac")
    parser.add_argument("--runs", type=int, default=2, help="for sac")
    parser.add_argument("--plot", help="for sac")
    arguments = parser.parse_args()
    os.environ["RCJAX_CACHE"] = "off"
    {"ppo": ppo, "sac": sac}[arguments.learner](arguments)


if __name__ == "__main__":
    main()
