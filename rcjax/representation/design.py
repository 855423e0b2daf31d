"""A dataset as one standardised table, with the columns that each target reads and predicts."""

import dataclasses
from typing import Self

import numpy as np

from rcjax.core.seeds import Seed
from rcjax.representation.dataset import Dataset

HELD_OUT, LEAST_SHARE = 0.2, 0.03
# A single column of at most so many whole numbers is a category.
MAX_CATEGORIES = 64
# Standardised values are rounded to this grid, so that an offset's rounding changes no bit.
GRID = 2.0**-20
FEW_TRANSITIONS = 1000


@dataclasses.dataclass(frozen=True)
class Target:
    """What to predict, and what the measures need of the held-out rows in the user's units.

    Attributes:
        inputs: how many of the table's first columns it is predicted from.
        columns: the table's columns that it fills. Constant ones are left out.
        rows: how many of the first training rows, and of the first held-out ones, have it.
        scales: the variance that each column was divided by.
        variances: of each standardised column.
        noise: the part of a standardised column's variance that is due to its estimation.
        second_moment: the mean of the target's squared norm.
        mean_norm: the mean of its norm.
    """

    inputs: int
    columns: np.ndarray
    rows: tuple[int, int]
    scales: np.ndarray
    variances: np.ndarray
    noise: float
    second_moment: float
    mean_norm: float

    def measures(self, errors: np.ndarray) -> dict[str, np.ndarray]:
        """From each standardised column's mean squared error, which is on the last axis."""
        errors, variances = errors - self.noise, self.variances - self.noise
        total, varies = np.maximum(errors @ self.scales, 0), variances > GRID
        undefined = np.full(total.shape, np.nan)
        shares = np.maximum(errors[..., varies], 0) / variances[varies]
        return {
            "relative_error": total / self.second_moment if self.second_moment else undefined,
            "unexplained": shares.mean(-1) if varies.any() else undefined,
            "unsquared_error": total / self.mean_norm if self.mean_norm else undefined,
        }


@dataclasses.dataclass(frozen=True)
class Design:
    """The rows are shuffled, but those with a known value come first."""

    training: np.ndarray
    held_out: np.ndarray
    inputs: int
    targets: dict[str, Target]
    notes: list[str]

    @classmethod
    def of(cls, data: Dataset, seed: Seed) -> Self:
        known = np.zeros(len(data.episodes), bool)
        if data.values is not None:
            known = ~np.isnan(data.values)
        training, held_out, notes = _split(data.episodes, known, seed.generator())
        seen, following = _features(data.observations, data.next_observations)
        [actions] = _features(data.actions)
        inputs, order = seen.shape[1] + actions.shape[1], np.concatenate([training, held_out])
        table = np.zeros((len(order), inputs + seen.shape[1] + 2), np.float32)

        def fill(
            first: int, values: np.ndarray, base: np.ndarray | None, rows: np.ndarray
        ) -> np.ndarray:
            """Standardises `values - base` into the table, a column at a time; gives the scales."""
            scales, used = np.zeros(values.shape[1]), order[rows]
            for index, column in enumerate(values.T):
                raw = column[used].astype(float)
                change = raw if base is None else raw - base[used, index]
                if _varies(change, raw):
                    sample = change[: rows[: len(training)].sum()]
                    scales[index] = sample.var() if _varies(sample, raw) else change.var()
                    standard = (change - sample.mean()) / np.sqrt(scales[index])
                    table[rows, first + index] = np.round(standard / GRID) * GRID
            return scales

        def target(
            first: int, values: np.ndarray, rows: np.ndarray, base: np.ndarray | None = None
        ) -> Target:
            scales = fill(first, values, base, rows)
            tested = rows & (np.arange(len(order)) >= len(training))
            columns = np.flatnonzero(scales)
            norms = np.square(values[order[tested]], dtype=float).sum(1)
            return Target(
                inputs=inputs,
                columns=first + columns,
                rows=(int(rows.sum() - tested.sum()), int(tested.sum())),
                scales=scales[columns],
                variances=table[tested][:, first + columns].var(0, dtype=float),
                noise=0.0,
                second_moment=float(norms.mean()),
                mean_norm=float(np.sqrt(norms).mean()),
            )

        every = np.ones(len(order), bool)
        fill(0, seen, None, every)
        targets = {"model": target(inputs, following, every, seen)}
        if data.rewards is None:
            notes.append("There are no rewards, so the reward and the value are not fitted.")
        else:
            targets["reward"] = target(table.shape[1] - 2, data.rewards[:, None], every)
        if data.values is not None and min(known[training].sum(), known[held_out].sum()) > 1:
            value = target(table.shape[1] - 1, data.values[:, None], known[order])
            if data.value_noise is not None and value.columns.size:
                noise = data.value_noise[held_out][known[held_out]].mean() / value.scales[0]
                value = dataclasses.replace(value, noise=float(noise))
            targets["value"] = value
        elif data.values is not None:
            notes.append(
                "The value is not fitted: time limits cut short too many returns. Mark the "
                "episodes that truly end as terminals, or lower the discount."
            )
        policy = target(seen.shape[1], actions, every)
        targets["policy"] = dataclasses.replace(policy, inputs=seen.shape[1])
        for name in (name for name, each in targets.items() if not (each.variances > GRID).any()):
            where = " in the held-out episodes" if targets[name].columns.size else ""
            notes.append(f"The {name} is constant{where}, so it has no variance to explain.")
        return cls(table[: len(training)], table[len(training) :], inputs, targets, notes)


def _split(
    episodes: np.ndarray, known: np.ndarray, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Whole episodes are held out, since neighbouring steps are nearly the same."""
    notes, names = [], np.unique(episodes)
    held = np.isin(episodes, generator.permutation(names)[: max(1, round(HELD_OUT * len(names)))])
    if min(held.sum(), (~held).sum()) < max(2, LEAST_SHARE * len(episodes)):
        held = np.arange(len(episodes)) >= len(episodes) - max(2, round(HELD_OUT * len(episodes)))
        notes.append("Nearly all rows are of one episode, so the last fifth of them is held out.")
    if len(episodes) < FEW_TRANSITIONS:
        notes.append("With so few transitions, the errors reflect the lack of data.")
    order = generator.permutation(len(episodes))
    order = order[np.argsort(~known[order], kind="stable")]
    return order[~held[order]], order[held[order]], notes


def _features(*arrays: np.ndarray) -> list[np.ndarray]:
    """The arrays as they are, or one-hot if they are a category."""
    if arrays[0].shape[1] > 1:
        return [*arrays]
    kinds = np.unique(arrays)
    if len(kinds) > MAX_CATEGORIES or (kinds != kinds.round()).any():
        return [*arrays]
    return [(array == kinds).astype(np.float32) for array in arrays]


def _varies(change: np.ndarray, raw: np.ndarray) -> bool:
    """By more than the rounding of the numbers that it was worked out from."""
    single = (raw.astype(np.float32) == raw).all()
    rounding = np.finfo(np.float32 if single else np.float64).eps * np.abs(raw).max()
    return bool(change.std() > rounding) and not _ticks(change, raw)


def _ticks(change: np.ndarray, raw: np.ndarray) -> bool:
    """Whether this is a clock that was once a float32, and has since been shifted or printed."""
    blur = np.finfo(np.float32).eps * np.ptp(raw)
    return change is not raw and bool(change.std() <= min(blur, 0.01 * abs(change.mean())))
