"""The game beside the same algorithm written the usual way, on the same cores, in one run.

    uv run benchmarks/game.py

The usual way needs PyTorch, which uv installs into an environment of its own. `--peer-python`
names an interpreter that already has torch and gymnasium.
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

import jax

from rcjax.engine import devices, sweep
from rcjax.relative import grid
from rcjax.relative.budgets import LEARNERS
from rcjax.relative.game import Game
from rcjax.relative.problem import Problem, studies

PEER = Path(__file__).with_name("usual_way.py")
PEER_ENVIRONMENT = ["uv", "run", "--no-project", "--with=torch", "--with=gymnasium", "python"]
PEER_ITERATIONS = 8
ITERATIONS = 100


def paper_cells(seeds: int, alphas: tuple[float, ...] | None = None) -> list:
    tasks = studies("cartpole-up,physics=equations", "cartpole-down,physics=equations")
    problem = Problem.checked(*tasks, method="paper", seeds=seeds, alphas=alphas)
    return [grid.game_cell(problem, point) for point in grid.paper_points(problem)]


def seconds_to_play(cells: list, iterations: int = ITERATIONS) -> float:
    start = time.perf_counter()
    outcomes = sweep.run(Game(LEARNERS["pg"]), cells, steps=iterations, chunks=1, label="")
    seconds = time.perf_counter() - start
    if any(outcome.failed for outcome in outcomes):
        raise SystemExit("a cell diverged, so this timing would mean nothing")
    return seconds


def usual_way(python: list[str], processes: int) -> dict:
    command = [*python, str(PEER), f"--processes={processes}", f"--iterations={PEER_ITERATIONS}"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def spread(values: list[float], digits: int) -> str:
    middle, low, high = (f"{f(values):.{digits}f}" for f in (statistics.median, min, max))
    return f"{middle} ({low} to {high})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    python = [arguments.peer_python] if arguments.peer_python else PEER_ENVIRONMENT
    devices.use_every_core()
    cores = jax.local_device_count(backend="cpu")

    figure, few = paper_cells(seeds=10), paper_cells(seeds=1)
    other_values = paper_cells(seeds=3, alphas=(0.5, 7.0))
    compile_seconds = seconds_to_play(few, iterations=1)
    compilations = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compilations.append(event) if "backend_compile" in event else None
    )
    seconds_to_play(other_values, iterations=1)

    # The two sides take turns, so that a machine whose speed drifts treats them alike.
    theirs, ours, growth = [], [], []
    for _ in range(arguments.repeats):
        peer = usual_way(python, cores)
        theirs.append(1000 * peer["seconds_per_cell_iteration"])
        seconds = seconds_to_play(figure)
        ours.append(1000 * seconds / len(figure) / ITERATIONS)
        growth.append(seconds / seconds_to_play(few))

    ratios = [slow / fast for slow, fast in zip(theirs, ours, strict=True)]
    print(f"{cores} cores, {devices.describe()}, jax {jax.__version__}, torch {peer['torch']}")
    print(f"Median (range) of {arguments.repeats} repeats")
    print(f"The usual way, ms per cell and iteration: {spread(theirs, 0)}")
    print(f"rcjax, {len(figure)} cells, ms per cell and iteration: {spread(ours, 2)}")
    print(f"Times as fast: {spread(ratios, 0)}")
    print(f"Time for {len(figure)} cells over time for {len(few)}: {spread(growth, 1)}")
    print(f"Compilation, once: {compile_seconds:.1f} s")
    print(f"Programs compiled for new alphas, seeds and cell counts: {len(compilations)}")


if __name__ == "__main__":
    main()
