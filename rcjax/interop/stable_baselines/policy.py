"""The deterministic policy of a Stable-Baselines3 model, fitted to a task."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rcjax._errors import InputError
from rcjax.core.spaces import Discrete, Space
from rcjax.core.task import Task
from rcjax.interop import axes, statistics
from rcjax.interop.gymnasium.spaces import choices
from rcjax.interop.stable_baselines import layers
from rcjax.interop.stable_baselines.file import Saved
from rcjax.interop.statistics import Moments

Shapes = dict[str, tuple[int, ...]]
# VecNormalize always clips, and at this unless it is told otherwise.
DEFAULT_CLIP = 10.0


class Window(NamedTuple):
    """The frames that the policy sees, oldest first. It sees one, unless they were stacked.

    Attributes:
        length: how many there are.
        frame: the shape of each entry of a frame, in the task's order of keys.
        stacked: for each entry as the policy takes it, its numbers' places in the window.
        places: for each frame that the task shows, its numbers' places in the observation.
    """

    length: int
    frame: Shapes
    stacked: dict[str, np.ndarray]
    places: np.ndarray


def network(
    saved: Saved, task: Task, moments: dict[str, Moments] | None, stack: int | None
) -> tuple[dict[str, Any], dict[str, np.ndarray], Window]:
    """A description and arrays for `network.function`, and the frames that it sees.

    Args:
        moments: the statistics of `VecNormalize`; empty if it had none, and None if unknown.
        stack: the number of frames of `VecFrameStack`, if it is known.
    """
    _check_actions(saved.actions, task.action_space)
    found = layers.read(saved)
    count = stack or _frame_count(saved, task, moments or {})
    window = _window(saved, task, count)
    if moments is None and not _is_unnormalised(saved):
        raise InputError(
            "it may have been trained under VecNormalize, whose statistics it does not hold; name "
            "its .zip with ,stats=none if observations were not normalised, and else with "
            ",stats=FILE, as docs/gymnasium.md shows, or load the model with that environment"
        )
    numbers = _normalising(window, moments) if moments else {}
    for depth, (_, *weights) in enumerate(found):
        numbers |= {f"{depth}/{index}": each for index, each in enumerate(weights)}
    with np.errstate(over="ignore"):  # a huge clip is none
        arrays = {name: np.asarray(each, np.float32) for name, each in numbers.items()}
    order = np.concatenate([window.stacked[key].ravel() for key in saved.seen])
    arrays |= {"places": window.places.astype(np.int32), "order": order.astype(np.int32)}
    seen = task.observation_space
    description = {
        "one_hot": [seen.start, seen.n] if isinstance(seen, Discrete) else None,
        "layers": [[name, len(weights)] for name, *weights in found],
    }
    return description, arrays, window


def check_masks(saved: Saved, options: dict[str, Any]) -> None:
    """`masks` is taken out of `options`."""
    is_waived = "masks" in options
    if options.pop("masks", None) is not None:
        raise InputError("a task has no masks of actions; write masks=none, or leave it out")
    if ".maskable." in saved.module and not is_waived:
        raise InputError(
            "it chooses among the actions that a mask allows, and a task has no masks; name its "
            ".zip with ,masks=none to let it choose among all, or write the policy and its mask "
            "as a JAX function"
        )


def _check_actions(own: spaces.Space, space: Space) -> None:
    if isinstance(own, spaces.Box):
        made = f"gives {math.prod(own.shape)} continuous actions"
        fits = not isinstance(space, Discrete) and math.prod(own.shape) == math.prod(space.shape)
    else:
        count = math.prod(choices(own))
        made = f"chooses among {count} discrete actions"
        fits = isinstance(space, Discrete) and space.n == count
    if not fits:
        has = (
            f"{space.n} discrete" if isinstance(space, Discrete) else f"{space.low.size} continuous"
        )
        raise InputError(
            f"it {made}, but the task has {has} ones; name the task that it was trained on"
        )


def _window(saved: Saved, task: Task, count: int) -> Window:
    observed, keys = _observed(task), [*(task._entries or saved.seen)]
    if "" in saved.seen:
        keys = [""]
    elif {*keys} != saved.seen.keys():
        raise InputError(f"it sees the entries {[*saved.seen]}, and the task has {keys}")
    size, shown = _size(saved), math.prod(observed)
    if size not in (shown, shown * count):
        cure = "name the task that it was trained on"
        if size % shown == 0:
            cure += f", or for a stack of frames its .zip with ,stack={size // shown}"
        raise InputError(f"it takes {size} observations, and the task has {shown}; {cure}")
    if (history := _history(task) if shown == size else 1) > 1 and history != count:
        raise InputError(
            f"obs.history={history} shows the newest frame first, which Stable-Baselines3 never "
            f"does; if it was trained on as many frames, name its .zip with ,stack={history}"
        )

    frame, stacked, start = {}, {}, 0
    for key in keys:
        frame[key], axis = _frame(saved.seen[key], count, observed)
        own = start + np.arange(math.prod(frame[key])).reshape(frame[key])
        stacked[key] = np.concatenate([own + at * size // count for at in range(count)], axis)
        start += own.size
    rows = count if shown == size else 1
    places = np.arange(shown).reshape(rows, -1)
    if history > 1:
        places = places[::-1]
    elif keys != [""]:
        ends = np.cumsum([rows * math.prod(each) for each in frame.values()])[:-1]
        places = np.hstack([each.reshape(rows, -1) for each in np.split(places.ravel(), ends)])
    elif rows > 1 and len(observed) == len(frame[""]):
        places = axes.places(observed, stacked[""].shape).ravel()[np.argsort(stacked[""], None)]
    elif rows == 1 or observed[0] == rows:
        places = places[:, axes.places(observed[rows > 1 :], frame[""]).ravel()]
    return Window(count, frame, stacked, places.reshape(rows, -1))


def _frame_count(saved: Saved, task: Task, moments: dict[str, Moments]) -> int:
    """How many frames `VecFrameStack` stacked, as far as the file shows it."""
    for key, kept in saved.original.items():
        if 0 < kept[0].size < math.prod(saved.seen[key].shape):
            return math.prod(saved.seen[key].shape) // kept[0].size
    runs = math.gcd(*(_run(each) for each in saved.seen.values()))
    normalised = [saved.seen[key] for key in moments if key in saved.seen] or saved.seen.values()
    if moments and not saved.original:
        count = sum(map(spaces.flatdim, normalised)) // _measured(moments)
        if count > 1 and runs % count == 0:
            return count
    # Bounds that are all alike would be in runs of any length.
    is_telling = any(_run(each) < spaces.flatdim(each) for each in saved.seen.values())
    count = max(_size(saved) // math.prod(_observed(task)), _history(task))
    return count if is_telling and runs % count == 0 else 1


def _normalising(own: Window, moments: dict[str, Moments]) -> dict[str, np.ndarray]:
    """The arrays for `network.function`: of one frame, or of the whole window."""
    whole = {key: places.shape for key, places in own.stacked.items()}
    keys = moments.keys() if moments.keys() <= whole.keys() else whole.keys()
    of_frames = _measured(moments) < sum(math.prod(whole[key]) for key in keys)
    mean, std, clip = statistics.joined(moments, own.frame if of_frames else whole)
    # Where an entry hardly varies, what float32 loses of its mean counts.
    remainder = (mean - mean.astype(np.float32)) / std
    found = {"mean": mean, "std": std, "clip": clip, "remainder": remainder}
    if of_frames:
        return {name: each[None] for name, each in found.items()}
    back = np.argsort(np.concatenate([each.ravel() for each in own.stacked.values()]))
    return {name: each[back].reshape(own.length, -1) for name, each in found.items()}


def _is_unnormalised(saved: Saved) -> bool:
    """Whether the file proves that no `VecNormalize` changed its observations.

    `VecNormalize` changes only a Box. An on-policy learner keeps the original of its last
    observation only under `VecNormalize`. The other learners keep it either way, or never.
    """
    if not any(isinstance(each, spaces.Box) for each in saved.seen.values()):
        return True
    return layers.is_on_policy(saved) and bool(saved.last) and not saved.original


def check_clip(saved: Saved, moments: dict[str, Moments]) -> None:
    """The last observation shows a clip that it passed, and one that held it at a round number."""
    for key in moments.keys() & saved.last.keys():
        peak, clip = float(abs(saved.last[key]).max()), moments[key].clip
        is_round = peak > 0 and np.float32(round(peak, 1)) == np.float32(peak)
        if peak > 1.001 * clip or (is_round and peak < 0.999 * clip):
            raise InputError(
                f"its last normalised observation reaches {peak:g}, which does not fit a clip at "
                f"{clip:g}; save clip=env.clip_obs with the statistics"
            )


def _observed(task: Task) -> tuple[int, ...]:
    space = task.observation_space
    return (space.n,) if isinstance(space, Discrete) else space.shape


def _history(task: Task) -> int:
    """How many observations `obs.history` shows."""
    own, plain = (math.prod(each.observation_space.shape) for each in (task, task._base or task))
    return own // plain


def shape_of(space: spaces.Space) -> tuple[int, ...]:
    return (isinstance(space, spaces.Box) and space.shape) or (spaces.flatdim(space),)


def _size(saved: Saved) -> int:
    return sum(map(spaces.flatdim, saved.seen.values()))


def _measured(moments: dict[str, Moments]) -> int:
    """How many numbers have statistics."""
    return sum(each.mean.size for each in moments.values())


def _frame(
    space: spaces.Space, count: int, observed: tuple[int, ...]
) -> tuple[tuple[int, ...], int]:
    """Its shape, and the axis of the stack: an image's channels, or else by default the last."""
    shape, found = shape_of(space), []
    for axis in (0, -1) if layers.is_image(space) else (-1, 0):
        if shape[axis] % count == 0:
            frame = [*shape]
            frame[axis] //= count
            found.append((tuple(frame), axis))
    if not found:
        raise InputError(f"its observations of shape {shape} are no stack of {count} frames")
    return next((each for each in found if each[0] in (observed, observed[1:])), found[0])


def _run(space: spaces.Space) -> int:
    """The bounds come in runs of this length, since `VecFrameStack` repeats each for its frames."""
    if not isinstance(space, spaces.Box):
        return 1
    bounds = np.stack([space.low.ravel(), space.high.ravel()])
    changes = np.flatnonzero((bounds[:, 1:] != bounds[:, :-1]).any(0)) + 1
    return math.gcd(bounds.shape[1], *changes.tolist())
