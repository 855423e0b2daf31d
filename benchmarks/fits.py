"""The speed and the errors of `represent`, on a log of Hopper under random torques.

    uv run benchmarks/fits.py

It times the paper's settings beside PyTorch, then the command with its defaults on 100,000 and on
a million transitions.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import environments
import gymnasium
import numpy as np

import rcjax
from rcjax.representation.logs.log import NAMES

PEER = Path(__file__).parent / "peers" / "torch_fits.py"
ROWS = 100_000
# A torque keeps this share of the last one, so that the robot gets somewhere before it falls.
INERTIA = 0.8


def hopper_log() -> dict[str, np.ndarray]:
    with warnings.catch_warnings(action="ignore"):
        hopper = gymnasium.make("Hopper-v4")
    generator, rows = np.random.default_rng(0), []
    seen, action = hopper.reset(seed=0)[0], np.zeros(3)
    for _ in range(ROWS):
        action = INERTIA * action + (1 - INERTIA) * generator.uniform(-1, 1, 3)
        following, reward, fell, cut, _ = hopper.step(action)
        rows.append((seen, action, following, reward, fell, cut))
        seen = hopper.reset()[0] if fell or cut else following
    return {
        name: np.float32(rows_) for name, rows_ in zip(NAMES, zip(*rows, strict=True), strict=True)
    }


def command(file: Path) -> tuple[dict, float, float]:
    """The answer, the seconds and the peak gigabytes, with an empty cache."""
    start, out = time.perf_counter(), file.with_suffix("")
    arguments = [sys.executable, "-m", "rcjax", "represent", file, "--json", "--out", out]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        answer = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return answer, time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    os.environ["RCJAX_CACHE"] = "off"
    log = hopper_log()

    with tempfile.TemporaryDirectory() as scratch:
        answers = {}
        for copies in (1, 10):
            file = Path(scratch, f"{copies}.npz")
            np.savez(file, **{name: np.concatenate([each] * copies) for name, each in log.items()})
            answers[copies], seconds, memory = command(file)
            print(f"Defaults, {copies * ROWS:,} transitions: {seconds:.0f} s, {memory:.1f} GB")

    paper = rcjax.represent(log, preset="paper", progress=False)
    rows, [size] = paper.transitions - paper.held_out, paper.sizes
    ours = paper.seconds / (paper.fits["total"] * size["epochs"] * -(-rows // size["batch"]))
    theirs = json.loads(
        subprocess.check_output([environments.python_for(PEER), PEER, f"--rows={rows}"])
    )
    peer = theirs["seconds"] / sum(theirs["updates"])
    print(
        f"The paper's settings: {paper.fits['total']} fits in {paper.seconds:.0f} s, all included"
    )
    print(f"An update of one network: {ours * 1e6:.1f} µs; in PyTorch {peer * 1e6:.0f} µs")
    print(f"Times as fast: {peer / ours:.0f}")
    for measure in ("unexplained", "relative_error"):
        ratios = {k: answers[1][measure][k] / v for k, v in getattr(paper, measure).items()}
        print(f"{measure}, defaults over paper:", *(f"{k} {v:.2f}" for k, v in ratios.items()))


if __name__ == "__main__":
    main()
