"""The result of checking one written reduction."""

import dataclasses
from collections.abc import Callable
from typing import Any

from rcjax.results import wording
from rcjax.results.result import Saved

# More policies than this are counted, and not listed.
LISTED = 12


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Verification(Saved):
    """Whether an encoder and a decoder carry policies from task 2 to task 1. `verify` makes these.

    Example:
        >>> push = lambda seen: jnp.where(seen @ jnp.array([0.1, 0.5, 5.0, 1.0]) > 0, 2, 1)
        >>> result = rcjax.verify("cartpole-up", "cartpole-up", policies=push, progress=False)
        >>> result.to_dict()["task1"]
        'cartpole-up'

    Attributes:
        verdict: `"holds"`, `"fails"` or `"undecided"`. A reduction that fails says nothing of
            other encoders and decoders.
        gap: the share of task 1's threshold that the hardest admissible policy loses.
        policies: for each, its name or origin as `policy`, its `status`, its `score` and
            `return` on task 2 and, if it is admissible, its `gap` and `adapted_return` on task 1.
        budget: with `experts`, `notes` and `returns`, as in `Comparison`.
        hardest_policy: as a function from task 2's observation to its action. It is not stored.
    """

    _document = "verification.json"

    task1: str
    task2: str
    verdict: str
    gap: float | None
    interval: tuple[float, float] | None
    reason: str
    policies: list[dict[str, Any]]
    encoder: str
    decoder: str
    thresholds: tuple[float | None, float | None]
    floors: tuple[float, float]
    tolerance: float
    preset: str
    seed: int
    seconds: float
    machine: dict[str, str | int]
    budget: dict[str, Any] | None
    experts: list[dict[str, Any]]
    notes: list[str]
    returns: dict[str, float | None] | None
    hardest_policy: Callable | None = dataclasses.field(default=None, compare=False, repr=False)

    def __repr__(self) -> str:
        statuses = [row["status"] for row in self.policies]
        lines = [
            f"{self.task1} to {self.task2}, by encoder {self.encoder} and decoder {self.decoder}",
            f"{self.verdict}: {self.reason}",
            f"The largest gap {wording.stated(self.gap, self.interval)}.",
            *wording.aligned(wording.returns_table(vars(self))),
            *wording.budget_line(self.budget),
            f"Policies: {len(statuses)} tried, {statuses.count('admissible')} admissible, "
            f"{statuses.count('failed')} failed.",
        ]
        if None in self.thresholds:
            lines[:3] = [f"{lines[0]}. {self.reason}"]
        for row in self.policies if len(statuses) <= LISTED else []:
            numbers = [
                f"{key} {wording.with_return(row[key], row.get(raw))}"
                for key, raw in (("score", "return"), ("gap", "adapted_return"))
                if row[key] is not None
            ]
            lines.append(f"  {row['policy']}: {', '.join([row['status'], *numbers])}")
        return "\n".join([*lines, *self.notes])
