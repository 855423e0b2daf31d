"""The standard expert on tasks of MuJoCo Playground's control suite, beside published returns.

    uv run benchmarks/experts.py
    uv run benchmarks/experts.py CartpoleSwingup ReacherEasy

The return is of the best run's deterministic policy on new episodes, out of 1,000. Steps are
those of that run. Seconds are for all the runs, with compiling.
"""

import argparse
import os
import time

from rcjax import Budget
from rcjax.engine import devices
from rcjax.engine.seeds import Seed
from rcjax.learning import evaluation
from rcjax.relative.problem import profiles

# PPO in SLM Lab 5.3's "MuJoCo Playground Benchmark" (March 2026): the mean training return of four
# seeds at the end of 100 million steps, with settings chosen for each task.
PUBLISHED = {
    "CartpoleSwingup": 729.09,
    "CartpoleSwingupSparse": 521.98,
    "PendulumSwingup": 637.46,
    "AcrobotSwingup": 253.24,
    "ReacherEasy": 955.08,
    "ReacherHard": 946.99,
    "CheetahRun": 883.44,
}
TASKS = [*PUBLISHED][:5]  # the others take long on a CPU
COLUMNS = ("Task", "Return", "Published", "Steps", "Seconds", "Failed runs", "Still improving")
EPISODES = 1024


def row(name: str, preset: str, seed: int, budget: Budget) -> list[str]:
    start = time.perf_counter()
    [profile] = profiles(f"playground/{name}", preset=preset, seed=seed, budget=budget)
    experts = profile.train_experts()
    seconds = time.perf_counter() - start
    best = [expert.policy for expert in experts.ranked[:1]]
    returns = evaluation.returns(profile.survey(), best, EPISODES, Seed.of(seed, "benchmark"))
    return [
        name,
        f"{returns.mean():.0f}" if best else "none",
        f"{PUBLISHED[name]:.0f}" if name in PUBLISHED else "",
        f"{experts.steps / 1e6:.1f}M",
        f"{seconds:.0f}",
        f"{experts.failed} of {experts.runs}",
        "yes" if experts.still_improving else "no",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS, help="names in Playground")
    parser.add_argument("--preset", default="standard")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--expert-steps", type=int)
    arguments = parser.parse_args()
    os.environ["RCJAX_CACHE"] = "off"
    print(f"On {devices.kind()}:\n\n| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    budget = Budget(expert_steps=arguments.expert_steps)
    for name in arguments.tasks:
        print(f"| {' | '.join(row(name, arguments.preset, arguments.seed, budget))} |", flush=True)


if __name__ == "__main__":
    main()
