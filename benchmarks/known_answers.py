"""Cartpole comparisons that no bound settles, each on several seeds, beside what they must give.

    uv run benchmarks/known_answers.py

Exits with 1 if any result is wrong.
"""

import argparse
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import rcjax

UP, DOWN = "cartpole-up", "cartpole-down"
CONTINUOUS = "cartpole-up,actions=continuous"
IDENTITY = {"encoder": "identity", "decoder": "identity"}

EXPECTATIONS: dict[str, Callable[[rcjax.Comparison], bool]] = {
    "at most 0.02": lambda result: result.verdict == "reduces" and result.complexity <= 0.02,
    "at least 0.8": lambda result: result.verdict == "does-not-reduce" and result.complexity >= 0.8,
    "at least 0.5": lambda result: result.verdict == "does-not-reduce" and result.complexity >= 0.5,
    "does-not-reduce": lambda result: result.verdict == "does-not-reduce",
}


def disguised() -> rcjax.Task:
    """cartpole-up with mixed, rescaled and offset observations, and relabelled actions."""
    task, generator = rcjax.make_task(UP), np.random.default_rng(0)
    mixing = np.array([[0.01], [1.0], [30.0], [500.0]]) * generator.normal(size=(4, 4))
    offset = np.array([0.5, -3.0, 100.0, 0.0])

    def reset(key: jax.Array, params: Any) -> tuple:
        state, observation = task.reset(key, params)
        return state, mixing @ observation + offset

    def step(key: jax.Array, state: Any, action: jax.Array, params: Any) -> tuple:
        state, observation, *rest = task.step(key, state, jnp.array([2, 0, 1])[action], params)
        return state, mixing @ observation + offset, *rest

    return dataclasses.replace(task, reset=reset, step=step, name="disguised")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    seeds = parser.parse_args().seeds
    cases = [
        (UP, UP, {}, "at most 0.02"),
        (UP, disguised(), {}, "at most 0.02"),
        (UP, CONTINUOUS, {}, "at most 0.02"),
        (CONTINUOUS, UP, {}, "at most 0.02"),
        (UP, DOWN, IDENTITY, "at least 0.8"),
        (DOWN, UP, IDENTITY, "at least 0.8"),
        (f"{UP},gravity=12", UP, IDENTITY, "at least 0.5"),
        (f"{UP},gravity=10.3", UP, IDENTITY, "does-not-reduce"),
        (UP, UP, IDENTITY, "at most 0.02"),
    ]

    print("| Task 1 | Task 2 | Spaces | Must be | C, seed by seed | Right |\n" + "|---" * 6 + "|")
    wrong = 0
    for task1, task2, spaces, expected in cases:
        results = [rcjax.compare(task1, task2, seed=s, progress=False, **spaces) for s in seeds]
        right = sum(map(EXPECTATIONS[expected], results))
        wrong += len(results) - right
        values = ", ".join("–" if r.complexity is None else f"{r.complexity:.3f}" for r in results)
        row = results[0].task1, results[0].task2, "identity" if spaces else "default", expected
        print("|", " | ".join([*row, values, f"{right} of {len(results)}"]), "|", flush=True)
    raise SystemExit(wrong > 0)


if __name__ == "__main__":
    main()
