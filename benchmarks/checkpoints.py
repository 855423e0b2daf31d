"""The share of a run's time that goes to being resumable.

    uv run benchmarks/checkpoints.py

It counts hashing the cells, looking them up, and every save, with orbax's import.
"""

import functools
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import rcjax
from rcjax.engine import checkpoints, journal, store

SWEEPS = {
    "The main job": 'task1 = "cartpole-up"\ntask2 = "cartpole-down"',
    "8 cells with SAC": (
        'task1 = "cartpole-up,actions=continuous"\ntask2 = "cartpole-down,actions=continuous"\n'
        'method = "paper"\nseeds = 8\nalphas = 1\niterations = 5000'
    ),
}
WATCHED = (
    (journal.Journal, "keys"),
    (journal.Journal, "save"),
    (store.ResultStore, "get"),
    (checkpoints.Checkpoints, "restore"),
)


def timed(function: Callable, spans: list[tuple[str, float]]) -> Callable:
    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        start = time.perf_counter()
        try:
            return function(*arguments)
        finally:
            spans.append((function.__name__, time.perf_counter() - start))

    return call


def main() -> None:
    os.environ["RCJAX_CACHE"] = "off"
    spans: list[tuple[str, float]] = []
    for owner, name in WATCHED:
        setattr(owner, name, timed(getattr(owner, name), spans))
    print("| Run | Seconds | Saves | Seconds on resumability | Share |\n" + "|---" * 5 + "|")
    for title, text in SWEEPS.items():
        with tempfile.TemporaryDirectory(dir=".") as scratch:
            Path(scratch, "sweep.toml").write_text(text)
            spans.clear()
            start = time.perf_counter()
            rcjax.sweep(Path(scratch, "sweep.toml"), out=Path(scratch, "run"), progress=False)
            total, spent = time.perf_counter() - start, sum(seconds for _, seconds in spans)
        saves = sum(name == "save" for name, _ in spans)
        print(
            f"| {title} | {total:.0f} | {saves} | {spent:.1f} | {spent / total:.1%} |", flush=True
        )


if __name__ == "__main__":
    main()
