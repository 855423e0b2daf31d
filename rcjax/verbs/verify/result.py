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
        gap: the largest share of success on task 1 that a policy which solves task 2 loses.
        policies: for each policy, its name or origin as `policy`, its `status`, its `score` and
            `return` on task 2 and, if it is admissible, its `gap` and `adapted_return` on task 1.
        budget: as in `Comparison`, and so are `experts`, `notes` and `returns`.
        hardest_policy: the policy with the largest gap, as a function from task 2's observation to
            its action. It is not saved with the result.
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
            f"{self.verdict}: {self.reason}",
            f"Task 1 is {self.task1} and task 2 is {self.task2}, with the encoder {self.encoder} "
            f"and the decoder {self.decoder}.",
            f"The largest gap on task 1 {wording.stated(self.gap, self.interval, 'is')}.",
            *wording.aligned(wording.returns_table(vars(self), "the given adapter")),
            f"Of {len(statuses)} policies that were tried, {statuses.count('admissible')} solve "
            f"task 2 and {statuses.count('failed')} diverged.",
        ]
        if None in self.thresholds:
            lines[:3] = self.reason, lines[1]
        for row in self.policies if len(statuses) <= LISTED else []:
            numbers = [
                f"{key} {wording.with_return(row[key], row.get(raw))}"
                for key, raw in (("score", "return"), ("gap", "adapted_return"))
                if row[key] is not None
            ]
            lines.append(f"  {row['policy']}: {', '.join([row['status'], *numbers])}")
        return "\n".join([*lines, *self.notes])
