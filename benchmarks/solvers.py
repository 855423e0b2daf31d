"""Speed and accuracy of solver settings for Walker2d, in MuJoCo's C engine on one core.

    uv run benchmarks/solvers.py

Errors are in the velocities after one control step, from states that random actions reach.
"""

import time

import mujoco
import numpy as np
from mujoco import rollout

from rcjax.tasks.robots import model
from rcjax.tasks.robots.built_in import CONSTRAINT_SOLVERS

EPISODES, STEPS, SECONDS_PER_STEP = 200, 25, 0.008
CANDIDATES = [
    (0.002, 100, 50, 1e-8),
    (0.004, 100, 50, 1e-8),
    (0.004, 4, 6, 1e-4),
    (0.004, 3, 4, 1e-4),
    (0.004, 2, 4, 1e-4),
    (0.004, 1, 4, 1e-4),
    (0.008, 100, 50, 1e-8),
    (0.008, 4, 6, 1e-4),
]


def walker(**solver: float) -> mujoco.MjModel:
    return model.from_gymnasium("walker2d.xml", **solver)


def euler(values: tuple[float, ...]) -> dict[str, float]:
    names = "timestep", "iterations", "ls_iterations", "tolerance"
    return CONSTRAINT_SOLVERS["fast"] | dict(zip(names, values, strict=True))


def advance(body: mujoco.MjModel, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    controls = np.repeat(actions[:, None], round(SECONDS_PER_STEP / body.opt.timestep), axis=1)
    return rollout.rollout(body, mujoco.MjData(body), states, controls)[0][:, -1]


def main() -> None:
    stock, generator = walker(), np.random.default_rng(0)
    actions = generator.uniform(-1, 1, (STEPS, EPISODES, stock.nu))
    visited = [np.tile(np.r_[0.0, stock.qpos0, np.zeros(stock.nv)], (EPISODES, 1))]
    for each in actions:
        visited.append(advance(stock, visited[-1], each))
    states, expected, actions = map(np.concatenate, (visited[:-1], visited[1:], actions))
    change = np.linalg.norm((expected - states)[:, -stock.nv :], axis=1).mean()

    print("| Solver | Steps per second | Median error | 99th percentile |\n" + "|---" * 4 + "|")
    for solver in [{}, *map(euler, CANDIDATES)]:
        body, seconds = walker(**solver), []
        for _ in range(3):
            start = time.perf_counter()
            reached = advance(body, states, actions)
            seconds.append(time.perf_counter() - start)
        errors = np.linalg.norm((reached - expected)[:, -stock.nv :], axis=1) / change
        name = "stock: RK4, 2 ms"
        if solver:
            name = f"Euler, {1000 * solver['timestep']:g} ms, {solver['iterations']} iterations"
            name += " (`fast`)" * (solver == CONSTRAINT_SOLVERS["fast"])
        median, worst = np.quantile(errors, (0.5, 0.99))
        print(f"| {name} | {len(states) / min(seconds):,.0f} | {median:.1%} | {worst:.1%} |")


if __name__ == "__main__":
    main()
