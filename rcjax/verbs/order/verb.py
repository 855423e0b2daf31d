"""`rcjax.order`: which tasks of a family are equivalent, and which are harder."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from rcjax import _options
from rcjax._errors import InputError
from rcjax.core.task import Task
from rcjax.engine import runs
from rcjax.estimate import advice, estimator, game_setup, manifests, replays, summary
from rcjax.estimate.learning.budget import Budget
from rcjax.estimate.prepare import Prepared, prepare, with_ceiling
from rcjax.estimate.problem import Problem, profiles
from rcjax.estimate.settings import Settings
from rcjax.policies import storage
from rcjax.results.stored_policy import StoredPolicy
from rcjax.tasks import families
from rcjax.verbs.exact.question import Question
from rcjax.verbs.order import command
from rcjax.verbs.order.result import Order

# A policy that is hard for one pair is tried on the others, so each needs fewer games of its own.
SEEDS = 2
MAX_TASKS = 32


@_options.takes(command.Options)
def order(*tasks: str | Task | Iterable[str | Task], **options: Unpack[command.Options]) -> Order:
    """Compare every pair of tasks, to find which are harder and which are equivalent.

    By default each pair plays at most 2 games at each alpha.

    Example:
        >>> rcjax.order("cartpole-up", "cartpole-down", preset="quick", progress=False).classes
        [[0], [1]]

    Args:
        tasks: names or `Task`s, or one list of them.

    Raises:
        ValueError: if an argument is invalid. This is raised before anything compiles.
    """
    run = runs.Run(options)
    family = families.expand(tasks, options["vary"], most=MAX_TASKS, taker="an order")
    if not options["exact"]:
        problems = _problems(family, options)
        wanted = manifests.of("order", [*itertools.chain(*problems)])
        return run.result(wanted, lambda: _estimated(problems))
    search = {**_options.part(_options.Players, options), **_options.part(_options.Grid, options)}
    search |= {"policy_space": options["policy_space"], **Budget._of(options)._asked()}
    if search["rule"] == _options.declared(_options.Players)["rule"].default:
        del search["rule"]
    if unused := [name for name, value in search.items() if value is not None]:
        raise InputError(f"an exact order trains nothing; leave out {unused[0]}")
    if options["method"] != "audited":
        raise InputError("an exact order estimates nothing; leave out method")
    asked = options["encoder"], options["decoder"], options["tolerance"]
    return run.result(None, lambda: _solved(family, *asked))


def _solved(family: list[Task], encoder: Any, decoder: Any, tolerance: float) -> Order:
    encoder, decoder = ("any" if space is None else space for space in (encoder, decoder))
    questions = [
        [Question.checked(first, second, encoder, decoder, tolerance) for second in family]
        for first in family
    ]
    solved = [[question.solve() for question in row] for row in questions]
    return Order.of(
        [[_exact_row(each.to_dict()) for each in row] for row in solved],
        tasks=[row[0].task1 for row in solved],
        thresholds=[row[0].thresholds[0] for row in solved],
        floors=[task.floor for task in family],
        method="exact",
        tolerance=solved[0][0].tolerance,
    )


def _exact_row(solved: dict[str, Any]) -> dict[str, Any]:
    shared = ("task1", "task2", "thresholds", "floors", "tolerance", "method")
    own = {key: value for key, value in solved.items() if key not in shared}
    return {**own, "interval": (own["complexity"],) * 2, "basis": "exact"}


def _problems(family: list[Task], options: Mapping[str, Any]) -> list[list[Problem]]:
    members, encoder, decoder = profiles(*family, **options), options["encoder"], options["decoder"]
    settings = Settings.checked(*members, **options)
    if options["seeds"] is None and settings.method.audits:
        settings = dataclasses.replace(settings, seeds=min(settings.seeds, SEEDS))
    problems = [
        [Problem.between(first, second, encoder, decoder, settings) for second in members]
        for first in members
    ]
    game_setup.check(itertools.chain(*problems))
    return problems


def _estimated(problems: list[list[Problem]]) -> Order:
    members, settings = [row[0].first for row in problems], problems[0][0].settings
    # A task against itself needs no estimate, so it is taken last, with the final threshold.
    due = [
        each
        for row in problems
        for each in row
        if each.first is not each.second or not estimator.reflexive(prepare(each))
    ]
    found = dict(zip(due, estimator.estimates(due, estimator.Relation.FAMILY), strict=True))
    final = {problem.first: each.problem.scales[0] for problem, each in found.items()}
    scales = [final[each] for each in members]
    for at, (row, scale) in enumerate(zip(problems, scales, strict=True)):
        if row[at] not in found:
            itself = Prepared.of(row[at], (scale, scale))
            if own := estimator.reflexive(with_ceiling(itself) if scale.is_known else itself):
                found[row[at]] = own
    notes = [*itertools.chain(*map(advice.on_task, members, scales))]
    known = {each.name: x for each, x in zip(members, scales, strict=True) if x.is_known}
    if known:
        ends = [end(known, key=lambda name: known[name].threshold) for end in (min, max)]
        notes += advice.on_thresholds(ends, [known[name] for name in ends], flags=False)
    hardest = {
        f"{target}-{source}": storage.store(each.wrapped)
        for target, row in enumerate(problems)
        for source, problem in enumerate(row)
        if (each := found[problem]) and each.wrapped
    }
    result = Order.of(
        [[summary.answer(each) for problem in row if (each := found[problem])] for row in problems],
        tasks=[profile.name for profile in members],
        thresholds=[each.stated for each in scales],
        floors=[each.floor for each in scales],
        threshold_sources=[each.threshold_source for each in scales],
        floor_sources=[each.floor_source for each in scales],
        expert_runs=summary.expert_runs(members),
        experts=summary.experts(members),
        notes=[*dict.fromkeys(notes)],
        budget=summary.budget(settings, members),
        machine=runs.machine(),
        **settings.to_dict(),
    )
    shown = replays.of_hardest(found.values())
    return dataclasses.replace(result, _policies=StoredPolicy.of_many(hardest), _episodes=shown)
