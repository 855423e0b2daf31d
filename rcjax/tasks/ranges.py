"""Options such as `mass=0.8..1.2`, which a task draws anew for each episode."""

import dataclasses
import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, summarise
from rcjax.tasks.dynamics import Dynamics, separate
from rcjax.tasks.task import Task

# A range stands for so many even values. Each is a model to build, so a simulator gets fewer.
LEVELS, COSTLY_LEVELS = 256, 64

Builder = Callable[[dict[str, Any]], Task]


class Range(NamedTuple):
    low: float
    high: float


def parse(text: str) -> Range | None:
    """None if the text is not of the form `LOW..HIGH`."""
    low, _, high = text.partition("..")
    try:
        found = Range(float(low), float(high))
    except ValueError:
        return None
    if "..." in text or not -math.inf < found.low < found.high < math.inf:
        raise InputError(f"cannot read the range {text!r}; write LOW..HIGH, as in 0.8..1.2")
    return found


def build(builder: Builder, options: dict[str, Any], whole: Collection[str] = ()) -> Task:
    """The task with these options, of which any may be a `Range`. The `whole` ones count."""
    spans = {key: each for key, each in options.items() if isinstance(each, Range)}
    if not spans:
        return builder(options)

    lows, highs = np.array([*spans.values()]).T
    counts = np.array([key.lower() in whole for key in spans])
    for key in (
        key for key, span in spans.items() if key.lower() in whole and np.any(np.mod(span, 1))
    ):
        raise InputError(f"{key} is a whole number, so its range needs whole ends, as in 0..3")

    def at(values: Any) -> Task:
        typed = (
            int(x) if isinstance(x, float) and c else x for x, c in zip(values, counts, strict=True)
        )
        return builder(options | dict(zip(spans, typed, strict=True)))

    known: dict[Any, Dynamics] = {}
    probes = [separate(at(each.tolist()), known)[0] for each in (lows, (lows + highs) / 2, highs)]
    levels, widths = COSTLY_LEVELS if probes[0].costly else LEVELS, highs - lows + counts
    if counts.all() and len(spans) == 1:  # each value then has the same chance exactly
        levels = min(int(widths[0]), LEVELS)
    values = lows + _latin_hypercube(levels, len(spans)) * widths
    values = np.where(counts, np.floor(values), values)
    tasks = [at(row) for row in values.tolist()]
    if any(frame(task) != frame(tasks[0]) for task in tasks):
        raise InputError(
            f"its spaces or its horizon change with {' or '.join(spans)}, so that cannot be a range"
        )
    if len(set(probes)) == 1:
        params, pick = _from_params(tasks)
    else:
        params, pick = values, _from_function(at, values.shape[1], " and ".join(spans))
    return _drawn(tasks, params, pick)


def _latin_hypercube(count: int, size: int) -> np.ndarray:
    """Each column has the middles of `count` equal parts of [0, 1], in an order of its own."""
    generator = np.random.default_rng(0)
    return (np.column_stack([generator.permutation(count) for _ in range(size)]) + 0.5) / count


def frame(task: Task) -> tuple:
    return task.observation_space, task.action_space, task.horizon, task.reward_floor


def _from_params(tasks: list[Task]) -> tuple[Any, Callable[[Any, jax.Array], Task]]:
    """For tasks that differ only in `params`. Of those, only what differs is held many times."""
    structure: Any = jax.tree.structure(tasks[0].params)
    columns = [*zip(*(structure.flatten_up_to(task.params) for task in tasks), strict=True)]
    varies = [not all(np.array_equal(each, first) for each in rest) for first, *rest in columns]
    leaves = [
        np.stack(each) if many else each[0] for each, many in zip(columns, varies, strict=True)
    ]

    def pick(params: Any, level: jax.Array) -> Task:
        pairs = zip(params, varies, strict=True)
        drawn = [jnp.asarray(leaf)[level] if many else leaf for leaf, many in pairs]
        return dataclasses.replace(tasks[0], params=structure.unflatten(drawn))

    return leaves, pick


def _from_function(
    at: Callable[[Any], Task], size: int, keys: str
) -> Callable[[Any, jax.Array], Task]:
    """For options that a task's functions close over: it is built around traced values."""

    def pick(params: Any, level: jax.Array) -> Task:
        try:
            return at([jnp.asarray(params)[level, index] for index in range(size)])
        except Exception as error:
            raise InputError(
                f"{keys} cannot be drawn in each episode ({summarise(error)}); keep a value that "
                "is to have a range in the task's params"
            ) from error

    return pick


def _drawn(tasks: list[Task], params: Any, pick: Callable[[Any, jax.Array], Task]) -> Task:
    def reset(key: jax.Array, params: Any) -> tuple[Any, jax.Array]:
        inner_key, own_key = jax.random.split(key)
        level = jax.random.randint(own_key, (), 0, len(tasks))
        task = pick(params, level)
        state, seen = task.reset(inner_key, task.params)
        return (state, level), seen

    def step(key: jax.Array, state: Any, action: jax.Array, params: Any) -> tuple[Any, ...]:
        task = pick(params, state[1])
        inner, *outcome = task.step(key, state[0], action, task.params)
        return (inner, state[1]), *outcome

    scale: dict[str, Any] = {}
    for end in ("threshold", "floor"):  # they are mean returns, so they average
        if len(set(values := [getattr(task, end) for task in tasks])) > 1:
            scale[end] = None if None in values else float(np.mean(values))
    hidden: dict[str, Any] = dict.fromkeys(
        ("_optimal", "_frame", "_rig")
    )  # they describe one value alone
    return dataclasses.replace(tasks[0], reset=reset, step=step, params=params, **scale | hidden)
