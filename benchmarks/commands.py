"""Whole commands, timed from start to exit, beside another checkout of rcjax.

    git worktree add ../release REVISION
    uv run benchmarks/commands.py --against ../release
    uv run benchmarks/commands.py main --without rehearsals

The checkouts take turns, in the same environment. A cold cache is empty. A warm one holds what the
cold run left, but not its experts.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from speed_page import spread

HERE = Path(__file__).resolve().parents[1]
JOBS = {
    "main": ("compare cartpole-up cartpole-down", ("cold", "warm")),
    "python": ("", ("cold", "warm")),
    "walker": ("compare walker2d,speed=0.6 walker2d,speed=1.0 --preset quick", ("cold",)),
    "gymnasium": ("compare gym/CartPole-v1 gym/CartPole-v1 --preset quick", ("cold",)),
    "figure-2": (f"sweep {HERE / 'docs/sweeps/figure-2.toml'}", ("cold",)),
}
# The main job as a notebook would run it, where JAX has already started.
FROM_PYTHON = """
import json, sys, jax.numpy, rcjax
jax.numpy.zeros(1)
print(json.dumps(rcjax.compare("cartpole-up", "cartpole-down", out=sys.argv[1]).to_dict()))
"""
EARLY_ANSWER = "Bounds settle C"
# The engine's module for each mechanism, and a line that turns it off.
SWITCHES = {
    "rehearsals": ("rehearsal.py", "ahead = lambda calls: contextlib.nullcontext()"),
    "traces": ("traces.py", "_name = lambda identity: None"),
}


def without(mechanism: str, place: Path) -> Path:
    """A copy of this checkout's code, in which the mechanism is off."""
    shutil.copytree(HERE / "rcjax", place / "rcjax")
    name, line = SWITCHES[mechanism]
    path = place / "rcjax" / "engine" / name
    path.write_text(f"{path.read_text()}{line}\n")
    return place


def variables_for(checkout: Path) -> dict[str, str]:
    """The environment in which `import rcjax` finds that checkout."""
    paths = [str(checkout), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


def timed(checkout: Path, command: str, place: Path, state: str) -> dict:
    shutil.rmtree(place / "cache" / "experts", ignore_errors=True)
    variables = variables_for(checkout) | {"RCJAX_CACHE": str(place / "cache")}
    arguments = [sys.executable, "-m", "rcjax", *command.split(), "--json", "--out", state]
    if not command:
        arguments = [sys.executable, "-c", FROM_PYTHON, state]
    began, answered, lines = time.perf_counter(), None, []
    with (place / "answer").open("w") as answer:
        streams = {"stdout": answer, "stderr": subprocess.PIPE}
        process = subprocess.Popen(arguments, cwd=place, env=variables, text=True, **streams)
        for line in process.stderr:
            lines.append(line)
            if line.startswith(EARLY_ANSWER):
                answered = time.perf_counter() - began
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    if status:
        raise SystemExit("".join(lines[-20:]))
    found = json.loads((place / "answer").read_text())
    rows = found.get("comparisons", [found])
    return {
        "seconds": seconds,
        "answered": answered or seconds,
        "cpu": usage.ru_utime + usage.ru_stime,
        "gigabytes": usage.ru_maxrss * 1024 / 1e9,
        "answer": " and ".join(f"{row['complexity']:.3f}" for row in rows),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["main", "walker"], help=", ".join(JOBS))
    parser.add_argument("--against", type=Path, help="the other checkout")
    parser.add_argument("--without", choices=SWITCHES, help="what the other side lacks")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    sides = {"this": HERE} | ({"other": arguments.against.resolve()} if arguments.against else {})
    if arguments.without:
        copy = tempfile.TemporaryDirectory()
        sides[f"without {arguments.without}"] = without(arguments.without, Path(copy.name))
    print(
        "| Job | Cache | Checkout | Seconds | To the answer | CPU, s | Peak, GB | C | × as fast |"
    )
    print("|---" * 9 + "|")
    for job in arguments.jobs:
        command, states = JOBS[job]
        runs: dict[tuple[str, str], list] = {
            (state, side): [] for state in states for side in sides
        }
        for side in [*sides] * arguments.repeats:
            with tempfile.TemporaryDirectory() as place:
                for state in states:
                    runs[state, side].append(timed(sides[side], command, Path(place), state))
        for (state, side), found in runs.items():
            figures = [
                spread(each[k] for each in found)
                for k in ("seconds", "answered", "cpu", "gigabytes")
            ]
            answers = "; ".join(dict.fromkeys(each["answer"] for each in found))
            turns = zip(found, runs[state, "this"], strict=True)
            ratio = "" if side == "this" else spread(a["seconds"] / b["seconds"] for a, b in turns)
            print("|", " | ".join([job, state, side, *figures, answers, ratio]), "|", flush=True)


if __name__ == "__main__":
    main()
