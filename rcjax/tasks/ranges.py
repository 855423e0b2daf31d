"""Options such as `mass=0.8..1.2`, which a task draws anew for each episode."""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError
from rcjax.core.dynamics import Dynamics, separate
from rcjax.core.task import Pure, Task

# A range stands for so many even values. Each is a model to build, so a simulator gets fewer.
LEVELS, COSTLY_LEVELS = 256, 64
# Side by side, every episode pays for every program of its range.
MAX_PROGRAMS = 8

Values = dict[str, Any]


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


def build(builder: Callable[[Values], Task], options: Values, whole: Collection[str]) -> Task:
    """The task with these options. Any may be a `Range`. The `whole` ones are integers."""
    spans = {key: each for key, each in options.items() if isinstance(each, Range)}
    if not spans:
        return builder(options)
    for key in spans.keys() & set(whole):
        if spans[key].low % 1 or spans[key].high % 1:
            raise InputError(f"{key} is a whole number, so its range needs whole ends, as in 0..3")

    def at(numbers: Any) -> Task:
        pairs = zip(spans, numbers, strict=True)
        return builder(options | {key: math.floor(x) if key in whole else x for key, x in pairs})

    # No level lies on an end, yet the function should get to refuse one.
    lows, highs = np.array([*spans.values()]).T
    low_end, _ = at(lows.tolist()), at(highs.tolist())
    count = COSTLY_LEVELS if separate(low_end)[0].costly else LEVELS
    widths = highs - lows + [key in whole for key in spans]
    if len(spans) == 1 and spans.keys() <= set(whole):  # each value then has the same chance
        count = min(int(widths[0]), LEVELS)
    levels = lows + _latin_hypercube(count, len(spans)) * widths
    return _drawn([functools.partial(at, row) for row in levels.tolist()], " or ".join(spans))


def frame(task: Task) -> tuple:
    """What all values of an option must have in common, for one policy to play them."""
    return task.observation_space, task.action_space, task.horizon, task.reward_floor


@functools.cache
def _latin_hypercube(count: int, size: int) -> np.ndarray:
    """Each column has the middles of `count` equal parts of [0, 1], in an order of its own."""
    generator = np.random.default_rng(0)
    return (np.column_stack([generator.permutation(count) for _ in range(size)]) + 0.5) / count


class _Program(NamedTuple):
    """The program that some levels share.

    A leaf of `params` that varies has a row for each level, and so one axis more than its rank.
    That is judged when it plays, since a variant may make more leaves vary.
    """

    dynamics: Dynamics
    ranks: tuple[int, ...]

    def row(self, params: Any, index: jax.Array) -> Any:
        leaves, structure = jax.tree.flatten(params)
        pairs = zip(leaves, self.ranks, strict=True)
        return jax.tree.unflatten(
            structure, [jnp.asarray(x)[index] if jnp.ndim(x) > rank else x for x, rank in pairs]
        )


def _drawn(levels: list[Callable[[], Task]], keys: str) -> Task:
    tasks: list[Task] = []
    known: dict[tuple, Dynamics] = {}
    groups: dict[Dynamics, list[Any]] = {}
    places = []
    for level in levels:
        tasks.append(task := level())
        if frame(task) != frame(tasks[0]) or not _same(task.rest_action, tasks[0].rest_action):
            raise InputError(
                "its observation or action space, its action at rest or its horizon change with "
                f"{keys}, so that cannot be a range"
            )
        if (functions := (task.reset, task.step, id(task.metrics))) not in known:
            known[functions] = separate(task)[0]
        dynamics = known[functions]
        groups.setdefault(dynamics, []).append(task.params)
        places.append([[*groups].index(dynamics), len(groups[dynamics]) - 1])
        if len(groups) > MAX_PROGRAMS:
            raise InputError(
                f"its code changes with {keys}, which therefore cannot be drawn in each episode; "
                "keep the value in the task's params, or use it only in jax.numpy arithmetic"
            )
    if len({each.state for each in groups}) > 1:
        raise InputError(f"the shape of its state changes with {keys}, so that cannot be a range")
    if len({each.metrics for each in groups}) > 1:
        raise InputError(f"its metrics' names change with {keys}, so that cannot be a range")

    stacked, ranks = zip(*map(_stacked, groups.values()), strict=True)
    programs = tuple(map(_Program, groups, ranks))
    measuring = tuple(each._replace(dynamics=each.dynamics.measuring()) for each in programs)
    drawn = (
        tasks[0]
        ._at_many_values(
            reset=Pure(_reset, programs),
            step=Pure(_step, programs),
            params=[np.array(places, np.int32), *stacked],
            **_mean_scale(tasks),
        )
        ._measured_by(Pure(_step, measuring))
    )

    def plainly(key: jax.Array) -> Task:
        inner_key, level = _level(key, len(tasks))
        return _drawn([lambda: tasks[int(level)]._plainly(inner_key)], keys)

    return drawn._made_by(plainly)


def _stacked(rows: list[Any]) -> tuple[Any, tuple[int, ...]]:
    """One pytree for all rows, and the ranks of a row's leaves. Only those that vary stack."""
    structure: Any = jax.tree.structure(rows[0])
    columns = [*zip(*map(structure.flatten_up_to, rows), strict=True)]
    vary = tuple(not all(_same(first, each) for each in rest) for first, *rest in columns)
    leaves = [np.array(each) if many else each[0] for each, many in zip(columns, vary, strict=True)]
    return structure.unflatten(leaves), tuple(np.ndim(each[0]) for each in columns)


def _same(first: Any, second: Any) -> bool:
    return first is second or np.array_equal(first, second)


def _mean_scale(tasks: list[Task]) -> dict[str, Any]:
    """The threshold and the floor are mean returns, so where they differ they average."""
    scale = {}
    for end in ("threshold", "floor"):
        values = [getattr(task, end) for task in tasks]
        if len(set(values)) > 1:
            scale[end] = None if None in values else float(np.mean(values))
    return scale


def _level(key: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    inner_key, own_key = jax.random.split(key)
    return inner_key, jax.random.randint(own_key, (), 0, count)


def _reset(programs: tuple[_Program, ...], key: jax.Array, params: Any) -> tuple[Any, jax.Array]:
    inner_key, level = _level(key, len(params[0]))
    state, seen = _at_level(programs, params, level, lambda dynamics: dynamics.reset, inner_key)
    return (state, level), seen


def _step(
    programs: tuple[_Program, ...], key: jax.Array, state: Any, action: jax.Array, params: Any
) -> tuple[Any, ...]:
    inner, level = state
    inner, *outcome = _at_level(
        programs, params, level, lambda dynamics: dynamics.step, key, inner, action
    )
    return (inner, level), *outcome


def _at_level(
    programs: tuple[_Program, ...],
    params: Any,
    level: jax.Array,
    function: Callable[[Dynamics], Callable],
    *arguments: Any,
) -> Any:
    """The `function` of that level's program, called with the level's own parameters."""
    places, *tables = params
    which, row = jnp.asarray(places)[level]

    def call(program: _Program, table: Any) -> Any:
        return function(program.dynamics)(*arguments, program.row(table, row))

    branches = [functools.partial(call, *pair) for pair in zip(programs, tables, strict=True)]
    return jax.lax.switch(which, branches)
