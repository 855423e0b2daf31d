"""The figures of Ho, Farid and Majumdar, with the audit and the known answers beside them."""

import functools
from collections.abc import Callable
from typing import Any

from rcjax._errors import TaskFault
from rcjax.engine import progress, runs
from rcjax.estimate import estimator, manifests, paper, rehearsals, summary
from rcjax.estimate.audit.adapters import Audit, AuditedPolicy
from rcjax.estimate.candidates import pool
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.candidates.constants import constants
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.findings import Estimate
from rcjax.estimate.prepare import Prepared, prepare, within
from rcjax.estimate.problem import DISCRETE_DEFAULTS, Problem, profiles
from rcjax.estimate.smallest import AFFINE
from rcjax.estimate.summary import cell_row, expert_runs
from rcjax.verbs.reproduce.result import Panel, Reproduction

Rows = list[dict[str, Any]]
# A figure's problems, and the function that does the work.
Plan = tuple[list[Problem], Callable[[], list[Panel]]]

CAPACITIES = ("identity", "affine", "mlp:32", "mlp:32x32", "mlp:32x32x32")
# The paper does not say which alphas Figure 3 used. These span the range in which α matters.
CAPACITY_ALPHAS = (0.01, 1.0, 100.0)
SPEEDS = (0.6, 0.8, 1.0, 1.2, 1.4)
REFERENCE_SPEED = 1.0
QUICK_SPEED_ALPHAS = (1e-6, 0.1)


def reproduce(figure: str, run: runs.Run, **options: Any) -> Reproduction:
    problems, draw = FIGURES[figure]({"method": "paper", **options})

    def compute() -> Reproduction:
        panels, settings = draw(), problems[0].settings
        profiled = [*dict.fromkeys(x for each in problems for x in (each.first, each.second))]
        spent = {"budget": summary.budget(settings, profiled), "experts": summary.experts(profiled)}
        asked = settings.to_dict() | spent
        return Reproduction.of(figure, panels, settings=asked, machine=runs.machine())

    return run.result(manifests.of(f"reproduce {figure}", problems), compute)


def _cartpole_alpha(options: dict[str, Any]) -> Plan:
    """Figure 2: the gap against α, in both directions."""
    up, down = profiles("cartpole-up", "cartpole-down", **options)
    published = {
        Problem.checked(up, down, **options): "about 0.8 from α = 10",
        Problem.checked(down, up, **options): "about 0 throughout",
    }

    def panel(problem: Problem, cells: Rows) -> Panel:
        rows = [{"place": f"{row['alpha']:g}", **row} for row in cells]
        answer = _known_answer(problem)
        known = {str(row["place"]): answer for row in rows}
        return Panel(problem.title, "α", published[problem], known, rows)

    def draw() -> list[Panel]:
        return [*map(panel, published, _audited_cells([*published], only_largest_alpha=False))]

    return [*published], draw


def _cartpole_capacity(options: dict[str, Any]) -> Plan:
    """Figure 3: the paper's estimate as H grows, and as G grows."""
    up, down = profiles("cartpole-up", "cartpole-down", **options)
    options = {"alphas": CAPACITY_ALPHAS, **options}
    panels = (
        ("encoder", up, down, "little or no change"),
        ("encoder", down, up, "little or no change"),
        ("decoder", up, down, "a slight fall"),
        ("decoder", down, up, "above 0 for identity and linear, then 0"),
    )
    problem_in = functools.cache(functools.partial(Problem.checked, **options))
    measured = functools.cache(lambda problem: _audited_cells([problem])[0])

    def along(varied: str, first: TaskProfile, second: TaskProfile) -> dict[str, Problem]:
        spaces = dict(zip(("encoder", "decoder"), DISCRETE_DEFAULTS, strict=True))
        return {each: problem_in(first, second, **spaces | {varied: each}) for each in CAPACITIES}

    def panel(varied: str, first: TaskProfile, second: TaskProfile, published: str) -> Panel:
        problems = along(varied, first, second)
        rows = [{"place": at, **row} for at, each in problems.items() for row in measured(each)]
        known = {at: _known_answer(each) for at, each in problems.items()}
        return Panel(problems[CAPACITIES[0]].title, varied, published, known, rows)

    every = dict.fromkeys(each for parts in panels for each in along(*parts[:3]).values())
    return [*every], lambda: [panel(*parts) for parts in panels]


def _walker_speed(options: dict[str, Any]) -> Plan:
    """Figure 4: walking at each speed, relative to walking at 1 m/s.

    The paper's adapters are large enough to walk by themselves, so affine ones are audited too.
    """
    names = [f"walker2d,speed={speed}" for speed in (REFERENCE_SPEED, *SPEEDS)]
    reference, *walkers = profiles(*names, **options)
    if options["preset"] == "quick":
        options = {"alphas": QUICK_SPEED_ALPHAS, **options}
    problems = [Problem.checked(walker, reference, **options) for walker in walkers]
    known: dict[str, float | None] = {f"{speed:g}": None for speed in SPEEDS}
    title, published = f"walker2d at each speed / {reference.name}", "it may be larger below 1 m/s"

    def draw() -> list[Panel]:
        tables = zip(known, _audited_cells(problems, affine_too=True), strict=True)
        rows = [{"place": speed, **row} for speed, cells in tables for row in cells]
        return [Panel(title, "speed (m/s)", published, known, rows)]

    return problems, draw


def _audited_cells(
    problems: list[Problem], *, only_largest_alpha: bool = True, affine_too: bool = False
) -> list[Rows]:
    """Play the paper's game, and give each admissible policy that is `shown` the whole audit."""
    with rehearsals.of(problems):
        found = estimator.estimates(problems)
    return [_audited(each, only_largest_alpha, affine_too) for each in found]


def _audited(estimate: Estimate, only_largest_alpha: bool, affine_too: bool) -> Rows:
    problem, games, cells = estimate.problem, estimate.games, estimate.cells
    if not problem.is_graded:
        raise TaskFault(estimate.verdict.reason)
    shown = [cell for cell in cells if cell.admissible]
    if only_largest_alpha:
        shown = [cells[index] for index in paper.largest_admissible(games, cells)]

    gaps = {each.candidate: (each.gap, each.mean_return) for each in _exhausted(problem, shown)}
    defining = {
        "encoder": problem.encoder.name,
        "decoder": problem.decoder.name,
        "threshold1": problem.task1.threshold,
        "threshold2": problem.task2.threshold,
        "failed_expert_runs": expert_runs([problem.first, problem.second])["failed"],
    }
    rows = [
        {**cell_row(game, cell, gaps.get(cell)), "shown": cell in gaps, **defining}
        for game, cell in zip(games, cells, strict=True)
    ]
    if affine_too:
        affine = {each.candidate: each.gap for each in _exhausted(within(problem, AFFINE), shown)}
        for row, cell in zip(rows, cells, strict=True):
            row["affine_gap"] = affine.get(cell)
    return rows


def _exhausted(problem: Prepared, candidates: list[Candidate]) -> list[AuditedPolicy]:
    spaces = f"encoder {problem.encoder.name}, decoder {problem.decoder.name}"
    progress.announce(f"Auditing {problem.title}: {spaces}")
    audit = Audit(problem)
    audited = audit.open(candidates)
    audit.exhaust(audited)
    return audited


def _known_answer(problem: Problem) -> float | None:
    prepared = prepare(problem)
    return pool.known_answer(prepared, constants(prepared))


FIGURES: dict[str, Callable[[dict[str, Any]], Plan]] = {
    "cartpole-alpha": _cartpole_alpha,
    "cartpole-capacity": _cartpole_capacity,
    "walker-speed": _walker_speed,
}
