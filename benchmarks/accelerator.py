"""The programs of a job, compiled for an H100 on a machine that has none, and their launches.

    uv run benchmarks/accelerator.py
    uv run benchmarks/accelerator.py main figure-4 --against ../other-checkout

It compiles in an environment of its own, which has `jax[cuda12]`. With a GPU, `verbs.py` has times.
"""

import argparse
import json
import subprocess
from pathlib import Path

from verbs import variables_for

HERE = Path(__file__).resolve().parents[1]
COMPILER = Path(__file__).with_name("h100.py")
JOBS = ("main", "figure-2-equations", "figure-2", "figure-4", "map")
COLUMNS = (
    "Job | Checkout | Program | Cells | Tracing, core-s | Compiling, core-s | Launches | Waits"
    " | Memory, MB | Forecast, MB | Lowers for a TPU"
)


def compiled(job: str, checkout: Path, python: list[str]) -> list[dict]:
    found = subprocess.check_output([*python, COMPILER, job], env=variables_for(checkout))
    return [*map(json.loads, found.splitlines())]


def cells(row: dict) -> list[str]:
    return [
        row["program"],
        str(row["cells"]),
        *(f"{row[key]:.1f}" for key in ("tracing", "compiling")),
        *(f"{row[key]:,}" for key in ("launches", "waits")),
        *(f"{row[key] / 1e6:,.1f}" if key in row else "" for key in ("memory", "forecast")),
        {True: "yes", False: "**no**", None: ""}[row.get("tpu")],
    ]


def count(jobs: list[str], sides: dict[str, Path], python: list[str]) -> None:
    print("Launches and waits are for one iteration, or for a whole call if there is no loop.\n")
    print(f"| {COLUMNS} |\n" + "|---" * len(COLUMNS.split("|")) + "|")
    for job in jobs:
        for side, checkout in sides.items():
            rows = compiled(job, checkout, python)
            for row in rows:
                print("|", " | ".join([job, side, *cells(row)]), "|")
            own = [row for row in rows if "forecast" in row]
            totals = [f"{sum(row[key] for row in own):.1f}" for key in ("tracing", "compiling")]
            print("|", " | ".join([job, side, "**all**", "", *totals, *[""] * 5]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"all of {', '.join(JOBS)} by default")
    parser.add_argument("--against", type=Path, help="another checkout, to measure in turn")
    parser.add_argument("--python", help="one that has jax[cuda12], to spare installing it")
    arguments = parser.parse_args()
    if unknown := [job for job in arguments.jobs if job not in JOBS]:
        parser.error(f"there is no job {unknown[0]}; choose from {', '.join(JOBS)}")
    sides = {"this": HERE} | ({"other": arguments.against.resolve()} if arguments.against else {})
    own = ["uv", "run", "--isolated", "--project", str(HERE), "--extra", "cuda", "python"]
    count(arguments.jobs or [*JOBS], sides, [arguments.python] if arguments.python else own)


if __name__ == "__main__":
    main()
