"""The speed of the game and of scoring, as a user's own program gets it. It prints JSON.

uv run benchmarks/game.py game --cells 100 --iterations 50
uv run benchmarks/game.py scale --sizes 8 32 128
uv run benchmarks/game.py score --cells 64
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from importlib import metadata
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

import rcjax

TASKS = "cartpole-up,physics=equations", "cartpole-down,physics=equations"
ALPHAS = 10.0 ** np.arange(-5, 5, dtype=np.float32)
EPISODES = 256
# Few enough cells at a time for a core's cache, and no threads within a kernel.
CPU_WIDTH = 4
CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_multi_thread_eigen": False}


def spread(function: Callable[..., Any]) -> Any:
    """`function` of one cell, over cells that are split among the devices."""
    on_cpu, split = jax.default_backend() == "cpu", PartitionSpec("cells")

    def own(*cells: Any) -> Any:
        if on_cpu:
            return jax.lax.map(lambda cell: function(*cell), cells, batch_size=CPU_WIDTH)
        return jax.vmap(function)(*cells)

    mesh = Mesh(np.array(jax.devices()), ("cells",))
    sharded = jax.shard_map(own, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    return jax.jit(sharded, compiler_options=CPU_OPTIONS if on_cpu else None)


def cells(count: int, seed: int) -> tuple[jax.Array, np.ndarray]:
    """Figure 2's keys and alphas, in order of alpha, and padded to whole blocks."""
    block = jax.device_count() * (CPU_WIDTH if jax.default_backend() == "cpu" else 1)
    padded = block * -(-count // block)
    alphas = np.resize(ALPHAS.repeat(-(-count // len(ALPHAS))), padded)
    return jax.random.split(jax.random.key(seed), padded), alphas


def timed(program: Any, *arguments: Any) -> tuple[dict[str, float], Any]:
    began = time.perf_counter()
    compiled = program.lower(*arguments).compile()
    ready = time.perf_counter()
    found = jax.block_until_ready(compiled(*arguments))
    return {"compile_seconds": ready - began, "seconds": time.perf_counter() - ready}, found


def played(game: rcjax.Game, count: int, iterations: int, seed: int) -> tuple[dict, Any, Any]:
    def play(key: jax.Array, alpha: jax.Array) -> Any:
        keys = jax.random.split(key, iterations)
        return jax.lax.scan(lambda now, key: game.step(key, now), game.init(key, alpha), keys)[0]

    keys, alphas = cells(count, seed)
    times, states = timed(spread(play), keys, alphas)
    return times, keys, states


def game(arguments: argparse.Namespace) -> dict:
    chosen = rcjax.Game(*TASKS, progress=False)
    times, keys, states = played(chosen, arguments.cells, arguments.iterations, arguments.seed)
    returns = np.asarray(spread(chosen.score)(keys, states).task1_return)[: arguments.cells]
    if not np.isfinite(returns).all():
        raise SystemExit("a cell diverged, so this timing would mean nothing")
    return {**times, "returns": returns.tolist(), "iterations": arguments.iterations}


def scale(arguments: argparse.Namespace) -> dict:
    """Seconds for an iteration of each number of cells."""
    chosen, steps = rcjax.Game(*TASKS, progress=False), arguments.iterations
    runs = [played(chosen, size, steps, arguments.seed)[0] for size in arguments.sizes]
    return {"seconds": [each["seconds"] / steps for each in runs]}


def score(arguments: argparse.Namespace) -> dict:
    """Linear policies that balance the pole, so that every episode runs to its end."""

    def returns(key: jax.Array, gains: jax.Array) -> jax.Array:
        def push(seen: jax.Array) -> jax.Array:
            return 1 + (seen @ gains > 0)

        return rcjax.evaluate(push, TASKS[0], key, episodes=EPISODES)

    keys, _ = cells(arguments.cells, arguments.seed)
    gains = np.float32(
        [0.1, 0.5, 5, 1] * np.random.default_rng(0).uniform(0.8, 1.2, (len(keys), 4))
    )
    times, earned = timed(spread(returns), keys, gains)
    return {**times, "steps_per_second": float(earned.sum()) / times["seconds"]}


def main() -> None:
    works = {work.__name__: work for work in (game, scale, score)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=works)
    parser.add_argument("--sizes", type=int, nargs="+", default=[8, 32, 128])
    for flag, default in (("--seed", 0), ("--cells", 100), ("--iterations", 50)):
        parser.add_argument(flag, type=int, default=default)
    arguments = parser.parse_args()
    os.environ["RCJAX_CACHE"] = "off"
    jax.config.update("jax_num_cpu_devices", len(os.sched_getaffinity(0)))
    answer = works[arguments.work](arguments)
    print(json.dumps({**answer, "versions": {"jax": metadata.version("jax")}}))


if __name__ == "__main__":
    main()
