"""rcjax's side of the contests in `speed.py`. Like a peer, it prints one JSON object."""

import argparse
import dataclasses
import itertools
import json
import os
import platform
import re
import statistics
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

import rcjax
from rcjax.core import backend
from rcjax.core.learners.learner import Learner
from rcjax.core.learners.policy_gradient import PPO
from rcjax.core.learners.q_critic import ATOMS
from rcjax.core.learners.sac import SAC
from rcjax.core.learners.train_state import Schedule
from rcjax.core.networks.function_spaces import Perceptron
from rcjax.core.seeds import Seed
from rcjax.engine import devices, limits, runs, stages
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.training import Training, TrainingCell
from rcjax.estimate.problem import profiles

EPISODES = Seed.of("benchmark")
ITERATIONS_PER_EVALUATION = 10
TASKS = "cartpole-up,physics=equations", "cartpole-down,physics=equations"
ALPHAS = 10.0 ** np.arange(-5, 5, dtype=np.float32)
# Few enough cells at a time for a core's cache, and no threads within a kernel.
CPU_WIDTH = 4
CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_multi_thread_eigen": False}


def over_cells(function: Callable[..., Any]) -> Any:
    """`function` of one cell, over cells that are split among the devices."""
    on_cpu, split = jax.default_backend() == "cpu", PartitionSpec("cells")

    def own(*cells: Any) -> Any:
        if on_cpu:
            return jax.lax.map(lambda cell: function(*cell), cells, batch_size=CPU_WIDTH)
        return jax.vmap(function)(*cells)

    mesh = Mesh(np.array(jax.devices()), ("cells",))
    sharded = jax.shard_map(own, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    return jax.jit(sharded, compiler_options=CPU_OPTIONS if on_cpu else None)


def game_cells(count: int, seed: int) -> tuple[jax.Array, np.ndarray]:
    """Figure 2's keys and alphas, in order of alpha, and padded to whole blocks."""
    block = jax.device_count() * (CPU_WIDTH if jax.default_backend() == "cpu" else 1)
    padded = block * -(-count // block)
    alphas = np.resize(ALPHAS.repeat(-(-count // len(ALPHAS))), padded)
    return jax.random.split(jax.random.key(seed), padded), alphas


def played(game: rcjax.Game, count: int, iterations: int, seed: int) -> tuple[dict, Any, Any]:
    def play(key: jax.Array, alpha: jax.Array) -> Any:
        keys = jax.random.split(key, iterations)
        return jax.lax.scan(lambda now, key: game.step(key, now), game.init(key, alpha), keys)[0]

    keys, alphas = game_cells(count, seed)
    began = time.perf_counter()
    program = over_cells(play).lower(keys, alphas).compile()
    ready = time.perf_counter()
    states = jax.block_until_ready(program(keys, alphas))
    return {"compile_seconds": ready - began, "seconds": time.perf_counter() - ready}, keys, states


def game(arguments: argparse.Namespace) -> dict:
    """As a user's own program plays it."""
    chosen = rcjax.Game(*TASKS, progress=False)
    times, keys, states = played(chosen, arguments.cells, arguments.iterations, arguments.seed)
    returns = np.asarray(over_cells(chosen.score)(keys, states).task1_return)[: arguments.cells]
    if not np.isfinite(returns).all():
        raise SystemExit("a cell diverged, so this timing would mean nothing")
    return {**times, "returns": returns.tolist(), "iterations": arguments.iterations}


def scale(arguments: argparse.Namespace) -> dict:
    """Seconds for an iteration of each number of cells."""
    chosen, steps = rcjax.Game(*TASKS, progress=False), arguments.iterations
    runs = [played(chosen, size, steps, arguments.seed)[0] for size in arguments.sizes]
    return {"seconds": [each["seconds"] / steps for each in runs]}


def timed(algorithm: Any, cells: list, steps: int, chunks: int = 1) -> tuple[dict, list]:
    """The times, and each cell's outcome. One step compiles the program."""
    times = {}
    for name, some, count in (
        ("compile_seconds", cells if backend.accelerated() else cells[:1], 1),
        ("seconds", cells, steps),
    ):
        start, used = time.perf_counter(), time.process_time()
        outcomes = stages.run(algorithm, some, steps=count, chunks=min(chunks, count), label="")
        times[name] = time.perf_counter() - start
    times["core_seconds"] = time.process_time() - used
    if any(outcome.failed for outcome in outcomes):
        raise SystemExit("a cell diverged, so this timing would mean nothing")
    return times, outcomes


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


def train(learner: Learner, arguments: argparse.Namespace) -> dict:
    [profile] = profiles(arguments.task)
    profile.effort = profile.effort.replace(hidden=tuple(arguments.hidden))
    seeds = range(arguments.seed, arguments.seed + arguments.seeds)
    cells = training_cells(profile, learner, arguments.iterations, seeds)
    times, outcomes = timed(Training(learner), cells, arguments.iterations)
    reports = [outcome.reports[-1] for outcome in outcomes]
    policies = [c.actor.with_parameters(r.parameters) for c, r in zip(cells, reports, strict=True)]
    return {**times, "returns": mean_returns(profile.survey(), policies)}


def ppo(arguments: argparse.Namespace) -> dict:
    sizes = {name: getattr(arguments, name) for name in ("environments", "steps", "epochs")}
    minibatches = arguments.environments * arguments.steps // arguments.batch
    return train(PPO(**sizes, minibatches=minibatches, normalise=True), arguments)


def sac(arguments: argparse.Namespace) -> dict:
    """The critic's width is the least multiple of 8 that matches the weights of a peer's two."""
    task = rcjax.make_task(arguments.task)
    inputs = task.observation_space.shape[0] + task.action_space.shape[0]

    def weights(*layers: int) -> int:
        return sum(one * other for one, other in itertools.pairwise((inputs, *layers)))

    theirs = 2 * weights(*arguments.hidden, 1)
    width = next(n for n in itertools.count(8, 8) if weights(n, n, len(ATOMS)) >= theirs)
    learner = SAC.planned(arguments.iterations, arguments.environments)
    learner = dataclasses.replace(learner, batch=arguments.batch, width=width)
    return {**train(learner, arguments), "critic_width": width}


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


def steps(arguments: argparse.Namespace) -> dict:
    """Of Gymnasium's environment, as `check` times them, which includes a policy's network."""
    task = rcjax.make_task(f"gym/{arguments.task}")
    rcjax.check(task)  # a slow environment moves to workers meanwhile
    return {"seconds": 1e6 / rcjax.check(task, seed=arguments.seed).steps_per_second}


def plain_steps(arguments: argparse.Namespace) -> dict:
    """The same in Gymnasium's own SyncVectorEnv, with actions that are drawn beforehand."""
    import gymnasium

    batch = gymnasium.make_vec(arguments.task, 64, "sync")
    actions = [batch.action_space.sample() for _ in range(1024)]
    began = time.perf_counter()
    batch.reset(seed=arguments.seed)
    for each in actions:
        batch.step(each)
    return {"seconds": 1e6 * (time.perf_counter() - began) / (batch.num_envs * len(actions))}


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
    every = game, scale, ppo, sac, reach, steps, plain_steps, peak, machine
    works = {work.__name__: work for work in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=works)
    parser.add_argument("--task")
    parser.add_argument("--target", type=float)
    for name in ("hidden", "sizes"):
        parser.add_argument(f"--{name}", type=int, nargs="+")
    counts = "seed", "seeds", "cells", "iterations", "environments", "steps", "epochs", "batch"
    for name in counts:
        parser.add_argument(f"--{name}", type=int, default=0)
    arguments = parser.parse_args()
    if works[arguments.work] in (game, scale):
        jax.config.update("jax_num_cpu_devices", len(os.sched_getaffinity(0)))
    os.environ["RCJAX_CACHE"] = "off"
    answer = works[arguments.work](arguments)
    print(json.dumps({**answer, "versions": {"jax": metadata.version("jax")}}))


if __name__ == "__main__":
    main()
