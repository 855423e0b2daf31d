"""An estimate as plain data, which can be shown and stored without JAX."""

import math
from typing import Any

from rcjax.engine.runs import machine
from rcjax.experts.study import TaskStudy
from rcjax.networks import storage
from rcjax.relative import grid, replays
from rcjax.relative.candidates import Candidate
from rcjax.relative.estimate import Estimate
from rcjax.relative.problem import Problem
from rcjax.relative.settings import Settings
from rcjax.results.comparison import Comparison


def summarise(
    problem: Problem, estimate: Estimate, seconds: float, ladder: list[dict[str, Any]]
) -> Comparison:
    reducing = (rung["space"] for rung in ladder if rung["verdict"] == "reduces")
    return Comparison(
        task1=problem.first.name,
        task2=problem.second.name,
        **answer(problem, estimate),
        ladder=tuple(ladder),
        smallest_reducing=next(reducing, None),
        expert_runs=expert_runs([problem.first, problem.second]),
        thresholds=(problem.task1.threshold, problem.task2.threshold),
        floors=(problem.task1.floor, problem.task2.floor),
        **how(problem.settings, seconds),
        _cell_rows=[
            cell_row(match, cell, estimate.audited.get(cell))
            for match, cell in zip(estimate.matches, estimate.cells, strict=True)
        ],
        _candidate_rows=[
            {"origin": each.origin, **findings(each, estimate.audited.get(each))}
            for each in estimate.other_candidates
        ],
        _replays=replays.record(problem, estimate.wrapped) if estimate.wrapped else [],
        _policy=storage.store(estimate.wrapped) if estimate.wrapped else None,
    )


def answer(problem: Problem, estimate: Estimate) -> dict[str, Any]:
    """What was found for one pair of tasks in one pair of spaces."""
    complexity, statuses = estimate.complexity, [cell.status for cell in estimate.cells]
    return {
        "complexity": complexity.gap if complexity else None,
        "interval": complexity.interval if complexity else None,
        "verdict": estimate.verdict.name,
        "basis": estimate.verdict.basis,
        "reason": estimate.verdict.reason,
        "ceiling": estimate.ceiling,
        "control": estimate.control,
        "hardest": estimate.hardest.origin if estimate.hardest else None,
        "episodes": complexity.episodes if complexity else 0,
        "cells": {
            "total": len(statuses),
            "admissible": statuses.count("admissible"),
            "failed": statuses.count("failed"),
        },
        "audit_runs": {"total": estimate.audit_runs, "failed": estimate.failed_audit_runs},
        "encoder": problem.encoder.name,
        "decoder": problem.decoder.name,
    }


def how(settings: Settings, seconds: float) -> dict[str, Any]:
    return {**settings.to_dict(), "seconds": round(seconds, 1), "machine": machine()}


def expert_runs(studies: list[TaskStudy]) -> dict[str, int]:
    groups = [group for study in dict.fromkeys(studies) for group in study.trained]
    return {
        "total": sum(group.runs for group in groups),
        "failed": sum(group.failed for group in groups),
    }


def rung_row(space: str, problem: Problem, estimate: Estimate) -> dict[str, Any]:
    row = {"space": space, **answer(problem, estimate)}
    return {**row, "interval": row["interval"] and list(row["interval"])}  # as JSON gives it back


def cell_row(match: grid.Match, cell: Candidate, audited_gap: float | None) -> dict[str, Any]:
    point = match.point
    reached = None if cell.checkpoint is None else match.alphas[cell.checkpoint]
    return {
        "seed": point.seed,
        "alpha": reached if point.alpha is None else point.alpha,
        "adaptive": point.alpha is None,
        "start": "warm" if point.warm else "cold",
        **findings(cell, audited_gap),
    }


def findings(candidate: Candidate, audited_gap: float | None) -> dict[str, Any]:
    numbers = {
        "policy_score": candidate.score,
        "game_gap": candidate.own_gap,
        "audited_gap": math.nan if audited_gap is None else audited_gap,
    }
    known = {key: value if math.isfinite(value) else None for key, value in numbers.items()}
    return {"status": candidate.status, **known}
