"""C for each comparison of a sweep."""

import textwrap

from rcjax.results import wording
from rcjax.results.report import plots
from rcjax.verbs.sweep.result import Sweep

# More comparisons are shown by their numbers.
MAX_LABELS = 60


def figures(sweep: Sweep) -> plots.Figures:
    rows = sweep.comparisons
    figure, [[axes]] = plots.grid((9, 1.7 + 0.28 * min(len(rows), MAX_LABELS)), 1, 1)
    for place, row in enumerate(rows):
        if row["complexity"] is not None:
            colour = plots.VERDICT_COLOURS[row["verdict"]]
            marker = ">" if wording.is_lower_bound(row) else "o"
            if row["bounds"]:
                axes.plot(row["bounds"], [place] * 2, color=colour, linewidth=6, alpha=0.25)
            axes.plot(row["interval"], [place] * 2, color=colour)
            axes.plot(row["complexity"], place, color=colour, marker=marker, markeredgecolor="0.3")
        elif len(rows) <= MAX_LABELS:
            word = "no admissible policy" if row["status"] == "finished" else row["status"]
            axes.text(0.5, place, word, color="grey", ha="center", va="center")

    varied = [
        pattern
        for pattern in ("{task1} / {task2}", "H {encoder}", "G {decoder}")
        if len({pattern.format(**row) for row in rows}) > 1
    ]
    if len(rows) <= MAX_LABELS:
        labels = ("; ".join(varied or ["{task1} / {task2}"]).format(**row) for row in rows)
        shortened = [textwrap.fill(label, 75, max_lines=1, placeholder="…") for label in labels]
        axes.set_yticks(range(len(rows)), shortened, parse_math=False, fontsize=9)
    else:
        axes.set_ylabel("comparison")
    axes.set(xlim=(-0.03, 1.03), ylim=(len(rows) - 0.5, -0.5), xlabel="C, with its 95% interval")
    axes.grid(axis="y", color="0.93")
    keys = [
        plots.key(verdict, color=colour, marker="o", markeredgecolor="0.3")
        for verdict, colour in plots.VERDICT_COLOURS.items()
    ]
    if any(row["bounds"] for row in rows):
        keys.append(plots.key("bounds on C", color="grey", linewidth=6, alpha=0.25))
    if any(map(wording.is_lower_bound, rows)):
        keys.append(plots.key("at least", color="grey", marker=">", linestyle=""))
    plots.add_legend(figure, len(keys), keys)
    yield "sweep", figure
