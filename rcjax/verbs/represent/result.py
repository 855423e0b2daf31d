"""The result of `represent`."""

import dataclasses
from typing import Any

from rcjax.results import files, wording
from rcjax.results.result import Displayed, Saved

TARGETS = ("model", "reward", "value", "policy")
MEASURES = {
    "relative_error": "error / second moment (the paper's)",
    "unexplained": "error / variance",
    "unsquared_error": "error / mean norm (the authors' code)",
}
VALUES = {
    "sac": "the SAC agent's critic",
    "actor-critic": "the critic of a PPO agent",
    "monte-carlo": "Monte Carlo returns of the SAC agent's actor, less their sampling variance",
    "exact": "the exact Q* at the first step",
    "returns": "the log's own returns, whose noise no network can explain",
}
ByTarget = dict[str, float | None]


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Representation(Displayed, Saved):
    """How well networks fit each of `model`, `reward`, `value` and `policy`, on held-out episodes.

    Each measure maps those targets to a mean over seeds, or to None where it is undefined.
    `to_dataframe` has one row for each size and target, where the linear fit has depth 0.

    Example:
        >>> "model" in rcjax.represent("parity,n=4", preset="quick", progress=False).unexplained
        True

    Attributes:
        relative_error: the mean squared error over the target's second moment: the paper's measure.
        unexplained: that error over the variance; for the model, of each change in the state.
        unsquared_error: that error over the target's mean norm, as in the authors' code.
        intervals: for each measure and target, the 95% interval over seeds.
        linear: for each measure and target, what a linear fit leaves.
        depth: with `width`, the size that those errors are for: 2×32, or else the largest.
        sizes: the same errors for each size, and `curves` of [mean, low, high] by epoch.
        value: which value function was fitted.
        agent_length: the mean steps of the agent's episodes, when it acts without noise.
        valued: how many of the transitions have a value.
        fits: how many networks were fitted in `total`, and how many `failed` by diverging.
    """

    _document = "representation.json"

    source: str
    transitions: int
    episodes: int
    relative_error: ByTarget
    unexplained: ByTarget
    unsquared_error: ByTarget
    intervals: dict[str, dict[str, list[float] | None]]
    linear: dict[str, ByTarget]
    depth: int
    width: int
    value: str
    discount: float
    agent_return: float | None
    agent_length: float | None = None
    agent_steps: int | None
    held_out: int
    valued: int
    fits: dict[str, int]
    notes: list[str]
    preset: str
    seeds: int
    seed: int
    seconds: float
    machine: dict[str, str | int]
    sizes: list[dict[str, Any]]

    def _tables(self) -> dict[str, files.Rows]:
        return {"errors": files.tabled(self._errors())}

    def _errors(self) -> list[dict[str, Any]]:
        return [
            {
                "depth": size["depth"],
                "width": size["width"],
                "target": target,
                **{measure: size[measure][target] for measure in MEASURES},
            }
            for size in ({"depth": 0, "width": 0, **self.linear}, *self.sizes)
            for target in TARGETS
        ]

    def _finding(self) -> str:
        data = f"{self.source} ({self.transitions:,} transitions in {self.episodes:,} episodes)"
        errors = {name: x for name in TARGETS if (x := self.unexplained.get(name)) is not None}
        if not errors:
            return f"Nothing could be fitted in {data}."
        worst = max(errors, key=errors.__getitem__)
        return (
            f"In {data}, a {self.depth}×{self.width} network fits the {worst} worst. Its error on "
            f"held-out data is {shown(errors[worst])} of the {worst}'s variance."
        )

    def _remarks(self) -> list[str]:
        remarks = [f"The value that was fitted is {VALUES[self.value]}."] if self.valued else []
        if self.agent_return is not None:
            remarks.append(f"The agent that collected the data returns {self.agent_return:,.6g}.")
        if self.fits["failed"]:
            remarks.append(
                "{failed} of {total} fits diverged, and count in no mean.".format(**self.fits)
            )
        return remarks

    def __repr__(self) -> str:
        rows = {"linear": self.linear} | {"{depth}×{width}".format(**x): x for x in self.sizes}
        table = [
            [measure, size, *(shown(row[measure][target]) for target in TARGETS)]
            for measure in ("unexplained", "relative_error")
            for size, row in rows.items()
        ]
        lines = wording.aligned([["measure", "network", *TARGETS], *table])
        return "\n".join([self._finding(), *lines, *self._remarks(), *self.notes])


def shown(error: float | None) -> str:
    return "–" if error is None else f"{error:.1e}" if 0 < error < 0.01 else f"{error:.3f}"
