"""Faults that show in one copy of an environment."""

from collections.abc import Sequence

import gymnasium
import numpy as np

from rcjax._errors import InputError
from rcjax.interop.gymnasium import contents, pool
from rcjax.interop.gymnasium.samples import Sample


def running_statistics(environment: gymnasium.Env) -> None:
    for layer in contents.layers(environment):
        if vars(layer).get("_update_running_mean"):
            raise InputError(
                f"its {type(layer).__name__} still updates, so each copy would have other "
                "statistics; take the wrapper as it is after training, and set its "
                "update_running_mean = False"
            )


def not_finite(some: Sequence[Sample], records: Sequence[np.ndarray]) -> None:
    for sample, record in zip(some, records, strict=True):
        strays = ~np.isfinite(record)
        strays[record[:, 1] == pool.TERMINATED, 2:] = False  # nothing acts on that observation
        if strays.any():
            step, column = np.argwhere(strays)[0]
            what = f"entry {column - 2} of its observation" if column else "its reward"
            raise InputError(
                f"{what} is {record[step, column]} ".replace("nan", "NaN")
                + (f"after {step} random actions from " if step else "after ")
                + f"reset(seed={sample.seed}); guard divisions, logarithms and roots, or end the "
                "episode sooner"
            )
