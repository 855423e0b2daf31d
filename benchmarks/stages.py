"""Where an rcjax command spends its programs, device calls, padding and time, stage by stage.

    uv run benchmarks/stages.py compare cartpole-up cartpole-down
    uv run benchmarks/stages.py --accelerator compare cartpole-up cartpole-down

With --accelerator, a CPU follows an accelerator's plan. Its programs, calls and padding are then
those of one GPU, and its times mean nothing. A block's padding counts once, however long it runs.
"""

import argparse
import collections
import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from rcjax.core import backend

COLUMNS = (
    "Stage",
    "Programs",
    "Calls",
    "Cells",
    "Padded",
    "Tracing",
    "Compiling",
    "Waiting",
    "Running",
)
totals: dict[str, collections.Counter] = collections.defaultdict(collections.Counter)
labels = threading.local()


def watch(owner: type, name: str, record: Callable[..., dict[str, float]]) -> None:
    """`record(seconds, *arguments)` gives what each call of the method adds to its stage."""
    method = getattr(owner, name)

    @functools.wraps(method)
    def watched(*arguments: Any, **options: Any) -> Any:
        began = time.perf_counter()
        try:
            return method(*arguments, **options)
        finally:
            totals[getattr(labels, "stage", "Forecasting")].update(
                record(time.perf_counter() - began, *arguments)
            )

    setattr(owner, name, watched)


def watch_the_engine() -> None:
    from rcjax.engine import batch, programs, stages

    complete = stages.Stage.complete

    def labelled(stage: Any) -> Any:
        labels.stage, began = stage.label, time.perf_counter()
        found = complete(stage)
        if stage.cells:
            totals[stage.label]["whole"] += time.perf_counter() - began
        return found

    def block(program: Any, rows: Any) -> dict[str, float]:
        layout = program.block.layout
        return {"cells": len(rows), "slots": layout.busy(len(rows)).sum() * layout.width}

    def call(seconds: float, program: Any) -> dict[str, float]:
        return {"calls": 1, "running": seconds}

    def compiled_first(method: Callable) -> Callable:
        return lambda program, *rest: program.compiled and method(program, *rest)

    stages.Stage.complete = labelled
    for kind in (programs.Application, programs.Iteration):
        watch(kind, "__init__", lambda seconds, *_: {"tracing": seconds})
    watch(programs.Program, "_compile", lambda seconds, _: {"programs": 1, "compiling": seconds})
    watch(programs.Application, "__call__", lambda s, p, rows: call(s, p) | block(p, rows))
    watch(programs.Iteration, "advance", lambda seconds, program, *_: call(seconds, program))
    watch(batch.Batch, "_iterate", lambda _, __, program, rows, *rest: block(program, rows))
    programs.Application.__call__ = compiled_first(programs.Application.__call__)
    programs.Iteration.advance = compiled_first(programs.Iteration.advance)


def row(stage: str, found: collections.Counter) -> str:
    counts = (f"{found[key]:,}" for key in ("programs", "calls", "cells"))
    padded = 1 - found["cells"] / found["slots"] if found["slots"] else 0
    times = (
        found["tracing"],
        found["compiling"],
        found["whole"] - found["running"],
        found["running"],
    )
    return f"| {' | '.join([stage, *counts, f'{padded:.0%}', *(f'{t:.1f}' for t in times)])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accelerator", action="store_true", help="follow an accelerator's plan")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the arguments of rcjax")
    arguments, began = parser.parse_args(), time.perf_counter()
    if arguments.accelerator:
        # This plan rounds otherwise, so its experts stay out of the cache.
        os.environ.update(JAX_NUM_CPU_DEVICES="1", RCJAX_CACHE="off")
    from rcjax import cli

    if arguments.accelerator:
        backend.accelerated = lambda: True
    watch_the_engine()
    sys.argv[1:] = arguments.command
    with contextlib.ExitStack() as stack:
        stack.callback(report, began)
        cli.main()


def report(began: float) -> None:
    print(f"\n| {' | '.join(COLUMNS)} |\n" + "|---" * len(COLUMNS) + "|")
    for stage, found in (*totals.items(), ("All", sum(totals.values(), collections.Counter()))):
        print(row(stage, found))
    print(
        f"\nTimes are seconds, of {time.perf_counter() - began:.1f} in all. Tracing and compiling "
        "overlap other stages; waiting is what a stage took besides running."
    )


if __name__ == "__main__":
    main()
