"""`rcjax train` with its defaults on tasks where reward is hard to reach, beside published returns.

    uv run benchmarks/experts.py
    uv run benchmarks/experts.py playground/CartpoleSwingup --seeds 0

The return is of the best run's deterministic policy on new episodes, and the steps are those of
that run. Seconds are for the whole command, with an empty cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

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


def row(task: str, seed: int) -> list[str]:
    with tempfile.TemporaryDirectory() as place:
        command = [sys.executable, "-m", "rcjax", "train", task, f"--seed={seed}", "--json"]
        variables, began = os.environ | {"RCJAX_CACHE": f"{place}/cache"}, time.perf_counter()
        printed = subprocess.check_output([*command, f"--out={place}/run"], env=variables)
    found, seconds = json.loads(printed), time.perf_counter() - began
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=[*PUBLISHED])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for task in arguments.tasks:
        for seed in arguments.seeds:
            print(f"| {' | '.join(row(task, seed))} |", flush=True)


if __name__ == "__main__":
    main()
