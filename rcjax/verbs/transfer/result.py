"""The result of carrying one policy to another task."""

import dataclasses
from typing import Annotated, Any

import numpy as np

from rcjax.results import files, wording
from rcjax.results.recordings import Episodes
from rcjax.results.result import Displayed, Saved
from rcjax.results.stored_policy import IN_NPZ, Keeping, StoredPolicy
from rcjax.results.wording import amount, share

WIDEST_PRINTED = 12
_TAKES = {"encoder": "the target's observation", "decoder": "the policy's action"}
_ROLES = {
    "source": "on the source",
    "unadapted": "on the target",
    "repaired": "on the target, adapted",
    "repaired_on_source": "on the source, adapted",
}
_COLUMNS = ("space", "gap", "low", "high", "return", "random_gap", "random_return")


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Transfer(Displayed, Saved, Keeping):
    """How well one policy does on a target task with each adapter. `transfer` makes these.

    A gap is the share of success on the target that the policy loses. It is about this one policy,
    so it is not C. `to_dataframe` has one row for each rung of the ladder of adapters.

    Example:
        >>> push = lambda seen: jnp.where(seen @ jnp.array([0.1, 0.5, 5.0, 1.0]) > 0, 2, 1)
        >>> tasks = "cartpole-up", "cartpole-up,gravity=12"
        >>> rcjax.transfer(push, *tasks, ladder="identity", progress=False).adapters[0]["gap"]
        0.0

    Attributes:
        source_return: the policy's mean return on its source, over `episodes` episodes.
        source_threshold: the source's threshold, if it states one.
        adapted_source_return: the mean return on the source with the saved adapter. It is None if
            that adapter changes nothing, or if the tasks' observation or action spaces differ.
        random_return: the mean return of a policy with random weights on the source.
        adapters: for each rung, its `space`, `gap`, `interval` and `return`, and its training
            `runs`. `random_gap` and the like are the same figures for the random policy. `observer`
            says whether the adapter is an observer. A gap is None if every adapter diverged, or if
            the target has no `threshold`. The random policy's figures are None on a rung that was
            not searched.
        smallest: the first function space whose gap has its interval below `margin`, if any.
        saved: the function space of the adapter that `load_policy` gives. It is `smallest`, or else
            the best.
        matrices: the `matrix` and the `offset` of the saved `encoder` and `decoder`, in the tasks'
            own units, if they are affine and continuous. `entries` names their rows, if the tasks
            have names for them.
        metrics: each metric's means, as `{name: {role: mean}}`. The roles are `source`, `unadapted`
            and `repaired` (both on the target), and `repaired_on_source`. `metric_episodes` says
            how many episodes each role played.
        budget: as in `Comparison`, and so are `experts` and `notes`.
    """

    _document = "transfer.json"

    policy: str
    source: str
    target: str
    source_return: float
    source_interval: tuple[float, float]
    source_threshold: float | None
    random_return: float | None
    episodes: int
    adapters: list[dict[str, Any]]
    smallest: str | None
    saved: str | None
    margin: float
    threshold: float | None
    threshold_source: str | None
    floor: float
    expert_runs: dict[str, int]
    preset: str
    seed: int
    seconds: float
    machine: dict[str, str | int]
    budget: dict[str, Any] | None
    experts: list[dict[str, Any]]
    notes: list[str]
    matrices: dict[str, dict[str, list]]
    _policy: Annotated[StoredPolicy | None, IN_NPZ] = dataclasses.field(compare=False)
    metrics: dict[str, dict[str, float | None]] = dataclasses.field(default_factory=dict)
    metric_episodes: dict[str, int] = dataclasses.field(default_factory=dict)
    adapted_source_return: float | None = None
    entries: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    _episodes: Episodes = dataclasses.field(default_factory=list, compare=False)
    _section = "transfer"

    def _tables(self) -> dict[str, files.Rows]:
        rows = [
            {**row, **dict(zip(("low", "high"), row["interval"] or (), strict=False))}
            for row in self.adapters
        ]
        return {"adapters": files.tabled(rows, _COLUMNS)}

    def _findings(self) -> list[str]:
        enough = [row for row in self.adapters if row["space"] == self.smallest]
        if self.threshold is None:
            found = [wording.no_threshold([self.target], "--expert")]
        elif self.smallest is None:
            found = [f"No adapter was found with which {self.policy} surely solves {self.target}."]
        elif any(row["encoder"] == row["decoder"] == "identity" for row in enough):
            found = [f"{self.policy} solves {self.target} with no adapter."]
        else:
            found = [
                f"The smallest adapter with which {self.policy} solves {self.target} is "
                f"{self.smallest}."
            ]
        for row in enough:
            if row["observer"]:
                found.append(
                    "That adapter is an observer: it was fitted, without rewards, to rebuild the "
                    "observation that the source would give."
                )
            if row["random_gap"] is not None and row["random_gap"] < self.margin:
                found.append(
                    "A random policy succeeds with such an adapter too, so the adapter may do all "
                    "the work."
                )
        if skipped := _unsearched(self.adapters):
            found.append(
                f"No search was needed for the larger adapters ({', '.join(skipped)}), so they "
                "repeat the smaller one's figures."
            )
        found.append(
            f"On its source, {self.source}, the policy returns {amount(self.source_return)} "
            f"(95% interval {wording.amounts_between(self.source_interval)})."
        )
        if self.random_return is not None and self.source_return <= self.random_return:
            found.append(
                "A random policy does as well there. If yours did better in training, check "
                "its actions= and stats= options."
            )
        elif self.source_threshold is not None and self.source_interval[1] < self.source_threshold:
            found.append(
                f"That is below the source's threshold of {amount(self.source_threshold)}."
            )
        if self.adapted_source_return is not None:
            earned = amount(self.adapted_source_return)
            found.append(f"Back on the source, the adapted policy returns {earned}.")
        if diverged := [row["space"] for row in self.adapters if row["return"] is None]:
            found.append(
                f"With {' and '.join(diverged)}, {self.target} gave values that are not "
                "finite (NaN); run `rcjax check` on it."
            )
        runs = {"adapter": [row["runs"] for row in self.adapters], "expert": [self.expert_runs]}
        for kind, counts in runs.items():
            if failed := sum(each["failed"] for each in counts):
                found.append(f"{failed} {kind} runs diverged.")
        return found

    def _equations(self) -> list[str]:
        """Each affine map, with a line for each number that it gives."""
        return [line for role in self.matrices for line in self._equation(role)]

    def _equation(self, role: str) -> list[str]:
        matrix, offsets = np.array(self.matrices[role]["matrix"]), self.matrices[role]["offset"]
        is_diagonal = any(x[role] == "diagonal" for x in self.adapters if x["space"] == self.saved)
        if is_diagonal and (matrix.diagonal() == 1).all() and not any(offsets):
            return [f"The {role} changes nothing."]
        if is_diagonal:
            matrix, formula = matrix.diagonal()[:, None], "gain *"
        elif matrix.shape[1] > WIDEST_PRINTED:
            return [f"The {role}'s matrix is in `matrices`, in transfer.json."]
        else:
            formula = "matrix @"
        rows = zip(matrix, offsets, strict=True)
        table = [[*(f"{x: .3f}" for x in row), "|", f"{offset: .3f}"] for row, offset in rows]
        table.insert(0, [" gain" if is_diagonal else " matrix", *[""] * len(matrix.T), " offset"])
        if names := self.entries.get(role):
            table = [[name, *row] for name, row in zip(["", *names], table, strict=True)]
        heading = f"The {role} is {formula} {_TAKES[role]} + offset, clipped to its bounds:"
        return [heading, *wording.aligned(table)]

    def _metrics(self) -> wording.Table:
        roles = self.metric_episodes
        columns = {_ROLES[x]: {name: by.get(x) for name, by in self.metrics.items()} for x in roles}
        table = wording.metrics_table(columns)
        return table and [*table, ["episodes", *(f"{count:,}" for count in roles.values())]]

    def _scale(self) -> wording.Table:
        found: dict[str, Any] = {
            "thresholds": [self.threshold],
            "floors": [self.floor],
            "experts": self.experts,
        }
        found["threshold_sources"] = [*filter(None, [self.threshold_source])]
        [entries] = wording.scales(found, [self.target])
        rows = zip(wording.SCALE, entries, strict=True)
        return [["", "on the target"], *([name, entry] for name, entry in rows if entry != "–")]

    def __repr__(self) -> str:
        header = ["adapter", "gap", "95% interval", "return", "gap with a random policy"]
        rows = [
            [
                row["space"],
                share(row["gap"]),
                wording.shares_between(row["interval"]),
                amount(row["return"]),
                wording.with_return(row["random_gap"], row["random_return"]),
            ]
            for row in self.adapters
        ]
        lines = [*self._findings(), *wording.aligned([header, *rows])]
        if self.threshold is not None:
            lines.append(
                f"Success on the target is a return of {self._scale()[1][1]}. The gap is 0 at that "
                f"return, and 1 at a return of {amount(self.floor)}. A gap that is surely below "
                f"{self.margin:g} counts as solved."
            )
        if any(value != 0 for each in self.metrics.values() for value in each.values()):
            lines += wording.aligned(self._metrics())
        lines += [*self._equations(), *self.notes]
        return "\n".join(lines)


def _unsearched(rows: list[dict[str, Any]]) -> list[str]:
    """The rungs that only repeat the return of a smaller one, which they contain."""
    found = []
    for place, row in enumerate(rows):
        smaller = {each["return"] for each in rows[:place]} - {None}
        if row["return"] in smaller and row["random_return"] is None and not row["runs"]["total"]:
            found.append(row["space"])
    return found
