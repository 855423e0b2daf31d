"""rcjax on a GPU: times if there is one, and else counts from compiling for an H100.

    uv run benchmarks/accelerator.py
    uv run benchmarks/accelerator.py main figure-4 --against ../other-checkout

Without a GPU it runs in an environment of its own, which has `jax[cuda12]`. With one, each part
takes under 10 minutes, and all of them under 20.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import card
from commands import HERE, variables_for

COMPILER = Path(__file__).with_name("h100.py")
COMPILED_JOBS = ("main", "figure-2-equations", "figure-2", "figure-4", "map")
COLUMNS = (
    "Job | Checkout | Program | Cells | Tracing, core-s | Compiling, core-s | Launches | Waits"
    " | Memory, MB | Forecast, MB | Lowers for a TPU"
)


def has_gpu() -> bool:
    """Asked in another process, so that this one does not hold the GPU."""
    ask = [sys.executable, "-c", "import jax; print(jax.default_backend())"]
    return subprocess.check_output(ask, text=True, stderr=subprocess.DEVNULL).strip() == "gpu"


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
    parser.add_argument("parts", nargs="*", help="all of them by default")
    parser.add_argument("--against", type=Path, help="another checkout, to measure in turn")
    parser.add_argument("--python", help="one that has jax[cuda12], to compile without a GPU")
    arguments, on_gpu = parser.parse_args(), has_gpu()
    sides = {"this": HERE} | ({"other": arguments.against.resolve()} if arguments.against else {})
    known = [*card.PARTS] if on_gpu else [*COMPILED_JOBS]
    if unknown := [part for part in arguments.parts if part not in known]:
        parser.error(f"there is no part {unknown[0]} here; choose from {', '.join(known)}")
    if on_gpu:
        card.measure(arguments.parts or known, sides)
    else:
        own = ["uv", "run", "--isolated", "--project", str(HERE), "--extra", "cuda", "python"]
        count(arguments.parts or known, sides, [arguments.python] if arguments.python else own)


if __name__ == "__main__":
    main()
