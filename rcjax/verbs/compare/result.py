"""The result of a comparison."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any

from rcjax.results import codec, files, folder, wording
from rcjax.results.recordings import Episodes
from rcjax.results.result import Displayed, Saved
from rcjax.results.stored_policy import IN_NPZ, Keeping, StoredPolicy

CURVES = "curves.json"
CELL_COLUMNS = (
    *("seed", "alpha", "adaptive", "start", "status", "policy_score", "game_gap", "audited_gap"),
    *("policy_return", "game_return", "audited_return"),
)


def _write_curves(place: Path, curves: dict[str, Any]) -> bool:
    files.write(place / CURVES, json.dumps(curves, allow_nan=False))
    return True


_IN_JSON = codec.Part(_write_curves, lambda place, _: json.loads((place / CURVES).read_bytes()))


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Displayed, Saved, Keeping):
    """The relative complexity C of two tasks, with its evidence. `compare` and `load` make these.

    A policy is admissible if it solves task 2. A gap is the share of success that a wrapped policy
    loses on task 1, and the audit is the search for the adapter with the least gap. A cell is one
    game, at one seed and one alpha. `to_dataframe` has one row for each cell.

    Example:
        >>> result = rcjax.compare("cartpole-up", "cartpole-down", preset="quick", progress=False)
        >>> result.complexity > 0.7, result.basis
        (True, 'bound')

    Attributes:
        complexity: C, from 0 to 1. It is None if a task has no threshold or no policy is
            admissible.
        interval: the 95% interval of C. It covers the noise of episodes and the `search_noise`.
        verdict: `"reduces"`, `"does-not-reduce"` or `"undecided"`.
        basis: `"bound"` if bounds settle C up to sampling error, and otherwise `"search"`.
        reason: why the verdict is as it is.
        cause: why task 1 does not reduce: `"constant"`, `"actions"`, `"nonlinearity"`, `"memory"`
            or `"detection"`. It is None if task 1 reduces, or if no obstacle was found.
        ordinary_gap: the largest gap that the audit left around task 2's ordinary experts. It is
            None if the answer did not need them.
        trivial: whether task 1 reduces even with an untrained policy, so that the adapter does all
            the work.
        affine: the `complexity`, `verdict`, `cause` and so on with affine adapters, if the answer
            is trivial with the default adapters. Otherwise it is None.
        search_noise: how much the gaps of repeated searches differed, if C rests on a search.
        ceiling: the gap of task 1's best constant action, which C cannot exceed. It is None if no
            decoder can be constant.
        control: the gap that the audit left in its control experiment, around task 1's own expert.
            It is None if that experiment was not run.
        observer: if an observer was fitted, how many of the admissible `policies` it `served`.
        hardest: where the hardest policy came from.
        cells: how many games there were in `total`, how many were `admissible`, and how many
            `failed` by diverging.
        ladder: for each rung of the ladder, its `space`, its `complexity` and so on.
        smallest_reducing: the smallest function space of the ladder in which task 1 reduces, if
            any.
        bounds: a lower and an upper bound on C, which hold whatever the searches missed.
        exhaustive: whether every adapter was tried on the hardest policy. If so, `complexity` is a
            lower bound.
        budget: how much work the run was allowed. Its `variant` says whether it started warm, and
            `why` gives the reason.
        experts: for each task that needed an expert, the `task`, the expert's `return`, its
            training `steps`, whether it was `still_improving`, and its name if it was `given`.
        threshold_sources: where each task's threshold came from: `"given"`, `"expert"`, a better
            `"policy"`, `"shared"` by both tasks, or `"none"` if nothing clearly beat a constant
            action.
        floor_sources: where each task's floor came from: `"given"`, `"default"`, or the return of
            `"random"` actions.
        returns: the mean returns of the `hardest` policy on task 2, of that policy `adapted` to
            task 1, and of task 1's best `constant` action.
        notes: warnings and advice.
    """

    _document = folder.RESULT

    task1: str
    task2: str
    complexity: float | None
    interval: tuple[float, float] | None
    verdict: str
    basis: str
    reason: str
    cause: str | None = None
    ordinary_gap: float | None = None
    trivial: bool | None = None
    affine: dict[str, Any] | None = None
    search_noise: float | None = None
    ceiling: float | None
    control: float | None
    observer: dict[str, int] | None
    hardest: str | None
    episodes: int
    cells: dict[str, int]
    expert_runs: dict[str, int]
    audit_runs: dict[str, int]
    encoder: str
    decoder: str
    thresholds: tuple[float | None, float | None]
    floors: tuple[float, float]
    method: str
    learner: str
    rule: str = "alternating"
    preset: str
    seeds: int
    seed: int
    alphas: tuple[float, ...]
    tolerance: float
    iterations: int
    seconds: float
    machine: dict[str, str | int]
    ladder: tuple[dict[str, Any], ...]
    smallest_reducing: str | None
    bounds: tuple[float, float] | None
    exhaustive: bool
    budget: dict[str, Any] | None
    experts: tuple[dict[str, Any], ...]
    threshold_sources: tuple[str, str] | None
    floor_sources: tuple[str, str] | None
    returns: dict[str, float | None] | None
    notes: tuple[str, ...]
    _cells: list[dict[str, Any]]
    _candidates: list[dict[str, Any]]
    _curves: Annotated[dict[str, list[dict[str, Any]]], _IN_JSON]
    _episodes: Episodes = dataclasses.field(compare=False)
    _policy: Annotated[StoredPolicy | None, IN_NPZ] = dataclasses.field(compare=False)
    _section = "comparison"

    def _tables(self) -> dict[str, files.Rows]:
        return {"cells": files.tabled(self._cells, CELL_COLUMNS)}

    def __repr__(self) -> str:
        found = vars(self)
        lines = [
            f"C({self.task1} / {self.task2}) {wording.answer(found)}",
            f"{self.verdict} (by {self.basis}): {wording.reason(found, self.task1, self.task2)}",
            *wording.caveat(found),
            *wording.explanation(found, self.task1, self.task2),
            *wording.in_returns(found),
            *wording.observed(self.observer),
            wording.conditions(found),
            *wording.left_out(self.cells),
        ]
        if None in self.thresholds:
            lines = [f"{lines[0]}. {self.reason}", *wording.left_out(self.cells)]
        for kind, runs in (("expert", self.expert_runs), ("audit", self.audit_runs)):
            if runs["failed"]:
                lines.append(f"Of {runs['total']} {kind} runs, {runs['failed']} diverged.")
        if self.ladder:
            lines.append(f"The smallest rung that reduces: {self.smallest_reducing or 'none'}.")
        width = max((len(rung["space"]) for rung in self.ladder), default=0)
        for rung in self.ladder:
            failed = rung["cells"]["failed"] + rung["audit_runs"]["failed"]
            said = wording.qualified(rung) + (f" ({failed} runs diverged)" if failed else "")
            lines.append(f"  {rung['space']:{width}}  C {wording.answer(rung)}: {said}")
        if any(map(wording.is_lower_bound, self.ladder)) and wording.EPISODES_ONLY not in lines:
            lines.append(wording.LOWER_BOUNDS)
        return "\n".join([*lines, *self.notes])
