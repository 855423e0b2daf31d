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
    """C of task 1 relative to task 2, with all that defines it. `compare` and `load` make these.

    `to_dataframe` has one row for each cell of the game.

    Example:
        >>> result = rcjax.compare("cartpole-up", "cartpole-down", preset="quick", progress=False)
        >>> result.complexity > 0.7, result.basis
        (True, 'bound')

    Attributes:
        complexity: C, in [0, 1]; None without a threshold or an admissible policy.
        interval: its 95% interval. It covers the noise of episodes and the `search_noise`.
        verdict: `"reduces"`, `"does-not-reduce"` or `"undecided"`.
        basis: `"bound"` if bounds settle C up to sampling error, else `"search"`.
        reason: one sentence on why.
        cause: why task 1 does not reduce: `"constant"`, `"actions"`, `"nonlinearity"`, `"memory"`
            or `"detection"`; None if it reduces, or if no obstacle was found.
        ordinary_gap: the largest gap that the audit left around task 2's plainly trained experts;
            None if it needed none of them.
        trivial: whether it reduces, and an untrained policy can be wrapped as well.
        affine: if it is trivial in the default spaces, the `complexity`, `verdict`, `cause` and
            the rest with affine adapters; else None.
        search_noise: how far apart the gaps lay that repeated searches left, if C rests on one.
        ceiling: the gap of task 1's best constant action; None if G lacks the constants.
        control: the gap that the audit left around task 1's own expert; None if not needed.
        observer: if one was fitted, how many of the admissible `policies` it `served`.
        hardest: where the hardest policy came from.
        cells: how many of the game's cells there were in `total`, `admissible` and `failed`.
        ladder: for each rung that was asked for, its `space`, its `complexity` and the rest.
        smallest_reducing: the first rung's space in which task 1 reduces, if any.
        bounds: C surely lies between these, sampling error included.
        exhaustive: whether every adapter was tried on the hardest policy. Only the search for
            policies can then err, so `complexity` is a lower bound.
        budget: what the run could spend, with the `variant` of the estimator that ran and `why`.
        experts: for each task that needed one, the `task`, the expert's `return`, its training
            `steps`, whether it was `still_improving`, and its name if it was `given`.
        threshold_sources: for each task `"given"`, `"expert"`, a better `"policy"`, `"shared"` by
            both tasks, or `"none"` if nothing clearly beat a constant action.
        floor_sources: for each task `"given"`, `"default"`, or the return of `"random"` actions.
        returns: the mean returns of the `hardest` policy on task 2, of it `adapted` to task 1, and
            of task 1's best `constant` action.
        notes: warnings and advice, in whole sentences.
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
        lines = [
            f"C({self.task1} / {self.task2}) {wording.answer(vars(self))}",
            f"{self.verdict} (by {self.basis}): {self.reason}",
            *wording.explanation(vars(self), self.task1, self.task2),
            *wording.certainty(vars(self)),
            *wording.observed(self.observer),
            *wording.aligned(wording.returns_table(vars(self))),
            *wording.budget_line(self.budget),
            f"Encoder {self.encoder}, decoder {self.decoder}.",
            "Cells: {total} played, {admissible} admissible, {failed} failed.".format(**self.cells),
        ]
        if None in self.thresholds:
            lines[:2] = [f"{lines[0]}. {self.reason}"]
        for kind, runs in (("Expert", self.expert_runs), ("Audit", self.audit_runs)):
            if runs["failed"]:
                lines.append(f"{kind} runs: {runs['failed']} of {runs['total']} failed.")
        width = max((len(rung["space"]) for rung in self.ladder), default=0)
        for rung in self.ladder:
            value = wording.answer(rung)
            failed = rung["cells"]["failed"] + rung["audit_runs"]["failed"]
            failures = f" ({failed} runs failed)" if failed else ""
            said = f"{wording.qualified(rung)}{failures}"
            lines.append(f"  {rung['space']:{width}}  C {value}: {said}")
        if any(map(wording.is_lower_bound, self.ladder)) and wording.EPISODES_ONLY not in lines:
            lines.append(wording.LOWER_BOUNDS)
        if self.ladder:
            lines.append(f"The smallest rung that reduces: {self.smallest_reducing or 'none'}.")
        return "\n".join([*lines, *self.notes])
