"""The parts of `accelerator.py` that need a GPU. Each command is timed from start to exit."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from commands import HERE, variables_for

PART_SECONDS, ALL_SECONDS = 570, 1200
MAIN = "compare cartpole-up cartpole-down"
GRID = "--vary pole_length=0.2..2:10 --vary cart_mass=0.2..2:10 --vary pole_mass=0.02..0.2:10"
# What may differ between two runs that agree.
UNREPEATABLE = ("machine", "seconds", "out")


class Bench:
    """Runs one checkout's commands in a scratch folder, with a cache that starts empty."""

    def __init__(self, checkout: Path, place: Path, deadline: float) -> None:
        self.checkout, self.place, self.deadline = checkout, place, deadline

    def python(self, *arguments: object) -> tuple[float, str]:
        variables = variables_for(self.checkout) | {"RCJAX_CACHE": str(self.place / "cache")}
        began = time.monotonic()
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.place,
            env=variables,
            timeout=self.deadline - began,
            capture_output=True,
            text=True,
            check=True,
        )
        return time.monotonic() - began, done.stdout

    def rcjax(self, command: str) -> tuple[float, dict]:
        seconds, printed = self.python("-m", "rcjax", *command.split(), "--json")
        return seconds, json.loads(printed)


def main_job(bench: Bench) -> Iterator[str]:
    """The warm run trains its experts again, so the two runs also show whether a seed repeats."""
    found = []
    for state in ("cold", "warm"):
        shutil.rmtree(bench.place / "cache" / "experts", ignore_errors=True)
        seconds, result = bench.rcjax(f"{MAIN} --out {state}")
        found.append({key: x for key, x in result.items() if key not in UNREPEATABLE})
        yield f"{state}: {seconds:.0f} s, C = {result['complexity']:.3f}"
    differing = [key for key, value in found[0].items() if value != found[1][key]]
    yield f"the two runs differ in {differing}" if differing else "the two runs agree bit for bit"


def figure_2(bench: Bench) -> Iterator[str]:
    seconds, result = bench.rcjax(f"sweep {HERE / 'docs/sweeps/figure-2.toml'} --out run")
    answers = " and ".join(f"{row['complexity']:.3f}" for row in result["comparisons"])
    yield f"100 games, cold: {seconds:.0f} s, C = {answers}"


def figure_4(bench: Bench) -> Iterator[str]:
    seconds, plan = bench.rcjax(f"sweep {HERE / 'docs/sweeps/figure-4.toml'} --dry-run")
    each = 1000 * plan["seconds"] / plan["comparisons"][0]["iterations"]
    yield f"{plan['cells']} games, {plan['cells_at_once']} at once: {each:.1f} ms an iteration"
    yield f"starting, compiling and timing them: {seconds:.0f} s"


def large_map(bench: Bench) -> Iterator[str]:
    seconds, result = bench.rcjax(f"distance cartpole-up {GRID} --zero-shot --out run")
    solvers = sum(each["admissible"] for each in result["solvers"])
    yield f"1,000 × 1,000, cold: {seconds:.0f} s, with {solvers:,} solvers"


def physics(bench: Bench) -> Iterator[str]:
    yield from bench.python(Path(__file__).with_name("physics_steps.py"))[1].splitlines()


def tests(bench: Bench) -> Iterator[str]:
    printed = bench.python("-m", "pytest", "-q", "-n4", bench.checkout / "tests/test_card.py")[1]
    yield printed.splitlines()[-1]


PARTS: dict[str, Callable[[Bench], Iterator[str]]] = {
    "main": main_job,
    "figure-2": figure_2,
    "figure-4": figure_4,
    "map": large_map,
    "physics": physics,
    "tests": tests,
}
COMPARED = ("main", "figure-2", "figure-4")


def measure(parts: list[str], sides: dict[str, Path]) -> None:
    """A part that fails or runs out of time says so, and the others go on."""
    end, failed = time.monotonic() + ALL_SECONDS, False
    for part in parts:
        deadline = min(end, time.monotonic() + PART_SECONDS)
        for side, checkout in sides.items() if part in COMPARED else [("this", HERE)]:
            with tempfile.TemporaryDirectory() as place:
                try:
                    for line in PARTS[part](Bench(checkout, Path(place), deadline)):
                        print(f"{part}, {side} checkout: {line}", flush=True)
                except subprocess.SubprocessError as error:
                    said = (getattr(error, name) or "" for name in ("stdout", "stderr"))
                    print(f"{part}, {side} checkout: {error}", *(x[-2000:] for x in said), sep="\n")
                    failed = True
    raise SystemExit(failed)
