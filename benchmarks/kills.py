"""Kills a sweep at random moments, and checks that it ends like one that ran through.

    uv run benchmarks/kills.py --learner sac

Every other kill comes in the middle of a save. Exits with 1 if a bit differs.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import rcjax

SWEEP = """
task1 = "cartpole-up"
task2 = "cartpole-down"
preset = "quick"
method = "{method}"
learner = "{learner}"
iterations = {iterations}
seeds = 3
alphas = [0.01, 1, 100]
"""
ITERATIONS = {"ppo": 400, "sac": 1000}
SPREAD = 0.5


def start(file: Path, out: Path, *flags: str) -> subprocess.Popen:
    command = [sys.executable, "-m", "rcjax", "sweep", str(file), "--out", str(out), *flags]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def wait_for_new(out: Path, pattern: str, process: subprocess.Popen) -> None:
    before = set(out.glob(pattern))
    while not set(out.glob(pattern)) - before:
        if process.poll() is not None:
            raise SystemExit("The sweep ended before its last kill; give it more --iterations.")
        time.sleep(0.002)


def contents(out: Path) -> list[object]:
    [place] = out.glob("comparisons/*")
    answer = {**rcjax.load(place).to_dict(), "seconds": None}
    with np.load(place / "policy.npz") as arrays:
        weights = {name: array.tobytes() for name, array in arrays.items()}
    return [answer, (place / "cells.csv").read_bytes(), weights]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learner", choices=ITERATIONS, default="ppo")
    parser.add_argument("--method", default="audited")
    parser.add_argument("--iterations", type=int)
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.iterations = arguments.iterations or ITERATIONS[arguments.learner]
    chance = random.Random(arguments.seed)

    with tempfile.TemporaryDirectory() as scratch:
        file, whole, killed = (Path(scratch, name) for name in ("sweep.toml", "whole", "killed"))
        file.write_text(SWEEP.format(**vars(arguments)))
        # Compiled programs are shared, to save time. Experts are not.
        os.environ.update(RCJAX_CACHE="off", JAX_COMPILATION_CACHE_DIR=f"{scratch}/programs")
        began = time.monotonic()
        if start(file, whole).wait():
            raise SystemExit("The sweep failed without being killed.")
        # The moments spread over the run, about half of whose time was compilation.
        longest = SPREAD * (time.monotonic() - began) / arguments.kills
        for kill in range(arguments.kills):
            process = start(file, killed, "--checkpoint-every=0.5")
            wait_for_new(killed, "work/checkpoints/*", process)
            time.sleep(chance.uniform(0, longest))
            if kill % 2:
                wait_for_new(killed, "work/scratch/*/[0-9]*/cells*/*", process)
            process.kill()
            process.wait()
            drafts, cells = len([*killed.glob("work/scratch/*/*")]), rcjax.load(killed).cells
            print(f"Kill {kill + 1}: {drafts} drafts left, {cells['played']} cells played")
        same = start(file, killed).wait() == 0 and contents(killed) == contents(whole)
    print("Identical, bit for bit." if same else "The runs differ.")
    raise SystemExit(int(not same))


if __name__ == "__main__":
    main()
