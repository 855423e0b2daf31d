"""The deterministic policy of a Stable-Baselines3 model, fitted to a task's spaces."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from rcjax._errors import InputError
from rcjax.policy_io import baselines_frames, baselines_layers
from rcjax.policy_io.baselines_file import Saved
from rcjax.policy_io.baselines_frames import Window
from rcjax.policy_io.statistics import Moments
from rcjax.tasks.spaces import Discrete, Space
from rcjax.tasks.task import Task


def network(
    saved: Saved, task: Task, moments: dict[str, Moments] | None, stack: int | None
) -> tuple[dict[str, Any], dict[str, np.ndarray], Window]:
    """A description and arrays for `baselines_network`, and the frames that it sees.

    Args:
        moments: the statistics of `VecNormalize`; empty if it had none, and None if unknown.
        stack: the number of frames of `VecFrameStack`, if it is known.
    """
    _check_actions(saved.actions, task.action_space)
    layers = baselines_layers.read(saved)
    count = stack or baselines_frames.frames(saved, task, moments or {})
    window = baselines_frames.window(saved, task, count)
    if moments is None and not baselines_frames.is_unnormalised(saved):
        raise InputError(
            "it may have been trained under VecNormalize, whose statistics it does not hold; name "
            "its .zip with ,stats=none if observations were not normalised, and else with "
            ",stats=FILE, as docs/gymnasium.md shows, or load the model with that environment"
        )
    numbers = baselines_frames.normalising(window, moments) if moments else {}
    for depth, (_, *weights) in enumerate(layers):
        numbers |= {f"{depth}/{index}": each for index, each in enumerate(weights)}
    with np.errstate(over="ignore"):  # a huge clip is none
        arrays = {name: np.asarray(each, np.float32) for name, each in numbers.items()}
    order = np.concatenate([window.stacked[key].ravel() for key in saved.seen])
    arrays |= {"places": window.places.astype(np.int32), "order": order.astype(np.int32)}
    seen = task.observation_space
    description = {
        "one_hot": [getattr(seen, "start", 0), seen.n] if isinstance(seen, Discrete) else None,
        "layers": [[name, len(weights)] for name, *weights in layers],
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


def _check_actions(own: Any, space: Space) -> None:
    if isinstance(own, spaces.Box):
        made = f"gives {math.prod(own.shape)} continuous actions"
        fits = not isinstance(space, Discrete) and math.prod(own.shape) == math.prod(space.shape)
    else:
        count = math.prod(baselines_layers.choices(own))
        made = f"chooses among {count} discrete actions"
        fits = isinstance(space, Discrete) and space.n == count
    if not fits:
        has = (
            f"{space.n} discrete" if isinstance(space, Discrete) else f"{space.low.size} continuous"
        )
        raise InputError(
            f"it {made}, but the task has {has} ones; name the task that it was trained on"
        )
