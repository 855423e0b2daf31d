"""An estimate as plain data, which can be shown and stored without JAX."""

import math
from importlib import metadata
from typing import Any

from rcjax.engine import devices
from rcjax.networks import storage
from rcjax.relative import grid, replays
from rcjax.relative.candidates import Candidate
from rcjax.relative.estimate import Estimate
from rcjax.relative.problem import Problem
from rcjax.results.comparison import Comparison

RECORDED_PACKAGES = ("rcjax", "jax", "jaxlib", "flax", "optax")


def summarise(problem: Problem, estimate: Estimate, seconds: float) -> Comparison:
    settings, complexity, hardest = problem.settings, estimate.complexity, estimate.hardest
    statuses = [cell.status for cell in estimate.cells]
    studies = dict.fromkeys((problem.first, problem.second))
    experts = [group for study in studies for group in study.trained]
    return Comparison(
        task1=problem.first.name,
        task2=problem.second.name,
        complexity=complexity.gap if complexity else None,
        interval=complexity.interval if complexity else None,
        verdict=estimate.verdict.name,
        basis=estimate.verdict.basis,
        reason=estimate.verdict.reason,
        ceiling=estimate.ceiling,
        control=estimate.control,
        hardest=hardest.origin if hardest else None,
        episodes=complexity.episodes if complexity else 0,
        cells={
            "total": len(statuses),
            "admissible": statuses.count("admissible"),
            "failed": statuses.count("failed"),
        },
        expert_runs={
            "total": sum(group.runs for group in experts),
            "failed": sum(group.failed for group in experts),
        },
        audit_runs={"total": estimate.audit_runs, "failed": estimate.failed_audit_runs},
        encoder=problem.encoder.name,
        decoder=problem.decoder.name,
        thresholds=(problem.task1.threshold, problem.task2.threshold),
        floors=(problem.task1.floor, problem.task2.floor),
        method=settings.method,
        learner=settings.learner,
        preset=settings.preset,
        seeds=settings.seeds,
        seed=settings.seed,
        alphas=settings.alphas,
        tolerance=settings.tolerance,
        iterations=settings.iterations,
        seconds=round(seconds, 1),
        machine={**devices.describe(), **{p: metadata.version(p) for p in RECORDED_PACKAGES}},
        _cell_rows=[
            cell_row(match, cell, estimate.audited.get(cell))
            for match, cell in zip(estimate.matches, estimate.cells, strict=True)
        ],
        _candidate_rows=[
            {"origin": each.origin, **_findings(each, estimate.audited.get(each))}
            for each in estimate.other_candidates
        ],
        _replays=replays.record(problem, estimate.wrapped) if estimate.wrapped else [],
        _policy=storage.store(estimate.wrapped) if estimate.wrapped else None,
    )


def cell_row(match: grid.Match, cell: Candidate, audited_gap: float | None) -> dict[str, Any]:
    point = match.point
    reached = None if cell.checkpoint is None else match.alphas[cell.checkpoint]
    return {
        "seed": point.seed,
        "alpha": reached if point.alpha is None else point.alpha,
        "adaptive": point.alpha is None,
        "start": "warm" if point.warm else "cold",
        **_findings(cell, audited_gap),
    }


def _findings(candidate: Candidate, audited_gap: float | None) -> dict[str, Any]:
    numbers = {
        "policy_score": candidate.score,
        "game_gap": candidate.own_gap,
        "audited_gap": math.nan if audited_gap is None else audited_gap,
    }
    known = {key: value if math.isfinite(value) else None for key, value in numbers.items()}
    return {"status": candidate.status, **known}
