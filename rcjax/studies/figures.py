"""Figures 2 and 3 of Ho, Farid and Majumdar, with the audit and the known answers beside them."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from rcjax._errors import one_of
from rcjax.engine import devices, progress
from rcjax.experts.study import TaskStudy
from rcjax.relative import bounds, grid, paper
from rcjax.relative.audit import Audit
from rcjax.relative.compare import studies
from rcjax.relative.problem import DISCRETE_DEFAULTS, Problem
from rcjax.relative.settings import Settings
from rcjax.relative.summary import cell_row
from rcjax.results import folder
from rcjax.results.reproduction import Panel, Reproduction

Direction = tuple[TaskStudy, TaskStudy]

CAPACITIES = ("identity", "affine", "mlp:32", "mlp:32x32", "mlp:32x32x32")
# The paper does not say which alphas Figure 3 used. These span the range in which α matters.
CAPACITY_ALPHAS = (0.01, 1.0, 100.0)


def reproduce(
    figure: str, out: folder.Location, *, alphas: Iterable[float] | None, **options: Any
) -> Reproduction:
    draw, default_alphas = FIGURES[one_of("figure", figure, FIGURES)]
    alphas = default_alphas if alphas is None else alphas
    settings = Settings.checked(method="paper", alphas=alphas, **options)
    folder.check_free(out)

    up, down = studies("cartpole-up", "cartpole-down", settings)
    with progress.shown(True):
        panels = draw(settings, (up, down), (down, up))
    size = {"iterations": settings.budget.paper_iterations, **dataclasses.asdict(settings)}
    reproduction = Reproduction(figure, panels, size, devices.describe())
    reproduction.save(out)
    return reproduction


def _cartpole_alpha(settings: Settings, up_down: Direction, down_up: Direction) -> list[Panel]:
    """Figure 2: the gap against α, in both directions."""
    panels = []
    for direction, published in (
        (up_down, "about 0.8 from α = 10"),
        (down_up, "about 0 throughout"),
    ):
        problem = Problem.checked(*direction, *DISCRETE_DEFAULTS, settings)
        rows = [{"place": f"{row['alpha']:g}", **row} for row in _audited_cells(problem)]
        answer = bounds.known_answer(problem)
        known = {row["place"]: answer for row in rows}
        panels.append(Panel(_title(direction), "α", published, known, rows))
    return panels


def _cartpole_capacity(settings: Settings, up_down: Direction, down_up: Direction) -> list[Panel]:
    """Figure 3: the paper's estimate as H grows, and as G grows."""
    encoder, decoder = DISCRETE_DEFAULTS
    measured: dict[tuple[Direction, str, str], tuple[list[dict[str, Any]], float | None]] = {}
    panels = []
    for varied, direction, published in (
        ("encoder", up_down, "little or no change"),
        ("encoder", down_up, "little or no change"),
        ("decoder", up_down, "a slight fall"),
        ("decoder", down_up, "above 0 for identity and linear, then 0"),
    ):
        rows, known = [], {}
        for space in CAPACITIES:
            spaces = (space, decoder) if varied == "encoder" else (encoder, space)
            if (direction, *spaces) not in measured:
                problem = Problem.checked(*direction, *spaces, settings)
                cells = _audited_cells(problem, only_largest_alpha=True)
                measured[direction, *spaces] = cells, bounds.known_answer(problem)
            cells, known[space] = measured[direction, *spaces]
            rows += [{"place": space, **row} for row in cells]
        panels.append(Panel(_title(direction), varied, published, known, rows))
    return panels


def _audited_cells(problem: Problem, *, only_largest_alpha: bool = False) -> list[dict[str, Any]]:
    """Play the paper's game, and give each admissible policy that is `shown` the whole audit."""
    spaces = f"encoder {problem.encoder.name}, decoder {problem.decoder.name}"
    progress.announce(f"{_title((problem.first, problem.second))}: {spaces}")
    matches = grid.play(problem, grid.paper_points(problem))
    cells = paper.final_candidates(problem, matches)
    shown = [cell for cell in cells if cell.admissible]
    if only_largest_alpha:
        shown = [cells[index] for index in paper.largest_admissible(matches, cells)]

    audit = Audit(problem)
    cases = audit.open(shown)
    audit.exhaust(cases)
    gaps = {case.candidate: case.gap for case in cases}
    return [
        {**cell_row(match, cell, gaps.get(cell)), "shown": cell in gaps}
        for match, cell in zip(matches, cells, strict=True)
    ]


def _title(direction: Direction) -> str:
    return f"{direction[0].name} / {direction[1].name}"


FIGURES: dict[str, tuple[Callable[..., list[Panel]], tuple[float, ...] | None]] = {
    "cartpole-alpha": (_cartpole_alpha, None),
    "cartpole-capacity": (_cartpole_capacity, CAPACITY_ALPHAS),
}
