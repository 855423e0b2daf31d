"""The audited method and the paper's beside the exact answer, on random finite tasks.

    uv run benchmarks/calibration.py --plot calibration.png

Both methods see sampled episodes only. Exits with 1 if the audited one gives a wrong decided
verdict, is within 0.03 on fewer than 95% of the pairs, or has bounds that hold on fewer than 99%.

Pairs are unstable if their exact C turns on a hair of the threshold. They are counted and
estimated apart: only the bounds are expected to hold for them.
"""

import argparse
import collections
import dataclasses
import itertools
import os
import sys
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import rcjax
from rcjax.estimate import estimator
from rcjax.estimate.problem import Problem, profiles
from rcjax.results.report import plots

SPACES = ("any", "identity")
# States, observations and actions. With `any`, only the first has few enough adapters to list.
SHAPES = ((5, 3, 3), (8, 6, 4))
HORIZON = 5
BINS = 5
CLOSE = 0.03
ROUNDING = 1e-6


@dataclasses.dataclass(frozen=True)
class Pair:
    task1: rcjax.Task
    task2: rcjax.Task
    space: str
    truth: rcjax.ExactComparison
    enumerates: bool
    stable: bool = True

    def problem(self, **options: object) -> Problem:
        problem = Problem.checked(
            *profiles(self.task1, self.task2), self.space, self.space, **options
        )
        if self.enumerates:
            return problem
        budget = dataclasses.replace(problem.effort, enumerated=1)
        return dataclasses.replace(
            problem, settings=dataclasses.replace(problem.settings, effort=budget)
        )


def random_task(generator: np.random.Generator, shape: tuple[int, int, int]) -> rcjax.Task:
    """Its rewards are dense or sparse. Its threshold and floor are shares of the best return."""
    states, observations, actions = shape
    best = rcjax.finite_task(
        horizon=HORIZON,
        initial=generator.dirichlet(np.ones(states)),
        transition=generator.dirichlet(np.full(states, 0.3), (states, actions)),
        reward=generator.random((states, actions)) ** generator.choice([1, 3, 8]),
        observation=np.arange(states) % observations,
    )
    threshold = generator.uniform(0.75, 0.98) * best.threshold
    return dataclasses.replace(
        best, threshold=threshold, floor=generator.uniform(0, 0.6) * threshold
    )


def draw_pairs(generator: np.random.Generator, space: str, count: int) -> Iterator[Pair]:
    """Pairs are drawn until each fifth of [0, 1] has its share, of each shape."""
    share = -(-count // (BINS * len(SHAPES)))
    for shape in SHAPES:
        filled: collections.Counter = collections.Counter()
        while filled.total() < BINS * share:
            first, second = random_task(generator, shape), random_task(generator, shape)
            truth = rcjax.exact(first, second, encoder=space, decoder=space)
            bin_ = min(int(BINS * truth.complexity), BINS - 1)
            if filled[bin_] == share:
                continue
            nearby = (
                dataclasses.replace(second, threshold=f * second.threshold) for f in (0.97, 1.02)
            )
            lenient, strict = (
                rcjax.exact(first, each, encoder=space, decoder=space) for each in nearby
            )
            if lenient.complexity - strict.complexity > CLOSE:
                yield Pair(first, second, space, truth, enumerates=True, stable=False)
                continue
            filled[bin_] += 1
            yield Pair(first, second, space, truth, enumerates=filled[bin_] % 2 == 1)


def measure(pairs: list[Pair], with_paper: bool) -> pd.DataFrame:
    rows = []
    for index, pair in enumerate(pairs):
        start, [found] = time.perf_counter(), estimator.estimates([pair.problem()])
        low, high = found.bounds or (0.0, 1.0)
        rows.append(
            {
                "space": pair.space,
                "enumerates": pair.enumerates,
                "stable": pair.stable,
                "bounded": low - ROUNDING <= pair.truth.complexity <= high + ROUNDING,
                "width": high - low,
                "truth": pair.truth.complexity,
                "audited": found.complexity.gap if found.complexity else np.nan,
                "verdict": found.verdict.name,
                "wrong": found.verdict.name not in ("undecided", pair.truth.verdict),
                "failed": sum(cell.status == "failed" for cell in found.cells)
                + found.failed_audit_runs,
                "seconds": time.perf_counter() - start,
            }
        )
        print(
            index,
            *(f"{key}={value:.6}" for key, value in pd.Series(rows[-1]).astype(str).items()),
            file=sys.stderr,
        )
    table = pd.DataFrame(rows).assign(paper=np.nan)
    if with_paper:
        found = estimator.estimates([pair.problem(method="paper", seeds=1) for pair in pairs])
        table["paper"] = [each.complexity.gap if each.complexity else np.nan for each in found]
        table["failed"] += [sum(cell.status == "failed" for cell in each.cells) for each in found]
    return table


def close(table: pd.DataFrame, method: str) -> pd.Series:
    """A pair without an estimate counts as a miss."""
    return (table[method] - table["truth"]).abs() <= CLOSE


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8.6, 4.5), layout="constrained")
    for axes, (method, title, colour) in zip(
        figure.subplots(ncols=2, sharey=True),
        (
            ("audited", "rcjax's audited method", plots.AUDIT),
            ("paper", "The paper's method", plots.GAME),
        ),
        strict=True,
    ):
        axes.fill_between([0, 1], [-CLOSE, 1 - CLOSE], [CLOSE, 1 + CLOSE], color="0.9")
        for space, marker in zip(SPACES, "o^", strict=True):
            rows = table[table["space"] == space]
            axes.scatter(
                rows["truth"], rows[method], 26, colour, marker=marker, alpha=0.7, label=space
            )
        missing = table[method].isna().sum()
        tally = f"{close(table, method).sum()} of {len(table)} within {CLOSE}"
        axes.set_title(
            f"{title}\n{tally}" + f"; {missing} without a value" * bool(missing), fontsize=11
        )
        axes.set(xlabel="exact C", aspect="equal")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("estimate")
    figure.axes[0].legend(title="H and G", frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=40, help="for each space")
    parser.add_argument("--seed", type=int, default=0, help="draws the tasks")
    parser.add_argument("--paper", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--plot")
    parser.add_argument("--csv")
    arguments = parser.parse_args()
    os.environ["RCJAX_CACHE"] = "off"

    generator = np.random.default_rng(arguments.seed)
    pairs = [*itertools.chain(*(draw_pairs(generator, each, arguments.pairs) for each in SPACES))]
    table = measure([pair for pair in pairs if pair.stable], arguments.paper)
    every = pd.concat([table, measure([pair for pair in pairs if not pair.stable], False)])
    unstable = every[~every["stable"].astype(bool)]
    if arguments.csv:
        every.to_csv(arguments.csv, index=False)
    if arguments.plot:
        draw(table).savefig(arguments.plot, dpi=120)

    print(
        "| H and G | Enumeration | Pairs | Audited, close | Largest error | Undecided | "
        "Wrong verdicts | Paper's, close |"
    )
    print("|---" * 8 + "|")
    for (space, enumerates), rows in table.groupby(["space", "enumerates"]):
        error = (rows["audited"] - rows["truth"]).abs().max()
        entries = (
            space,
            "on" if enumerates else "off",
            len(rows),
            close(rows, "audited").sum(),
            f"{error:.3f}",
            (rows["verdict"] == "undecided").sum(),
            rows["wrong"].sum(),
            close(rows, "paper").sum(),
        )
        print("|", " | ".join(map(str, entries)), "|")
    print(
        f"Left out as unstable: {unstable['space'].value_counts().to_dict()}, of which "
        f"{close(unstable, 'audited').sum()} are close and {unstable['wrong'].sum()} have a wrong "
        f"verdict. Failed runs: {every['failed'].sum()}."
    )
    print(
        f"The bounds hold on {every['bounded'].sum()} of all {len(every)} pairs, with a median "
        f"width of {every['width'].median():.2f}."
    )
    print(f"The audited method took a median of {table['seconds'].median():.1f} s a pair.")
    missed = close(table, "audited").mean() < 0.95 or every["bounded"].mean() < 0.99
    raise SystemExit(int(table["wrong"].any() or missed))


if __name__ == "__main__":
    main()
