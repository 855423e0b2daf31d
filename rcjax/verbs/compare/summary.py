"""An estimate as a `Comparison`."""

from collections.abc import Iterable, Sequence
from typing import Any

from rcjax.engine.runs import machine
from rcjax.estimate import advice, grid, replays, summary
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.findings import Estimate
from rcjax.estimate.summary import known
from rcjax.policies import storage
from rcjax.verbs.compare.result import Comparison


def summarise(
    estimate: Estimate, ladder: Sequence[dict[str, Any]] = (), *, flags: bool = False
) -> Comparison:
    """With `flags`, its advice may name options that only `compare` has, such as --expert1."""
    problem, wrapped = estimate.problem, estimate.wrapped
    profiles, scales = (problem.first, problem.second), problem.scales
    reducing = (rung["space"] for rung in ladder if rung["verdict"] == "reduces")
    return Comparison(
        task1=problem.first.name,
        task2=problem.second.name,
        **summary.answer(estimate),
        ladder=tuple(ladder),
        smallest_reducing=next(reducing, None),
        expert_runs=summary.expert_runs(profiles),
        experts=tuple(summary.experts(profiles)),
        notes=(
            *summary.notes(estimate, flags=flags),
            *(advice.on_reduction(estimate) if flags else []),
            *(advice.on_memory(problem) if estimate.verdict.name != "reduces" else []),
        ),
        thresholds=(scales[0].stated, scales[1].stated),
        floors=(scales[0].floor, scales[1].floor),
        threshold_sources=(scales[0].threshold_source, scales[1].threshold_source),
        floor_sources=(scales[0].floor_source, scales[1].floor_source),
        budget=summary.budget(problem.settings, profiles),
        **problem.settings.to_dict(),
        seconds=0.0,
        machine=machine(),
        _cells=[
            summary.cell_row(game, cell, estimate.audited.get(cell))
            for game, cell in zip(estimate.games, estimate.cells, strict=True)
        ],
        _candidates=[
            {"origin": each.origin, **summary.findings(each, estimate.audited.get(each))}
            for each in estimate.other_candidates
        ],
        _curves={"experts": _expert_curves(profiles), "game": [*map(_game_curves, estimate.games)]},
        _episodes=replays.record(problem, wrapped) if wrapped else [],
        _policy=storage.store(wrapped) if wrapped else None,
    )


def _expert_curves(profiles: Iterable[TaskProfile]) -> list[dict[str, Any]]:
    return [
        {
            "task": profile.name,
            "steps": [int(steps) for steps, _ in profile.experts.curve],
            "returns": [known(earned) for _, earned in profile.experts.curve],
        }
        for profile in summary.with_bases(profiles)
        if profile.experts and profile.experts.curve
    ]


def _game_curves(game: grid.PlayedGame) -> dict[str, Any]:
    curves = {key: [known(float(f"{x:.5g}")) for x in each] for key, each in game.curves.items()}
    point = game.point
    return {"seed": point.seed, "alpha": point.alpha, "iterations": game.iterations, **curves}
