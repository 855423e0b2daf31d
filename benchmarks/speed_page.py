"""The results of `speed.py`, as data beside it and as the table and the plot in the docs."""

import json
import re
import statistics
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure
from verbs import spread

DATA = Path(__file__).with_name("speed.json")
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
PLOT = PAGE.parent / "figures" / "scaling.png"
# The game's cells with the smallest alpha, which are all that the slowest peer plays.
COMPARED_CELLS = 10


def stored(machine: dict) -> dict:
    """Earlier results are kept only if they are this machine's."""
    earlier = json.loads(DATA.read_bytes()) if DATA.exists() else {}
    return earlier if earlier.get("machine") == machine else {"machine": machine}


def contest_rows(part: str, contest: dict) -> Iterator[str]:
    for side, runs in contest["sides"].items():
        some = slice(COMPARED_CELLS if part == "game" else None)
        returns = [each for run in runs for each in run.get("returns", [])[some]]
        earned = f"{statistics.fmean(returns):,.0f}" if returns else ""
        if missed := sum(not each for run in runs for each in run.get("reached", ())):
            earned += f"; {missed} of {sum(len(run['reached']) for run in runs)} fell short"
        turns = zip(runs, contest["sides"]["rcjax"], strict=True)
        ratio = spread(theirs["seconds"] / ours["seconds"] for theirs, ours in turns)
        work, ratio = (contest["work"], "") if side == "rcjax" else ("", f"**{ratio}**")
        keys = "seconds", "compile_seconds"
        times = (spread(run[key] for run in runs) if key in runs[0] else "" for key in keys)
        yield f"| {work} | {side} | {' | '.join(times)} | {earned} | {ratio} |"


def tables(results: dict) -> Iterator[str]:
    machine = results["machine"]
    yield f"Measured on {machine['hardware']}, with jax {machine['versions']['jax']}.\n"
    yield "| Work | Side | Seconds | Compiling, apart | Return | rcjax is × as fast |"
    yield "|---|---|---|---|---|---|"
    contests = {part: each for part, each in results.items() if "sides" in each}
    for part, contest in contests.items():
        yield from contest_rows(part, contest)

    if {"peak", "game"} <= results.keys():
        peak, runs = results["peak"], results["game"]["sides"]["rcjax"]
        work = peak["Figure 2"]["operations"] * len(runs[0]["returns"]) * runs[0]["iterations"]
        share = spread(100 * work / run["seconds"] / peak["operations_per_second"] for run in runs)
        rate = peak["operations_per_second"] / 1e9
        yield f"\nThe game's products run at **{share}%** of a peak of {rate:,.0f} GFLOPS."
        yield "\n| One cell of | Iterations | MFLOP each | Kernels each | State, MB | Working, MB |"
        yield "|---" * 6 + "|"
        for figure, cost in ((name, peak[name]) for name in ("Figure 2", "Figure 4")):
            sizes = (f"{cost[key] / 1e6:.3g}" for key in ("state_bytes", "working_bytes"))
            counts = cost["iterations"], cost["operations"] / 1e6, cost["kernels"]
            yield f"| {' | '.join([figure, *(f'{each:,.0f}' for each in counts), *sizes])} |"
    versions = {
        f"{library} {version.partition('+')[0]}"
        for contest in contests.values()
        for runs in contest["sides"].values()
        for library, version in runs[0].get("versions", {}).items()
    }
    yield f"\nVersions: {', '.join(sorted(versions))}."


def plot(scaling: list[dict]) -> None:
    figure = Figure(figsize=(8.4, 3.3), layout="constrained")
    by_cells, by_devices = figure.subplots(ncols=2)
    for each in scaling:
        label = f"{each['devices']} device" + "s" * (each["devices"] > 1)
        by_cells.loglog(each["cells"], each["seconds"], marker="o", label=label)
    cells, counts = scaling[0]["cells"], [each["devices"] for each in scaling]
    by_cells.set(xlabel="cells", ylabel="seconds for an iteration of the game")
    by_cells.set_xticks(cells, map(str, cells))
    by_cells.set_xticks([], minor=True)
    by_cells.yaxis.set_major_formatter("{x:g}")
    for index, size in enumerate(cells):
        gains = [scaling[0]["seconds"][index] / each["seconds"][index] for each in scaling]
        by_devices.plot(counts, gains, marker="o", label=f"{size} cells", color=f"C{index + 2}")
    by_devices.plot(counts, counts, color="grey", linestyle=":", label="ideal")
    by_devices.set(xlabel="devices", ylabel="times as fast as one", xticks=counts, ylim=(0, None))
    for axes in figure.axes:
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PLOT, dpi=120)


def write(results: dict) -> str:
    DATA.write_text(json.dumps(results) + "\n", "utf-8")
    if "scaling" in results:
        plot(results["scaling"])
    text = "\n".join(tables(results))
    marked = re.compile(r"(?<=<!-- speed.py -->\n).*(?=<!-- end -->)", re.DOTALL)
    PAGE.write_text(marked.sub(lambda _: f"{text}\n", PAGE.read_text("utf-8")), "utf-8")
    return text
