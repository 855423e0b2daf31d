"""rcjax beside its peers, on the same cores, in one run. It writes the table in the docs.

    uv run benchmarks/speed.py

It takes up to two hours on two cores, after it has installed the peers. On a GPU the same
command uses it for rcjax, and for the peers that can.
"""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import environments
import numpy as np
import speed_page

HERE = Path(__file__).parent
WALKER = "walker2d,speed=1.0"
GAME_ITERATIONS = 50


@dataclasses.dataclass(frozen=True)
class Contest:
    """The arguments of rcjax's script, and of each peer's script. Both get the `shared` ones."""

    work: str
    shared: str
    own: str
    peers: dict[str, str]


CONTESTS = {
    "game": Contest(
        f"Algorithm 1 on cartpole, 100 cells × {GAME_ITERATIONS} iterations",
        f"--iterations {GAME_ITERATIONS}",
        "game --cells 100",
        {"PyTorch, Gymnasium": "torch_gymnasium.py", "PyTorch, batched": "torch_batched.py"},
    ),
    "ppo": Contest(
        "PPO on cartpole, 16 seeds × 100 iterations",
        "--seeds 16 --iterations 100",
        "train --learner ppo --task cartpole-up,physics=equations",
        {"rejax": "rejax_vmapped.py ppo"},
    ),
    "sac": Contest(
        "SAC on cartpole, 16 seeds × 3,000 updates",
        "--seeds 16 --iterations 3000",
        "train --learner sac --task cartpole-up,physics=equations,actions=continuous",
        {"rejax": "rejax_vmapped.py sac"},
    ),
    "walker-sac": Contest(
        "SAC on Walker2d, 4 seeds × 1,500 updates",
        "--seeds 4 --iterations 1500",
        f"train --learner sac --task {WALKER}",
        {"SBX": "baselines_sac.py sbx", "Stable-Baselines3": "baselines_sac.py sb3"},
    ),
    "walker-ppo": Contest(
        "PPO to a Walker2d return of 1,850",
        "--target 1850",
        f"reach --task {WALKER}",
        {"Stable-Baselines3": "sb3_ppo.py"},
    ),
}
SCALING_CELLS = (8, 32, 128, 512)
PARTS = (*CONTESTS, "peak", "scaling")


def answer_of(*command: object, **variables: str) -> dict:
    print(*command, file=sys.stderr, flush=True)
    done = subprocess.run(
        [*map(str, command)], check=True, stdout=subprocess.PIPE, env=os.environ | variables
    )
    return json.loads(done.stdout.splitlines()[-1])


def own(arguments: str, **variables: str) -> dict:
    script = "game.py" if arguments.startswith(("game", "scale")) else "own_side.py"
    return answer_of(sys.executable, HERE / script, *arguments.split(), **variables)


def contest(chosen: Contest, repeats: int, cuda: bool) -> dict:
    """The sides take turns, so that a machine whose speed drifts treats them alike."""
    sides: dict[str, list] = {name: [] for name in ("rcjax", *chosen.peers)}
    for repeat in range(repeats):
        shared = f"{chosen.shared} --seed {100 * repeat}"
        sides["rcjax"].append(own(f"{chosen.own} {shared}"))
        for name, command in chosen.peers.items():
            script, *arguments = f"{command} {shared}".split()
            python = environments.python_for(HERE / "peers" / script, cuda=cuda)
            sides[name].append(answer_of(python, HERE / "peers" / script, *arguments))
    return {"work": chosen.work, "sides": sides}


def seconds_on(count: int, cpu: bool) -> list[float]:
    """For each number of cells. A CPU device gets one core, so more devices are more hardware."""
    cores, visible = os.sched_getaffinity(0), ",".join(map(str, range(count)))
    arguments = f"scale --iterations {GAME_ITERATIONS} --sizes {' '.join(map(str, SCALING_CELLS))}"
    os.sched_setaffinity(0, sorted(cores)[:count] if cpu else cores)
    try:
        return own(arguments, CUDA_VISIBLE_DEVICES=visible)["seconds"]
    finally:
        os.sched_setaffinity(0, cores)


def scaling(machine: dict, repeats: int) -> list[dict]:
    """The numbers of devices take turns, like the sides of a contest."""
    most, cpu = machine["devices"], machine["device"] == "cpu"
    counts = sorted({min(2**power, most) for power in range(most.bit_length() + 1)})
    turns = [[seconds_on(count, cpu) for count in counts] for _ in range(repeats)]
    return [
        {"devices": count, "cells": SCALING_CELLS, "seconds": seconds}
        for count, seconds in zip(counts, np.median(turns, axis=0).tolist(), strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=PARTS, default=PARTS, help="the rest is kept")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    machine, repeats = own("machine"), arguments.repeats
    results = speed_page.stored(machine)
    others = {
        "peak": lambda: {**own("peak"), **answer_of(sys.executable, HERE / "operations.py")},
        "scaling": lambda: scaling(machine, repeats),
    }
    for part in arguments.only:
        cuda = machine["platform"] == "gpu"
        results[part] = others[part]() if part in others else contest(CONTESTS[part], repeats, cuda)
        speed_page.write(results)
    print(speed_page.write(results))


if __name__ == "__main__":
    main()
