"""`rcjax envelope` against closed forms, and beside Stable-Baselines3's `evaluate_policy`.

    uv run benchmarks/envelope.py known       # limits, shares and failures, on 20 seeds
    uv run benchmarks/envelope.py agreement   # three policies on a Gymnasium cartpole
    uv run benchmarks/envelope.py speed       # 4 policies × 1,000 cartpoles × 64 episodes
    uv run benchmarks/envelope.py scaling     # the same with 10,000 cartpoles

rcjax is timed from start to exit with an empty cache, with its searches and its report.
`evaluate_policy` is timed on a sample, and scaled to the grid's steps and to all cores.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from environments import python_for

import rcjax

PEER = Path(__file__).with_name("peers") / "sb3_envelope.py"
GYMNASIUMS = f"{PEER.with_name('gym_cartpole.py')}:make"
SEEDS, EPISODES, SAMPLE = 20, 64, 24
# An aim misses if it is off by more than this, and a return is the chance of a hit.
WIDTH, NOISE = 0.3, 0.02


def aim(gain: float = 1.0, offset: float = 0.0) -> rcjax.Task:
    """For the action 1, half the episodes hit where |gain + offset - 1| is `WIDTH`."""

    def step(key: jax.Array, state: jax.Array, action: jax.Array, params: dict) -> tuple:
        miss = gain * action[0] + offset - 1 + NOISE * jax.random.normal(key)
        return state, state, abs(miss) < WIDTH, True

    line = rcjax.Box([-2.0], [2.0])
    spaces = {"observation_space": line, "action_space": line}
    return rcjax.Task(reset=lambda *_: (jnp.ones(1),) * 2, step=step, horizon=1, **spaces)


def known() -> None:
    def run(seed: int, *vary: str) -> rcjax.Envelope:
        options = {"threshold": 0.5, "episodes": EPISODES, "seed": seed, "progress": False}
        return rcjax.envelope("__main__:aim", policies=jnp.abs, vary=vary, **options)

    # In the square of side 1, two corners with legs of 1 - WIDTH fail.
    share, limits = 1 - (1 - WIDTH) ** 2, [[1 - WIDTH, 1 + WIDTH], [-WIDTH, WIDTH]]
    wide = [run(seed, "gain=0.5..1.5", "offset=-0.5..0.5") for seed in range(SEEDS)]
    error = max(abs(np.subtract([*each.limits[0].values()], limits)).max() for each in wide)
    intervals = np.array([each.share_intervals[0] for each in wide])
    print(f"The worst of {4 * SEEDS} limits is off by {error:.2%} of its range.")
    print(
        f"{((intervals[:, 0] < share) & (share < intervals[:, 1])).sum()} of {SEEDS} intervals "
        f"cover the share of {share:.2f}; they are {np.ptp(intervals, 1).mean():.3f} wide."
    )
    # Here neither option fails alone, and the nearest failure has half of WIDTH in each.
    narrow = [run(seed, "gain=0.8..1.2", "offset=-0.2..0.2") for seed in range(SEEDS)]
    points = [each.failure_points[0] for each in narrow if each.failures[0]]
    true = [x for x in points if abs(x["gain"] + x["offset"] - 1) > WIDTH]
    ratios = [math.hypot(x["gain"] - 1, x["offset"]) * 2**0.5 / WIDTH for x in true]
    print(
        f"{len(true)} of {SEEDS} runs name a true failure of two options, at {min(ratios):.2f} to "
        f"{max(ratios):.2f} times the least distance."
    )


def ask_peer(python: str | None, jobs: list[dict]) -> dict:
    command = [python or python_for(PEER), PEER]
    answer = subprocess.check_output(command, input=json.dumps(jobs), text=True)
    return json.loads(answer.splitlines()[-1])


def trained(python: str | None, place: Path) -> list[str]:
    policies = [str(place / f"ppo-{seed}.zip") for seed in range(4)]
    if not all(Path(each).exists() for each in policies):
        jobs = [{"policy": policy, "seed": seed} for seed, policy in enumerate(policies)]
        print("The policies return", ask_peer(python, jobs)["returns"], flush=True)
    return policies


def compare(python: str | None, found: rcjax.Envelope, pairs: list, environments: int) -> float:
    """Prints how the returns agree. Gives the peer's seconds for each unit of return."""
    jobs = [
        {"policy": found.policies[p], "point": found.points[at], "environments": environments}
        for p, at in pairs
    ]
    peer, index = ask_peer(python, jobs), tuple(np.transpose(pairs))
    theirs, ours = np.array(peer["returns"]), np.array(found.returns)[index]
    errors = np.array(found.return_errors)[index] + theirs.std(1) / EPISODES**0.5
    apart = abs(ours - theirs.mean(1))
    print(
        f"The 95% intervals of {(apart <= 1.96 * errors).sum()} of {len(pairs)} returns overlap "
        f"the peer's. {(ours < 200).sum()} are below 200, from {ours.min():.0f} up, and the "
        f"largest difference is {apart.max():.1f}."
    )
    return sum(peer["playing_seconds"]) / theirs.mean(1).sum()


def agreement(python: str | None, policies: list[str]) -> None:
    vary = "pole_length=0.3,1,2.5,4", "force=2,10,30"
    options = {"episodes": EPISODES, "threshold": 195, "preset": "quick", "progress": False}
    found = rcjax.envelope(GYMNASIUMS, policies=policies[:3], vary=vary, **options)
    compare(python, found, [*np.ndindex(3, len(found.points))], EPISODES)


def timed(policies: list[str], forces: int) -> tuple[rcjax.Envelope, float]:
    vary = "pole_length=0.2..4:10", "cart_mass=0.2..3:10", f"force=2..30:{forces}"
    flags = [f"--policy={each}" for each in policies] + [f"--vary={each}" for each in vary]
    with tempfile.TemporaryDirectory() as scratch:
        out, began = Path(scratch, "run"), time.perf_counter()
        command = [sys.executable, "-m", "rcjax", "envelope", "cartpole-up", *flags, "--out", out]
        variables = {**os.environ, "RCJAX_CACHE": str(Path(scratch, "cache"))}
        process = subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(1)
        seconds, found = time.perf_counter() - began, rcjax.load(out)
    memory = usage.ru_maxrss * 1024 / 1e9
    print(f"{len(found.points):,} points: {seconds:.1f} s and {memory:.2f} GB", flush=True)
    return found, seconds


def speed(python: str | None, policies: list[str]) -> None:
    found, seconds = timed(policies, 10)
    places = np.random.default_rng(0).choice(len(found.points), SAMPLE, replace=False).tolist()
    pairs = [(number % len(policies), at) for number, at in enumerate(places)]
    for environments in (1, EPISODES):
        pace = compare(python, found, pairs, environments)
        total = pace * np.sum(found.returns) / len(os.sched_getaffinity(0))
        print(
            f"With {environments} environment(s) at once, evaluate_policy takes {total:,.0f} s, "
            f"{total / seconds:.0f} times as long."
        )


def main() -> None:
    every = ["known", "agreement", "speed", "scaling"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=every, help=", ".join(every))
    parser.add_argument("--policies", type=Path, help="a folder that keeps the trained policies")
    parser.add_argument("--python", help="one that has Stable-Baselines3, to spare installing it")
    arguments = parser.parse_args()
    jobs = {"agreement": agreement, "speed": speed, "scaling": lambda _, given: timed(given, 100)}
    with tempfile.TemporaryDirectory() as scratch:
        for job in arguments.jobs:
            if job == "known":
                known()
            else:
                place = arguments.policies or Path(scratch)
                jobs[job](arguments.python, trained(arguments.python, place))


if __name__ == "__main__":
    main()
