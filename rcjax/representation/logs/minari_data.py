"""Minari's datasets, whose episodes have one more observation than actions."""

import functools
import math
import operator
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import minari
import numpy as np
from gymnasium import spaces

from rcjax._errors import InputError
from rcjax.representation import dataset
from rcjax.representation.logs import log
from rcjax.representation.logs.log import Log

# The keys that lead to a part of an observation or action.
Keys = tuple[str | int, ...]


def read(place: Path) -> Log:
    stored = minari.MinariDataset(place)
    seen, unseen = _parts(stored.observation_space, "observations")
    acted, unacted = _parts(stored.action_space, "actions")
    widths = {_name(keys): width for keys, width in (seen | acted).items()}
    widths |= {f"next_{_name(keys)}": width for keys, width in seen.items()}
    dataset.check_widths(stored.total_steps, widths)
    pieces = []
    for episode in (each for each in stored.iterate_episodes() if len(each)):
        path, last = _flat(episode, seen), np.arange(len(episode)) == len(episode) - 1
        steps = path[:-1], _flat(episode, acted), path[1:], episode.rewards
        pieces.append((*steps, episode.terminations, last))
    if not pieces:
        raise InputError("the dataset has no steps")
    unused = unseen + unacted
    return Log(
        dict(zip(log.NAMES, map(np.concatenate, zip(*pieces, strict=True)), strict=True)),
        [f"Text and pictures are not used: {log.listed(unused)}."] if unused else [],
    )


def _parts(space: spaces.Space, field: str) -> tuple[dict[Keys, int], list[str]]:
    """The width of each part that is used, and the names of the others."""
    shapes = dict(_shapes(space, (field,)))
    numeric = {keys: shape for keys, shape in shapes.items() if shape is not None}
    if not numeric:
        raise InputError(f"there are no numbers in {log.listed(map(_name, shapes)) or field}")
    used = {keys: shape for keys, shape in numeric.items() if not log.is_picture(shape)} or numeric
    widths = {keys: math.prod(shape) for keys, shape in used.items()}
    return widths, [_name(keys) for keys in shapes if keys not in used]


def _shapes(space: spaces.Space, keys: Keys) -> Iterator[tuple[Keys, tuple[int, ...] | None]]:
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces):
            yield from _shapes(space[key], (*keys, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space):
            yield from _shapes(part, (*keys, index))
    else:
        yield keys, space.shape


def _name(keys: Keys) -> str:
    return "/".join(map(str, keys))


def _flat(episode: Any, parts: dict[Keys, int]) -> np.ndarray:
    arrays = (functools.reduce(operator.getitem, keys, vars(episode)) for keys in parts)
    return np.hstack([np.reshape(array, (len(array), -1)) for array in arrays])
