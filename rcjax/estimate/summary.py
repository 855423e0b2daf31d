"""An estimate as plain data, which can be shown and stored without JAX."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from rcjax.estimate import advice, grid
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.findings import Estimate
from rcjax.estimate.learning import evaluation
from rcjax.estimate.settings import Settings


def answer(estimate: Estimate) -> dict[str, Any]:
    """What was found for one pair of tasks in one pair of function spaces."""
    problem, complexity, hardest = estimate.problem, estimate.complexity, estimate.hardest
    statuses = [cell.status for cell in estimate.cells]
    returns = {"hardest": hardest, "adapted": complexity, "constant": problem.ceiling}
    earned = {key: known(each.mean_return) if each else None for key, each in returns.items()}
    if not problem.is_graded:
        earned["constant"] = known(problem.first.constant_return().mean)
    return {
        "complexity": complexity.gap if complexity else None,
        "interval": complexity.interval if complexity else None,
        "bounds": estimate.bounds,
        "exhaustive": estimate.exhaustive,
        "verdict": estimate.verdict.name,
        "basis": estimate.verdict.basis,
        "reason": estimate.verdict.reason,
        "cause": estimate.cause,
        "ordinary_gap": estimate.ordinary_gap,
        "trivial": estimate.trivial,
        "affine": _as_stored(estimate.affine) if estimate.affine else None,
        "search_noise": estimate.search_noise,
        "ceiling": problem.ceiling.gap if problem.ceiling else None,
        "control": estimate.control,
        "observer": estimate.observer,
        "hardest": hardest.origin if hardest else None,
        "returns": earned,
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


def rung_row(space: str, estimate: Estimate) -> dict[str, Any]:
    return {"space": space, **_as_stored(estimate)}


def _as_stored(estimate: Estimate) -> dict[str, Any]:
    """With lists, as JSON gives them back."""
    row = answer(estimate)
    return row | {key: row[key] and list(row[key]) for key in ("interval", "bounds")}


def budget(settings: Settings, profiles: Sequence[TaskProfile]) -> dict[str, Any]:
    """As it was resolved. Episodes are those of the first task."""
    effort, task = settings.effort, profiles[0].unscaled
    is_own = "learner" in settings.own_parts
    return {
        "preset": settings.preset,
        "variant": "warm-start" if effort.warm_start else "from-scratch",
        "why": settings.why,
        "expert_steps": [profile.expert_steps for profile in profiles],
        "episodes": evaluation.played(task, settings.episodes(task)),
        "iterations": settings.iterations,
        "restarts": effort.restarts,
        "policy_space": profiles[-1].effort.policy_space.name,
        "expert_learner": [dict(vars(profile.effort.expert_learner)) for profile in profiles],
        "game_learner": {} if is_own else dict(vars(settings.game_learner)),
        "audit_learner": dict(vars(effort.audit_learner)),
    }


def experts(profiles: Iterable[TaskProfile]) -> list[dict[str, Any]]:
    """For each task whose experts were needed."""
    return [
        {
            "task": profile.name,
            "return": known(profile.measure_expert().mean),
            "steps": profile.experts.steps,
            "learner": None if profile.expert else profile.experts.learner,
            "still_improving": profile.experts.still_improving,
            "given": profile.expert.name if profile.expert else None,
        }
        for profile in with_bases(profiles)
        if profile.experts
    ]


def expert_runs(profiles: Iterable[TaskProfile]) -> dict[str, int]:
    groups = [group for profile in with_bases(profiles) for group in profile.trained]
    return {
        "total": sum(group.runs for group in groups),
        "failed": sum(group.failed for group in groups),
    }


def notes(estimate: Estimate, *, flags: bool = False) -> list[str]:
    problem = estimate.problem
    names = problem.first.name, problem.second.name
    found = [
        *advice.on_task(
            problem.first,
            problem.scales[0],
            "--expert1" if flags else None,
            is_moot=estimate.verdict.name == "reduces" or bool(problem.lacks_memory),
        ),
        *advice.on_task(problem.second, problem.scales[1], "--expert2" if flags else None),
        *advice.on_thresholds(names, problem.scales, flags=flags),
    ]
    return [*dict.fromkeys(found)]


def cell_row(
    game: grid.PlayedGame, cell: Candidate, audited: tuple[float, float] | None
) -> dict[str, Any]:
    point = game.point
    reached = None if cell.checkpoint is None else game.alphas[cell.checkpoint]
    return {
        "seed": point.seed,
        "alpha": reached if point.alpha is None else point.alpha,
        "adaptive": point.alpha is None,
        "start": "warm" if point.warm else "cold",
        **findings(cell, audited),
    }


def findings(candidate: Candidate, audited: tuple[float, float] | None) -> dict[str, Any]:
    audited_gap, audited_return = audited or (math.nan, math.nan)
    numbers = {
        "policy_score": candidate.score,
        "game_gap": candidate.own_gap,
        "audited_gap": audited_gap,
        "policy_return": candidate.mean_return,
        "game_return": candidate.own_return,
        "audited_return": audited_return,
    }
    return {"status": candidate.status, **{key: known(each) for key, each in numbers.items()}}


def with_bases(profiles: Iterable[TaskProfile]) -> list[TaskProfile]:
    profiles = [*profiles]
    return [*dict.fromkeys([*profiles, *(each.base for each in profiles if each.base)])]


def known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
