"""What the figures share. They use no pyplot, so they leave no global state and need no display."""

import collections
import io
import textwrap
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from rcjax.results import files

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
GAME, AUDIT, AFFINE, ANSWER = "#E69F00", "#0072B2", "#009E73", "#000000"
VERDICT_COLOURS = {"reduces": "#56B4E9", "does-not-reduce": "#E69F00", "undecided": "#BBBBBB"}
# In inches: the width of a page's text, and the height of a line of a title or a legend.
WIDTH, LINE = 7.2, 0.2
# By the setting for PostScript, Matplotlib 3.11 would embed a font twice in a PDF with an α.
_PDF_FONTS: dict[Any, Any] = {"pdf.fonttype": 42, "ps.fonttype": 42, "pdf.use14corefonts": False}
# Matplotlib's settings and its parser of formulas belong to the whole process.
_DRAWING = threading.Lock()
Figures = Iterator[tuple[str, Figure]]


class Plot(Figure):
    """A figure that a notebook shows even though pyplot never saw it."""

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with _DRAWING:
        figure.savefig(buffer, format="png", dpi=120, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def pdf(figure: Figure) -> bytes:
    """With TrueType fonts, since publishers refuse Type 3, and the same bytes every time."""
    buffer = io.BytesIO()
    with _DRAWING:
        # `rc_context` would also undo what another thread of the user's sets meanwhile.
        before = {key: matplotlib.rcParams[key] for key in _PDF_FONTS}
        matplotlib.rcParams.update(_PDF_FONTS)
        try:
            figure.savefig(buffer, format="pdf", metadata={"CreationDate": None})
        finally:
            matplotlib.rcParams.update(before)
    return buffer.getvalue()


def save(figure: Figure, place: Path, name: str) -> bytes:
    """Writes both formats, and returns the PNG."""
    picture = png(figure)
    files.write(place / f"{name}.png", picture)
    figure.set_layout_engine(None)  # the PDF keeps the layout that the PNG was given
    files.write(place / f"{name}.pdf", pdf(figure))
    return picture


def single(title: str, *, below: float, height: float = 2.9) -> tuple[Figure, Axes]:
    """A figure and its axes, with `below` inches for its ticks, its label and the legend.

    Places are fixed, since a layout engine would draw the figure twice to find them.
    """
    lines = textwrap.wrap(title, 70, max_lines=3)
    figure = Plot(figsize=(WIDTH, below + height + 0.2 + LINE * len(lines)))
    axes = add_axes(figure, 0.8, below, WIDTH - 1, height)
    entitle(axes, "\n".join(lines), fontsize=11)
    return figure, axes


def grid(size: tuple[float, float], rows: int, columns: int, **options: Any) -> tuple[Figure, Any]:
    """A figure of so many inches, and the array of its axes, which a layout engine places."""
    figure = Plot(figsize=size, layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **options)
    for axes in panels.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def add_axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """At a place in inches."""
    across, up = figure.get_size_inches()
    axes = figure.add_axes((left / across, bottom / up, width / across, height / up))
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def entitle(axes: Axes, title: str, fontsize: int) -> None:
    # Without a height, Matplotlib measures every label to find one.
    axes.set_title(title, y=1, fontsize=fontsize, parse_math=False)


def key(label: str, **style: Any) -> Line2D:
    return Line2D([], [], label=label, **style)


def add_legend(figure: Figure, columns: int, keys: Sequence[Any] = ()) -> None:
    """Below the axes. Without `keys`, it has the labelled lines of the first axes."""
    keys = keys or figure.axes[0].get_legend_handles_labels()[0]
    place: Any = "outside lower center" if figure.get_constrained_layout() else "lower center"
    labels = [f" {each.get_label()}" for each in keys]  # one that begins with _ would be left out
    as_text(figure.legend(keys, labels, loc=place, ncols=columns, frameon=False, fontsize=9))


def as_text(legend: Legend) -> None:
    """A user's name may hold a $."""
    for text in legend.get_texts():
        text.set_parse_math(False)


def shortened(name: str, length: int) -> str:
    """The tasks of a family differ at the end of their names."""
    return name if len(name) <= length else "…" + name[1 - length :]


def spaced(items: "Sequence[Any] | np.ndarray", count: int) -> list[Any]:
    """At most so many, evenly from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)
    return [items[place] for place in places]


def draw_gaps(
    axes: Axes, cells: Sequence[dict[str, Any]], places: list[str], game_label: str
) -> None:
    """The gaps of the cells that are `shown` as dots, and their means as lines, by `place`."""
    index = {place: number for number, place in enumerate(places)}
    shown = [cell for cell in cells if cell["shown"]]
    positions = np.array([index[cell["place"]] for cell in shown], int)
    for column, label, colour, marker, shift in (
        ("game_gap", game_label, GAME, "o", -0.07),
        ("audited_gap", "after the audit", AUDIT, "s", 0.07),
        ("affine_gap", "after an audit with affine adapters", AFFINE, "^", 0.0),
    ):
        gaps = np.array([cell.get(column) for cell in shown], float)
        at, gaps = positions[~np.isnan(gaps)], gaps[~np.isnan(gaps)]
        if column == "game_gap" or len(gaps):
            style: dict[str, Any] = {"color": colour, "marker": marker}
            axes.plot(at + shift, gaps, linestyle="", markersize=4, alpha=0.4, **style)
            counts, sums = (np.bincount(at, each, len(places)) for each in (None, gaps))
            means = sums / np.where(counts, counts, np.nan)
            axes.plot(np.arange(len(places)) + shift, means, label=label, **style)

    statuses = collections.defaultdict(list)
    for cell in cells:
        statuses[cell["place"]].append(cell["status"])
    ticks = range(0, len(places), -(-len(places) // 10))
    axes.set_xticks(ticks, [_tick(places[at], statuses[places[at]]) for at in ticks])
    axes.set(xlim=(-0.5, len(places) - 0.5), ylim=(-0.04, 1.04), ylabel="gap on task 1")


def _tick(place: str, statuses: list[str]) -> str:
    failures = f"\n{statuses.count('failed')} failed" if "failed" in statuses else ""
    return f"{place}\n{statuses.count('admissible')}/{len(statuses)}{failures}"
