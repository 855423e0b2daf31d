"""rcjax beside its peers, on the same cores, in one run. It writes the table in the docs.

    uv run benchmarks/speed.py
    uv run benchmarks/speed.py game ppo-rltools sac-rltools --repeats 1

Each contest installs its peers on first use. The table keeps the other contests' results, if they
are this machine's. All of them take up to two hours on two cores. On a GPU the same command uses it
for rcjax, and for the peers that can.

Both sides have the same networks, batches and number of updates. A peer's SAC has two critics and
rcjax's has one, which is therefore made wide enough to have as many weights as those two together.
"""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import environments
import numpy as np
import speed_page
import verbs
from jobs import Job

HERE = Path(__file__).parent
WALKER = "walker2d,speed=1.0"
GAME_ITERATIONS = 50
# The envelope's peer plays so many pairs of a policy and a cartpole.
SAMPLE = 24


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
        "ppo --task cartpole-up,physics=equations --hidden 32 32 --environments 32 --steps 32 "
        "--epochs 4 --batch 256",
        {"rejax": "rejax_vmapped.py ppo"},
    ),
    "sac": Contest(
        "SAC on cartpole, 16 seeds × 3,000 updates",
        "--seeds 16 --iterations 3000",
        "sac --task cartpole-up,physics=equations,actions=continuous --hidden 32 32 "
        "--environments 16 --batch 200",
        {"rejax": "rejax_vmapped.py sac"},
    ),
    "ppo-rltools": Contest(
        "PPO on the pendulum, 8 seeds × 100 iterations",
        "--seeds 8 --iterations 100",
        "ppo --task pendulum --hidden 64 64 --environments 64 --steps 64 --epochs 10 --batch 512",
        {"RLtools": "rltools_pendulum.py ppo"},
    ),
    "sac-rltools": Contest(
        "SAC on the pendulum, 8 seeds × 10,000 updates",
        "--seeds 8 --iterations 10000",
        "sac --task pendulum --hidden 64 64 --environments 1 --batch 100",
        {"RLtools": "rltools_pendulum.py sac"},
    ),
    "walker-sac": Contest(
        "SAC on Walker2d, 4 seeds × 1,500 updates",
        "--seeds 4 --iterations 1500",
        f"sac --task {WALKER} --hidden 64 64 64 --environments 16 --batch 200",
        {"SBX": "baselines_sac.py sbx", "Stable-Baselines3": "baselines_sac.py sb3"},
    ),
    "walker-ppo": Contest(
        "PPO to a Walker2d return of 1,850",
        "--target 1850",
        f"reach --task {WALKER}",
        {"Stable-Baselines3": "sb3_ppo.py"},
    ),
    **{
        name.lower(): Contest(
            f"A million random steps of 64 copies of {name}",
            f"--task {name}",
            "steps",
            {"SyncVectorEnv": "own_side.py plain_steps"},
        )
        for name in ("Pendulum-v1", "Hopper-v5")
    },
}
SCALING_CELLS = (8, 32, 128, 512)
PARTS = (*CONTESTS, "envelope", "peak", "scaling")


def answer_of(*command: object, **variables: str) -> dict:
    print(*command, file=sys.stderr, flush=True)
    done = subprocess.run(
        [*map(str, command)], check=True, stdout=subprocess.PIPE, env=os.environ | variables
    )
    return json.loads(done.stdout.splitlines()[-1])


def own(arguments: str, **variables: str) -> dict:
    return answer_of(sys.executable, HERE / "own_side.py", *arguments.split(), **variables)


def peer(command: str, cuda: bool) -> dict:
    script, *arguments = command.split()
    if script == "own_side.py":  # the peer is among rcjax's own dependencies
        return own(" ".join(arguments))
    path = HERE / "peers" / script
    return answer_of(environments.python_for(path, cuda=cuda), path, *arguments)


def contest(chosen: Contest, repeats: int, cuda: bool) -> dict:
    """The sides take turns, so that a machine whose speed drifts treats them alike."""
    sides: dict[str, list] = {name: [] for name in ("rcjax", *chosen.peers)}
    for repeat in range(repeats):
        shared = f"{chosen.shared} --seed {100 * repeat}"
        sides["rcjax"].append(own(f"{chosen.own} {shared}"))
        for name, command in chosen.peers.items():
            sides[name].append(peer(f"{command} {shared}", cuda))
    return {"work": chosen.work, "sides": sides}


def envelope_contest(repeats: int) -> dict:
    """rcjax is timed from a cold start to its exit. `evaluate_policy` plays a sample, and its time
    is scaled to all the steps and to all cores."""
    import envelope  # only this contest needs JAX in this process

    import rcjax

    ways = {"evaluate_policy": 1, "evaluate_policy, 64 environments": envelope.EPISODES}
    sides: dict[str, list] = {name: [] for name in ("rcjax", *ways)}
    vary = ["pole_length=0.2..4:10", "cart_mass=0.2..3:10", "force=2..30:10"]
    with tempfile.TemporaryDirectory() as scratch:
        policies = envelope.trained(Path(scratch))
        for repeat in range(repeats):
            (folder := Path(scratch, str(repeat))).mkdir()
            job = Job("envelope", ("cartpole-up",), {"policies": policies, "vary": vary})
            variables = os.environ | {"RCJAX_CACHE": str(folder / "cache")}
            words = verbs.words(job, "command", "cold")
            if "failed" in (run := verbs.measured(words, "", 3600, cwd=folder, env=variables)):
                raise SystemExit(run["failed"])
            sides["rcjax"].append(run)
            found = rcjax.load(folder / "command-cold")
            places = np.random.default_rng(repeat).choice(len(found.points), SAMPLE, replace=False)
            pairs = [(number % len(policies), at) for number, at in enumerate(places.tolist())]
            each_core = np.sum(found.returns) / len(os.sched_getaffinity(0))
            for name, count in ways.items():
                sides[name].append({"seconds": envelope.compare(found, pairs, count) * each_core})
    return {"work": "4 policies × 1,000 cartpoles × 64 episodes", "sides": sides}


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
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := [part for part in arguments.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(PARTS)}")
    machine, repeats = own("machine"), arguments.repeats
    results = speed_page.stored(machine)
    others = {
        "envelope": lambda: envelope_contest(repeats),
        "peak": lambda: {**own("peak"), **answer_of(sys.executable, HERE / "operations.py")},
        "scaling": lambda: scaling(machine, repeats),
    }
    for part in arguments.parts:
        cuda = machine["platform"] == "gpu"
        results[part] = others[part]() if part in others else contest(CONTESTS[part], repeats, cuda)
        speed_page.write(results)
    print(speed_page.write(results))


if __name__ == "__main__":
    main()
