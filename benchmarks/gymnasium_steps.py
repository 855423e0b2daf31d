"""Steps per second of Gymnasium's environments in rcjax, beside its own SyncVectorEnv.

    uv run benchmarks/gymnasium_steps.py

Both step 64 environments under random actions, with episodes that restart, and take turns.
rcjax's side is what `rcjax check` times, which includes a policy's network. Gymnasium's actions are
drawn beforehand.
"""

import argparse
import time

import gymnasium
from speed_page import spread

import rcjax

ENVIRONMENTS, STEPS, TURNS = 64, 256, 5


def row(name: str) -> str:
    task, batch = rcjax.make_task(f"gym/{name}"), gymnasium.make_vec(name, ENVIRONMENTS, "sync")
    actions = [batch.action_space.sample() for _ in range(STEPS)]

    def theirs(turn: int) -> float:
        began = time.perf_counter()
        batch.reset(seed=turn)
        for each in actions:
            batch.step(each)
        return ENVIRONMENTS * STEPS / (time.perf_counter() - began)

    rcjax.check(task)  # a slow environment moves to workers meanwhile
    turns = [(rcjax.check(task, seed=turn).steps_per_second, theirs(turn)) for turn in range(TURNS)]
    speeds = " | ".join(map(spread, zip(*turns, strict=True)))
    return f"| {name} | {speeds} | {spread(ours / plain for ours, plain in turns)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    light = ["CartPole-v1", "Pendulum-v1", "MountainCar-v0", "Acrobot-v1"]
    parser.add_argument("names", nargs="*", default=[*light, "Hopper-v5"])
    print("| Environment | rcjax | SyncVectorEnv | × as fast |\n|---|---|---|---|")
    for name in parser.parse_args().names:
        print(row(name), flush=True)


if __name__ == "__main__":
    main()
