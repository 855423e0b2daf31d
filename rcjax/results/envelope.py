"""Where some policies solve the variants of a task."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rcjax.results import envelope_wording, files, folder
from rcjax.results.result import Displayed, Saved

if TYPE_CHECKING:
    import pandas as pd

EPISODES = "episodes.npz"
# So many policies, the best first, have their regions and their episodes drawn.
DRAWN = 6


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Envelope(Displayed, Saved):
    """How far a task's options can move before each policy fails. `envelope` makes these.

    Lists follow the order of `policies`. A return is None where an episode diverged. Without a
    threshold there are only returns, and the ranking, shares, limits and failures are None.

    Example:
        >>> push = lambda seen: jnp.where(seen @ jnp.array([0.1, 0.5, 5.0, 1.0]) > 0, 2, 1)
        >>> options = {"vary": "force=0,10", "preset": "quick", "progress": False}
        >>> found = rcjax.envelope("cartpole-up", policies=push, **options)
        >>> found.shares, found.failures
        ([0.5], ['cartpole-up,force=0.0'])

    Attributes:
        options: for each one that was varied, its `low` and `high` ends and its value as `named`.
        threshold: of the task as named. `thresholds` has that of each of the `points`, which
            differs where an option moves the task's own.
        threshold_source: `"given"`, `"task"`, `"policy"` if the best one set it, or `"none"`.
        constant_return: that of the best constant action, beside the `random_return`. They are
            measured only if no threshold is stated.
        ranking: indices into `policies`, from the largest share down.
        ties: the pairs of policies whose shares cannot be told apart.
        shares: of the `points` that each policy solves, with 95% `share_intervals`.
        named_returns: on the task as named.
        limits: for each policy `{option: [low, high]}`: how far that option alone can move. Both
            are None for a policy that fails as named.
        limits_reached: likewise, whether a failure lies beyond. If not, the range ended.
        limit_intervals: likewise, a 95% interval for each limit.
        inert: the options that changed no step of any episode, and so have no effect.
        failures: the name of the nearest task on which each policy fails, if one was found. It
            has the `failure_points` as its options, and earns the `failure_returns`.
        repairs: the `transfer` command for each failure, if its policy and task have names.
        points: each is `{option: value}`. They are a whole `grid`, or else a sample.
        returns: `[policy][point]`: the mean over so many `point_episodes`, with its standard
            error in `return_errors`. Every point plays at least `episodes`.
        diverged: at how many points each policy or its task did. Those count as failed.
        physics_notes: where the engine only approximates MuJoCo on a task's model.
        curves: for each option alone, its `values`, the `thresholds` there, and the `returns`
            as `[policy][value]`.
    """

    task: str
    policies: list[str]
    options: dict[str, dict[str, float]]
    threshold: float | None
    threshold_source: str
    constant_return: float | None = None
    random_return: float | None = None
    ranking: list[int] | None
    ties: list[list[int]]
    shares: list[float | None]
    share_intervals: list[list[float] | None]
    named_returns: list[float | None]
    limits: list[dict[str, list[float | None]]]
    limits_reached: list[dict[str, list[bool | None]]]
    limit_intervals: list[dict[str, list[list[float] | None]]] | None
    inert: list[str]
    failures: list[str | None]
    failure_points: list[dict[str, float] | None]
    failure_returns: list[float | None]
    repairs: list[str | None]
    points: list[dict[str, float]]
    thresholds: list[float | None]
    point_episodes: list[list[int]]
    returns: list[list[float | None]]
    return_errors: list[list[float | None]]
    diverged: list[int]
    curves: dict[str, dict[str, list]]
    physics_notes: list[str] = dataclasses.field(default_factory=list)
    grid: bool
    episodes: int
    preset: str
    seed: int
    machine: dict[str, str | int]
    seconds: float = 0.0
    # Under `policy/role/series`, for the roles `sound` and `failed`.
    _episodes: dict[str, np.ndarray] = dataclasses.field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "notes": envelope_wording.notes(self)}

    def to_dataframe(self) -> "pd.DataFrame":
        """One row for each policy and point: its options, `return`, `error` and `episodes`.

        An option that has the name of another column gets `option.` in front.
        """
        import pandas as pd

        header, *rows = self._table()
        return pd.DataFrame(rows, columns=header).astype({"return": float, "error": float})

    def __repr__(self) -> str:
        return envelope_wording.text(self)

    @property
    def _order(self) -> list[int]:
        return self.ranking or [*range(len(self.policies))]

    def _table(self) -> list[list[Any]]:
        numbers = {
            "return": self.returns,
            "error": self.return_errors,
            "episodes": self.point_episodes,
        }
        if self._thresholds_move:
            numbers["threshold"] = [self.thresholds] * len(self.policies)
        rows = (
            [policy, *point.values(), *earned]
            for policy, *own in zip(self.policies, *numbers.values(), strict=True)
            for point, *earned in zip(self.points, *own, strict=True)
        )
        options = [f"option.{key}" if key in ("policy", *numbers) else key for key in self.options]
        return [["policy", *options, *numbers], *rows]

    @property
    def _thresholds_move(self) -> bool:
        return any(each != self.threshold for each in self.thresholds)

    def _write(self, place: Path) -> None:
        with files.replacing(place / EPISODES) as file:
            np.savez_compressed(file, allow_pickle=False, **self._episodes)
        public = {key: x for key, x in vars(self).items() if not key.startswith("_")}
        folder.write(place / folder.ENVELOPE, {"envelope": public})
        header, *rows = self._table()
        files.write_rows(place / "points.csv", header, rows)
        self._report(place)

    @classmethod
    def _read(cls, place: Path, document: dict[str, Any]) -> Self:
        with np.load(place / EPISODES) as episodes:
            return cls(**_whole(document["envelope"]), _episodes=dict(episodes))


def _whole(stored: dict[str, Any]) -> dict[str, Any]:
    """Release d62660a had one threshold and one number of episodes for all points."""
    count, level = len(stored["points"]), stored["threshold"]
    return {
        "limit_intervals": None,
        "inert": [],
        "thresholds": [level] * count,
        "point_episodes": [[stored["episodes"]] * count for _ in stored["policies"]],
        **stored,
    }
