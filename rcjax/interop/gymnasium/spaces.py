"""Gymnasium's observation and action spaces as a Box or a Discrete."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rcjax._errors import InputError
from rcjax.core.spaces import MAX_SIZE, Box, Discrete, Space

Convert = Callable[[Any], Any]
# Libraries write the largest float for "unbounded".
_WIDEST = 1e6


def unchanged(seen: Any) -> Any:
    return seen


def observations(space: spaces.Space) -> tuple[Space, Convert]:
    """And what converts an observation. A Box is unbounded, since environments break bounds."""
    if isinstance(space, spaces.Discrete):
        return Discrete(_small(int(space.n), space), int(space.start)), unchanged
    _refuse_entries(space)
    if not _is_numbers(space):
        raise InputError(
            f"its observations are a {_kinds(space)}, which has no fixed size; turn them into "
            "numbers with gymnasium.wrappers.TransformObservation"
        )
    size = _small(spaces.flatdim(space), space)
    if isinstance(space, spaces.Box):
        return Box(np.full(space.shape, -np.inf), np.inf), unchanged
    return Box(np.full(size, -np.inf), np.inf), functools.partial(spaces.flatten, space)


def entries(space: spaces.Space) -> dict[str, int] | None:
    """The size of each entry, if the observation space is a `Dict`."""
    if not isinstance(space, spaces.Dict):
        return None
    return {key: spaces.flatdim(each) for key, each in space.items()}


def choices(space: spaces.Space) -> tuple[int, ...]:
    """How many ways there are to make each of an action's choices, if it is made of such."""
    if isinstance(space, spaces.MultiBinary):
        return (2,) * math.prod(space.shape)
    if isinstance(space, spaces.MultiDiscrete):
        return tuple(space.nvec.ravel().tolist())
    return (int(space.n),) if isinstance(space, spaces.Discrete) else ()


def actions(space: spaces.Space) -> tuple[Space, Convert]:
    """And what converts a batch to a list of Gymnasium's actions, which share no array.

    In that batch, a discrete action is its place from 0. Several choices become one among all.
    """
    if isinstance(space, spaces.Discrete):
        table: Any = space.start + np.arange(_small(int(space.n), space), dtype=space.dtype)
        return Discrete(len(table), int(space.start)), lambda batch: [*table[_places(batch, table)]]
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        counts = choices(space)
        places = np.arange(_small(math.prod(counts), space))
        table = np.column_stack(np.unravel_index(places, counts)).reshape(-1, *space.shape)
        table = (table + getattr(space, "start", 0)).astype(space.dtype)
        return Discrete(len(table)), lambda batch: [*table[_places(batch, table)]]
    if not _is_continuous(space):
        raise InputError(
            f"its actions are a {_kinds(space)}; wrap it to take a Discrete, a MultiDiscrete, a "
            "MultiBinary, or Boxes of floats"
        )
    box: Any = space if isinstance(space, spaces.Box) else spaces.flatten_space(space)
    if isinstance(space, spaces.Box):
        return Box(box.low, box.high), lambda batch: [*batch.astype(box.dtype)]
    return Box(box.low, box.high), lambda batch: [spaces.unflatten(space, a) for a in batch.copy()]


def random_actions(space: spaces.Space, seed: int, count: int) -> tuple[np.ndarray, list[Any]]:
    """As a batch, and as Gymnasium's elements."""
    own, elements = actions(space)
    draws = np.random.default_rng([seed, 1]).random((count, *own.shape))
    if isinstance(own, Discrete):
        batch = np.floor(draws * own.n)
    else:
        rest = np.clip(0, own.low, own.high)
        low = np.where(own.low > -_WIDEST, own.low, rest - 1)
        batch = low + draws * (np.where(own.high < _WIDEST, own.high, rest + 1) - low)
    return batch.astype(np.float32), elements(batch.astype(np.float32))


def _places(batch: np.ndarray, table: np.ndarray) -> np.ndarray:
    if batch.min() < 0 or batch.max() >= len(table):
        raise InputError("it was given an action outside its action_space; choose one inside")
    return batch.astype(int)


def _refuse_entries(space: spaces.Space) -> None:
    """Those of a Dict or a Tuple that keep it from fitting, if the others would."""
    keys = [*space] if isinstance(space, spaces.Dict) else range(len(_parts(space)))
    entries = dict(zip(keys, _parts(space), strict=True))
    kept = [key for key in keys if _is_numbers(entries[key])]
    kept = [key for key in kept if spaces.flatdim(entries[key]) <= MAX_SIZE]
    if kept and (rest := [f"{key!r} ({_kinds(entries[key])})" for key in keys if key not in kept]):
        raise InputError(
            f"in its observations, {' and '.join(rest)} cannot be read as at most {MAX_SIZE:,} "
            f"numbers; drop that with gymnasium.wrappers.FilterObservation(env, {kept})"
        )


def _is_numbers(space: spaces.Space) -> bool:
    try:
        return space.is_np_flattenable and spaces.flatdim(space) > 0
    except NotImplementedError:  # a class of the user's own, such as MiniGrid's MissionSpace
        return False


def _small(size: int, space: spaces.Space) -> int:
    if size > MAX_SIZE:
        raise InputError(f"its {_kinds(space)} has {size:,} entries, and at most {MAX_SIZE:,} fit")
    return size


def _parts(space: spaces.Space) -> list[spaces.Space]:
    if isinstance(space, spaces.Dict):
        return [*space.values()]
    return [*space] if isinstance(space, spaces.Tuple) else []


def _is_continuous(space: spaces.Space) -> bool:
    if isinstance(space, spaces.Box):
        return np.dtype(space.dtype).kind == "f"
    return bool(_parts(space)) and all(map(_is_continuous, _parts(space)))


def _kinds(space: spaces.Space) -> str:
    inside = dict.fromkeys(map(_kinds, _parts(space)))
    within = " and ".join(inside) or (str(space.dtype) if isinstance(space, spaces.Box) else "")
    return f"{type(space).__name__} of {within}" if within else type(space).__name__
