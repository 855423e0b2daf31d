"""The result of training a policy on one task."""

import dataclasses
from typing import Annotated, Any

from rcjax.results import files, wording
from rcjax.results.recordings import Episodes
from rcjax.results.result import Displayed, Saved
from rcjax.results.stored_policy import IN_NPZ, Keeping, StoredPolicy
from rcjax.results.wording import amount


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Training(Displayed, Saved, Keeping):
    """The best policy of several training runs on one task. `train` makes these.

    Other functions take a `Training` wherever they take a policy.

    Example:
        >>> trained = rcjax.train("cartpole-up", preset="quick", progress=False)
        >>> trained.to_dict()["return"] > 195
        True

    Attributes:
        mean_return: the policy's mean return on new episodes. `to_dict` and `--json` call it
            `return`.
        interval: the 95% interval of that return, over `episodes` episodes.
        metrics: each metric's mean over those episodes, by its name.
        steps: how many environment steps the policy was trained for.
        learner: `"ppo"`, or `"sac"` if PPO was stuck and SAC did better.
        runs: how many training runs there were in `total`, and how many `failed` by diverging.
        constant_return: the return of the best constant action. `random_return` is that of random
            actions.
        curve: the steps and the mean return at each checkpoint of training, as in `to_dataframe`.
    """

    _document = "training.json"
    _adapted = False

    task: str
    mean_return: float
    interval: list[float]
    episodes: int
    metrics: dict[str, float | None] = dataclasses.field(default_factory=dict)
    steps: int
    learner: str
    runs: dict[str, int]
    still_improving: bool
    threshold: float | None
    constant_return: float | None
    random_return: float | None
    curve: list[list[float]]
    notes: list[str]
    budget: dict[str, Any]
    preset: str
    seed: int
    seconds: float
    machine: dict[str, str | int]
    _policy: Annotated[StoredPolicy, IN_NPZ] = dataclasses.field(compare=False)
    _episodes: Episodes = dataclasses.field(default_factory=list, compare=False)
    _section = "training"

    def to_dict(self) -> dict[str, Any]:
        return {key.removeprefix("mean_"): x for key, x in super().to_dict().items()}

    def _tables(self) -> dict[str, files.Rows]:
        return {"curve": [["steps", "return"], *self.curve]}

    def _findings(self) -> list[str]:
        return [
            f"On {self.task} the trained policy returns {amount(self.mean_return)} (95% interval "
            f"{wording.amounts_between(self.interval)}).",
            f"The best constant action returns {amount(self.constant_return)}, and random actions "
            f"{amount(self.random_return)}.",
            f"The policy is the best of {self.runs['total']} training runs"
            + (f", of which {self.runs['failed']} diverged." if self.runs["failed"] else "."),
        ]

    def _metrics(self) -> wording.Table:
        return wording.metrics_table({"mean": self.metrics})

    def __repr__(self) -> str:
        return "\n".join([*self._findings(), *wording.aligned(self._metrics()), *self.notes])
