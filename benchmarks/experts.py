"""`rcjax train` with its defaults on tasks where reward is hard to reach, beside published returns.

    uv run benchmarks/experts.py
    uv run benchmarks/experts.py playground/CartpoleSwingup --seeds 0

The return is of the best run's deterministic policy on new episodes, and the steps are those of
that run. Seconds are for the whole command, with an empty cache. Without tasks, it ends with a
transfer to a variant.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

import jax
import jax.numpy as jnp

# Gymnasium's are from the benchmark of RL Baselines3 Zoo, with settings for each task. The others
# are SimbaV2's, on the DeepMind Control Suite.
PUBLISHED = {
    "gym/MountainCar-v0": "-110, PPO, 1M",
    "gym/MountainCarContinuous-v0": "95, SAC, 50k",
    "gym/Acrobot-v1": "-74, PPO, 1M",
    "playground/CartpoleSwingupSparse": "849, SimbaV2, 1M",
    "playground/AcrobotSwingup": "437, SimbaV2, 1M",
}
COLUMNS = ("Task", "Seed", "Return", "Learner", "Steps", "Seconds", "Diverged", "Published, steps")


def run(*words: str) -> tuple[dict, float]:
    """A command's answer, and its seconds."""
    with tempfile.TemporaryDirectory() as place:
        command = [sys.executable, "-m", "rcjax", *words, "--json"]
        variables, began = os.environ | {"RCJAX_CACHE": f"{place}/cache"}, time.perf_counter()
        printed = subprocess.check_output([*command, f"--out={place}/run"], env=variables)
    return json.loads(printed), time.perf_counter() - began


def row(task: str, seed: int) -> list[str]:
    found, seconds = run("train", task, f"--seed={seed}")
    return [
        task,
        str(seed),
        f"{found['return']:.1f}",
        found["learner"].upper(),
        f"{found['steps'] / 1e6:.1f}M",
        f"{seconds:.0f}",
        f"{found['runs']['failed']} of {found['runs']['total']}",
        PUBLISHED.get(task, ""),
    ]


def pump(seen: jax.Array) -> jax.Array:
    """It pushes the way that the car rolls."""
    return jnp.where(seen[1] >= 0, 1.0, -1.0)[None]


def weakened() -> str:
    """A motor too weak to climb must show as a gap."""
    car = "gym/MountainCarContinuous-v0"
    tasks = car, f"{car},act.scale=0.01"
    found, _ = run("transfer", f"{__file__}:pump", *tasks, "--ladder=identity", "--preset=quick")
    [adapter] = found["adapters"]
    return (
        f"With a hundredth of the force, a policy falls from {found['source_return']:.1f} to "
        f"{adapter['return']:.1f}, and its gap is {adapter['gap']}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=[*PUBLISHED])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for task in arguments.tasks:
        for seed in arguments.seeds:
            print(f"| {' | '.join(row(task, seed))} |", flush=True)
    if arguments.tasks == [*PUBLISHED]:
        print(f"\n{weakened()}")


if __name__ == "__main__":
    main()
