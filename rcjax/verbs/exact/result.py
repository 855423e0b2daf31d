"""The exact answer for two finite tasks."""

import dataclasses

from rcjax.results.result import Saved


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class ExactComparison(Saved):
    """The exact C of two finite tasks, with the hardest policy. `exact` makes these.

    Example:
        >>> tables = {"initial": [1], "transition": [[[1], [1]]], "reward": [[0, 1]]}
        >>> task = rcjax.finite_task(horizon=1, **tables)
        >>> rcjax.exact(task, task).verdict
        'reduces'

    Attributes:
        complexity: C, in [0, 1].
        verdict: `"reduces"` or `"does-not-reduce"`, by the same margin as in `compare`.
        hardest_policy: an action of task 2 for each of its observations.
        best_encoder: an observation of task 2 for each observation of task 1.
        best_decoder: an action of task 1 for each action of task 2.
        policies: how many policies task 2 has in `total`, and how many are `admissible`.
    """

    _document = "exact.json"

    task1: str
    task2: str
    complexity: float
    verdict: str
    hardest_policy: list[int]
    best_encoder: list[int]
    best_decoder: list[int]
    policies: dict[str, int]
    encoder: str
    decoder: str
    thresholds: tuple[float, float]
    floors: tuple[float, float]
    tolerance: float
    method: str = "exact"

    def __repr__(self) -> str:
        return (
            f"C({self.task1} / {self.task2}) = {self.complexity:.6g}, exactly: {self.verdict}\nOf "
            f"the {self.policies['admissible']:,} policies that solve {self.task2}, the hardest "
            f"to reuse takes the actions {self.hardest_policy}. It does best with encoder "
            f"{self.best_encoder} and decoder {self.best_decoder}.\nThe answer is for "
            f"{self.encoder} encoders, {self.decoder} decoders, and the thresholds "
            f"{self.thresholds[0]:.6g} and {self.thresholds[1]:.6g}."
        )
