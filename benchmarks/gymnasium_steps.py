"""Steps per second of Gymnasium's environments in rcjax, beside its own SyncVectorEnv.

    uv run benchmarks/gymnasium_steps.py

Both step 64 environments under random actions, with episodes that restart, and take turns.
rcjax's time includes a policy's network; Gymnasium's actions are drawn beforehand.
"""

import argparse
import time

import gymnasium
from speed_page import spread

from rcjax.engine.seeds import Seed
from rcjax.learning.recording import ENVIRONMENTS, record
from rcjax.relative.problem import profiles
from rcjax.tasks.gym.task import WORKER_JOB_SECONDS

STEPS, TURNS = 256, 5


def row(name: str) -> str:
    [profile], batch = profiles(f"gym/{name}"), gymnasium.make_vec(name, ENVIRONMENTS, "sync")
    environment, policy = profile.survey(), profile.new_policy(Seed.of())
    actions = [batch.action_space.sample() for _ in range(STEPS)]

    def ours(turn: int) -> float:
        began = time.perf_counter()
        record([(environment, policy)], Seed.of(turn), explores=True, steps=STEPS)
        return time.perf_counter() - began

    def theirs(turn: int) -> float:
        began = time.perf_counter()
        batch.reset(seed=turn)
        for each in actions:
            batch.step(each)
        return time.perf_counter() - began

    began = time.perf_counter()
    while time.perf_counter() - began < 4 * WORKER_JOB_SECONDS:  # it compiles, and workers start
        ours(TURNS)
    turns = [(ours(turn), theirs(turn)) for turn in range(TURNS)]
    speeds = [
        spread(ENVIRONMENTS * STEPS / each for each in side) for side in zip(*turns, strict=True)
    ]
    return f"| {name} | {' | '.join(speeds)} | {spread(b / a for a, b in turns)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["CartPole-v1", "Hopper-v5"])
    print("| Environment | rcjax | SyncVectorEnv | × as fast |\n|---|---|---|---|")
    for name in parser.parse_args().names:
        print(row(name), flush=True)


if __name__ == "__main__":
    main()
