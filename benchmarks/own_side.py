"""rcjax's side of the learners' contests in `speed.py`. Like a peer, it prints one JSON object."""

import argparse
import dataclasses
import json
import os
import platform
import re
import statistics
import time
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rcjax.core import backend
from rcjax.core.learners.learner import Learner
from rcjax.core.learners.sac import SAC
from rcjax.core.learners.train_state import Schedule
from rcjax.core.networks.function_spaces import Perceptron
from rcjax.core.seeds import Seed
from rcjax.engine import devices, limits, runs, stages
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.presets import LEARNERS
from rcjax.estimate.learning.training import Training, TrainingCell
from rcjax.estimate.problem import profiles

EPISODES = Seed.of("benchmark")
ITERATIONS_PER_EVALUATION = 10


def timed(algorithm: Any, cells: list, steps: int) -> tuple[dict, list]:
    """The times, and each cell's last report. One step compiles the program."""
    times = {}
    for name, some, count in (
        ("compile_seconds", cells if backend.accelerated() else cells[:1], 1),
        ("seconds", cells, steps),
    ):
        start = time.perf_counter()
        outcomes = stages.run(algorithm, some, steps=count, chunks=1, label="")
        times[name] = time.perf_counter() - start
    if any(outcome.failed for outcome in outcomes):
        raise SystemExit("a cell diverged, so this timing would mean nothing")
    return times, [outcome.reports[-1] for outcome in outcomes]


def mean_returns(task: Any, actors: list) -> list[float]:
    return evaluation.returns(task, actors, 1, EPISODES).mean(1).tolist()


def training_cells(
    profile: TaskProfile, learner: Learner, iterations: int, seeds: range
) -> list[TrainingCell]:
    task = profile.survey()
    return [
        TrainingCell(
            environment=task,
            actor=profile.new_policy(
                seed.child("policy"), Perceptron(profile.effort.hidden, False)
            ),
            critic=learner.new_critic(profile.effort.hidden, task, seed.child("critic")),
            learning_rate=Schedule.decaying(learner.learning_rate, iterations),
            seed=seed,
        )
        for seed in map(Seed.of, seeds)
    ]


def train(arguments: argparse.Namespace) -> dict:
    [profile], learner = profiles(arguments.task), LEARNERS[arguments.learner]
    if isinstance(learner, SAC):  # the peers' sizes, though they have two critics
        learner = dataclasses.replace(learner, batch=200, width=profile.effort.hidden[0])
    seeds = range(arguments.seed, arguments.seed + arguments.seeds)
    cells = training_cells(profile, learner, arguments.iterations, seeds)
    times, reports = timed(Training(learner), cells, arguments.iterations)
    policies = [c.actor.with_parameters(r.parameters) for c, r in zip(cells, reports, strict=True)]
    return {**times, "returns": mean_returns(profile.survey(), policies)}


def reach(arguments: argparse.Namespace) -> dict:
    """A seed on each device. Every iteration costs the same, so its time follows from its steps."""
    [profile] = profiles(arguments.task)
    effort = profile.effort
    seeds = range(arguments.seed, arguments.seed + len(devices.local()))
    cells = training_cells(profile, effort.expert_learner, effort.expert_iterations, seeds)
    algorithm = Training(effort.expert_learner)
    times, _ = timed(algorithm, cells, 1)
    # The longer run repeats the shorter one, so it is needed only if that falls short.
    for steps in (effort.expert_iterations // 2, effort.expert_iterations):
        chunks, start = steps // ITERATIONS_PER_EVALUATION, time.perf_counter()
        outcomes = stages.run(algorithm, cells, steps=steps, chunks=chunks, label="")
        seconds_per_chunk = (time.perf_counter() - start) / chunks
        ends = [first_to_reach(arguments.target, *run) for run in zip(cells, outcomes, strict=True)]
        if all(reached := [earned >= arguments.target for _, earned in ends]):
            break
    chunks_each, returns = zip(*ends, strict=True)
    seconds = seconds_per_chunk * statistics.fmean(chunks_each)
    return {
        **times,
        "seconds": seconds,
        "returns": returns,
        "reached": reached,
        "chunks": chunks_each,
    }


def first_to_reach(target: float, cell: TrainingCell, outcome: stages.Outcome) -> tuple[int, float]:
    """The number of that chunk, or else of the last, and its return."""
    for chunk, report in enumerate(outcome.reports, 1):  # noqa: B007
        [earned] = mean_returns(cell.environment, [cell.actor.with_parameters(report.parameters)])
        if earned >= target:
            break
    return chunk, earned


def peak(arguments: argparse.Namespace) -> dict:
    """The best rate of float32 matrix products, in NumPy's BLAS or in XLA, on all cores."""
    size, rates = 2048 if backend.on_cpu() else 8192, []
    matrix = np.random.default_rng(0).normal(size=(size, size)).astype(np.float32)
    on_device = jax.device_put(matrix)
    with backend.numerics():
        for operand in [on_device] * 8 + [matrix] * (8 if backend.on_cpu() else 0):
            start = time.perf_counter()
            jax.block_until_ready(operand @ operand)
            rates.append(2 * size**3 / (time.perf_counter() - start))
    return {"operations_per_second": max(rates)}


def machine(arguments: argparse.Namespace) -> dict:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    name = f"{limits.cores()} cores of {', '.join(processor or [platform.machine()])}"
    return {
        **runs.hardware(),
        "platform": jax.default_backend(),
        "hardware": name if backend.on_cpu() else f"{devices.kind()}, with {name}",
    }


def main() -> None:
    works = {work.__name__: work for work in (train, reach, peak, machine)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=works)
    parser.add_argument("--task")
    parser.add_argument("--learner", choices=LEARNERS)
    parser.add_argument("--target", type=float)
    for flag in ("--seed", "--seeds", "--iterations"):
        parser.add_argument(flag, type=int, default=0)
    arguments = parser.parse_args()
    os.environ["RCJAX_CACHE"] = "off"
    answer = works[arguments.work](arguments)
    print(json.dumps({**answer, "versions": {"jax": metadata.version("jax")}}))


if __name__ == "__main__":
    main()
