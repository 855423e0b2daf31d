"""The figures of Zhu, Huang and Russell: the errors of fits, and the sizes of circuits."""

from matplotlib.figure import Figure

from rcjax.results.report import plots
from rcjax.verbs.represent import page as representation
from rcjax.verbs.represent.result import MEASURES
from rcjax.verbs.reproduce.fit_result import FUNCTIONS, Approximation, Separation


def figures(result: Approximation | Separation) -> plots.Figures:
    yield "figure", _by_task(result) if isinstance(result, Approximation) else _against_n(result)


def _by_task(measured: Approximation) -> Figure:
    robots = measured._agents()
    rows = [(representation.draw_curves, measure) for measure in MEASURES]
    if len(measured.tasks[0]["sizes"]) > 1:
        rows.append((representation.draw_sizes, "unexplained"))
    size = max(5, 1 + 2.6 * len(robots)), 2.6 * len(rows)
    figure, grid = plots.grid(size, len(rows), len(robots))
    for line, (draw, measure) in zip(grid, rows, strict=True):
        for axes, agents in zip(line, robots.values(), strict=True):
            for agent in agents:
                draw(axes, agent, measure)
        line[0].set_ylabel(MEASURES[measure].replace(" (", "\n("))
    for column, name in zip(grid.T, robots, strict=True):
        column[0].set_title(name, fontsize=10, parse_math=False)
        column[len(MEASURES) - 1].set_xlabel("epoch")
    representation.add_legend(figure)
    return figure


def _against_n(measured: Separation) -> Figure:
    table = measured.to_dataframe()
    labels = {"size": "gates and inputs", "depth": "depth", "unexplained": "error / variance"}
    figure, grid = plots.grid((10.5, 6), table["mdp"].nunique(), len(labels))
    for line, (mdp, rows) in zip(grid, table.groupby("mdp", sort=False), strict=True):
        for axes, (column, label) in zip(line, labels.items(), strict=True):
            for function, points in rows.groupby("function"):
                colour = representation.COLOURS[str(function)]
                axes.plot(points["n"], points[column], color=colour, marker="o", markersize=4)
            axes.set(xscale="log", xlabel="n", ylabel=label, title=mdp)
            axes.set_xticks(rows["n"].unique(), rows["n"].unique().astype(str))
            axes.set_xticks([], minor=True)
            representation.logarithmic(axes)
        line[1].set(yscale="linear", ylim=(0, table["depth"].max() + 1))
    representation.add_legend(figure, FUNCTIONS)
    return figure
