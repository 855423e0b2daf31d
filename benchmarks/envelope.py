"""`rcjax envelope` against closed forms, and beside Stable-Baselines3's `evaluate_policy`.

uv run benchmarks/envelope.py known       # limits, shares and failures, on 20 seeds
uv run benchmarks/envelope.py agreement   # three policies on a Gymnasium cartpole
"""

import argparse
import json
import math
import subprocess
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from environments import python_for

import rcjax

PEER = Path(__file__).with_name("peers") / "sb3_envelope.py"
GYMNASIUMS = f"{PEER.with_name('gym_cartpole.py')}:make"
SEEDS, EPISODES = 20, 64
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


def ask_peer(jobs: list[dict]) -> dict:
    answer = subprocess.check_output([python_for(PEER), PEER], input=json.dumps(jobs), text=True)
    return json.loads(answer.splitlines()[-1])


def trained(place: Path) -> list[str]:
    policies = [str(place / f"ppo-{seed}.zip") for seed in range(4)]
    jobs = [{"policy": policy, "seed": seed} for seed, policy in enumerate(policies)]
    print("The policies return", ask_peer(jobs)["returns"], flush=True)
    return policies


def compare(found: rcjax.Envelope, pairs: list, environments: int) -> float:
    """Prints how the returns agree. Gives the peer's seconds for each unit of return."""
    jobs = [
        {"policy": found.policies[p], "point": found.points[at], "environments": environments}
        for p, at in pairs
    ]
    peer, index = ask_peer(jobs), tuple(np.transpose(pairs))
    theirs, ours = np.array(peer["returns"]), np.array(found.returns)[index]
    errors = np.array(found.return_errors)[index] + theirs.std(1) / EPISODES**0.5
    apart = abs(ours - theirs.mean(1))
    print(
        f"The 95% intervals of {(apart <= 1.96 * errors).sum()} of {len(pairs)} returns overlap "
        f"the peer's. {(ours < 200).sum()} are below 200, from {ours.min():.0f} up, and the "
        f"largest difference is {apart.max():.1f}."
    )
    return sum(peer["playing_seconds"]) / theirs.mean(1).sum()


def agreement(policies: list[str]) -> None:
    vary = "pole_length=0.3,1,2.5,4", "force=2,10,30"
    options = {"episodes": EPISODES, "threshold": 195, "preset": "quick", "progress": False}
    found = rcjax.envelope(GYMNASIUMS, policies=policies[:3], vary=vary, **options)
    compare(found, [*np.ndindex(3, len(found.points))], EPISODES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=["known", "agreement"])
    jobs = parser.parse_args().jobs
    if "known" in jobs:
        known()
    if "agreement" in jobs:
        with tempfile.TemporaryDirectory() as scratch:
            agreement(trained(Path(scratch)))


if __name__ == "__main__":
    main()
