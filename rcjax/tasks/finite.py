"""Finite POMDPs, from arrays or from a JSON file, as tasks."""

import dataclasses
import functools
import inspect
import json
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from rcjax._errors import InputError, finite_number, suggest, whole_number
from rcjax.core.spaces import MAX_SIZE, Discrete
from rcjax.core.task import MAX_HORIZON, Pure, Task
from rcjax.tasks import tables
from rcjax.tasks.tables import Tables

MAX_TRANSITIONS = 2**22
MAX_FILE_BYTES = 2**27
# Enough for thirds written with four digits.
SUM_TOLERANCE = 5e-4
ROUNDING = 1e-9


def finite_task(
    *,
    horizon: int,
    initial: ArrayLike,
    transition: ArrayLike,
    reward: ArrayLike,
    observation: ArrayLike | None = None,
    threshold: float | None = None,
    floor: float = 0.0,
    name: str | None = None,
) -> Task:
    """Make a task from tables of states, observations and actions, all counted from 0.

    Example:
        >>> tables = {"initial": [1], "transition": [[[1], [1]]], "reward": [[0, 1]]}
        >>> rcjax.finite_task(horizon=3, **tables).threshold
        3.0

    Args:
        horizon: the steps in an episode. A return is the undiscounted sum of their rewards.
        initial: `initial[s]` is the probability of starting in state s.
        transition: `transition[s][a]` is the distribution of the next state.
        reward: `reward[s][a]` is the step's reward.
        observation: `observation[s]` is what a policy sees in state s; by default, s.
        threshold: the mean return that counts as success. By default it is the best return of a
            deterministic policy without memory.
        floor: the return that counts as total failure.
        name: what results call the task.
    """
    table = _checked(horizon, initial, transition, reward, observation)
    return _task(table, _threshold(table, threshold, table.too_large()), floor=floor, name=name)


@functools.wraps(finite_task)
def remembering_task(*, threshold: float | None = None, **fields: Any) -> Task:
    """`finite_task` for a policy that sees a history, and so may beat every memoryless one."""
    arrays = ("horizon", "initial", "transition", "reward", "observation")
    table = _checked(*(fields.pop(key, None) for key in arrays))
    return _task(table, _threshold(table, threshold, "has a history"), **fields)


def _task(table: Tables, threshold: float, **fields: Any) -> Task:
    return Task(
        reset=Pure(_reset),
        step=Pure(_step),
        params={
            key: getattr(table, key) for key in ("initial", "transition", "reward", "observation")
        },
        observation_space=Discrete(table.observations),
        action_space=Discrete(table.actions),
        horizon=table.horizon,
        threshold=threshold,
        **fields,
    )


def read(path: Path) -> dict[str, Any]:
    """The arguments of `finite_task` that a file gives. Keys may have any letter case."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"the file is above {MAX_FILE_BYTES // 2**20} MB; use fewer states")
        fields = json.loads(path.read_bytes(), object_pairs_hook=_fields)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read the file ({error.strerror}); check the path") from error
    except json.JSONDecodeError as error:
        found = error.doc[error.pos : error.pos + 20].partition("\n")[0]
        raise InputError(
            f"the file is not valid JSON ({error}, at {found!r}); correct it there. JSON allows no "
            "comment, and no comma before a closing bracket"
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"the file is not valid JSON ({error}); correct it there") from error
    if not isinstance(fields, dict):
        raise InputError('the file must hold one object, such as {"horizon": 3, …}')
    parameters = inspect.signature(finite_task).parameters
    if unknown := fields.keys() - parameters.keys():
        key = min(unknown)
        raise InputError(f"unknown key {key!r}; {suggest(key, parameters)}")
    for key, parameter in parameters.items():
        if parameter.default is parameter.empty and key not in fields:
            raise InputError(f"the key {key!r} is missing; add it")
    return fields


def tables_of(task: Task) -> Tables | None:
    """None unless the task is finite, and still acts and observes as `finite_task` made it."""
    if (task.reset, task.step) != (Pure(_reset), Pure(_step)):
        return None
    table = _checked(task.horizon, **task.params)
    spaces = Discrete(table.observations), Discrete(table.actions)
    if (task.observation_space, task.action_space) != spaces:
        return None
    least = -np.inf if task.reward_floor is None else task.reward_floor
    return dataclasses.replace(table, reward=np.maximum(table.reward, least))


def _reset(key: jax.Array, params: Any) -> tuple[jax.Array, jax.Array]:
    return _draw(key, params["initial"], params)


def _step(key: jax.Array, state: jax.Array, action: jax.Array, params: Any) -> tuple[Any, ...]:
    following = _draw(key, jnp.asarray(params["transition"])[state, action], params)
    return *following, jnp.asarray(params["reward"])[state, action], False


def _draw(key: jax.Array, probabilities: jax.Array, params: Any) -> tuple[jax.Array, jax.Array]:
    state = jax.random.choice(key, len(probabilities), p=probabilities)
    return state, jnp.asarray(params["observation"])[state]


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key.strip().lower() in fields:
            raise InputError(f"the key {key!r} is given twice; keep one")
        fields[key.strip().lower()] = value
    return fields


def _threshold(table: Tables, given: float | None, obstacle: str | None) -> float:
    """`obstacle` says why the best policy cannot be found, if so."""
    if given is None and obstacle:
        raise InputError(f"it {obstacle}, so the best cannot be found; give a threshold")
    best = table.ceiling() if obstacle else float(tables.returns(table).max())
    if given is None:
        return best
    if finite_number("threshold", given) > best + SUM_TOLERANCE * abs(best):
        raise InputError(
            f"threshold {given:.12g} is out of reach, since no policy returns more than "
            f"{best:.12g}; lower it, or leave it out"
        )
    return given if given <= best + ROUNDING * abs(best) else best


def _checked(horizon: Any, initial: Any, transition: Any, reward: Any, observation: Any) -> Tables:
    horizon = int(horizon) if isinstance(horizon, float) and horizon.is_integer() else horizon
    horizon = whole_number("horizon", horizon, low=1, high=MAX_HORIZON)
    states = _length("initial", initial), "state, as initial has"
    _length("transition", transition)
    actions = _length("transition[0]", transition[0]), "action, as transition[0] has"
    if states[0] ** 2 * actions[0] > MAX_TRANSITIONS:
        raise InputError(f"transition has more than {MAX_TRANSITIONS:,} entries; use fewer states")

    seen = range(states[0]) if observation is None else observation
    seen = _array("observation", seen, states)
    strays = (seen != seen.round()) | (seen < 0) | (seen >= MAX_SIZE)
    if strays.any():
        state = strays.argmax()
        raise InputError(
            f"observation[{state}] is {seen[state]:g}; use a whole number from 0 to {MAX_SIZE - 1}"
        )
    return Tables(
        horizon=horizon,
        initial=_distributions("initial", _array("initial", initial, states)),
        observation=seen.astype(int),
        transition=_distributions(
            "transition", _array("transition", transition, states, actions, states)
        ),
        reward=_array("reward", reward, states, actions),
    )


def _length(place: str, value: Any) -> int:
    if not (isinstance(value, list | tuple | range) or bool(getattr(value, "shape", ()))):
        raise InputError(f"{place} must be a list, not {value!r:.40}")
    return whole_number(f"the length of {place}", len(value), low=1, high=MAX_SIZE)


def _array(place: str, value: Any, *axes: tuple[int, str]) -> np.ndarray:
    """`axes` has each length, and what it counts. The first fault is named by its place."""
    length, counted = axes[0]
    if _length(place, value) != length:
        raise InputError(f"{place} has {len(value)} entries; give {length}, one for each {counted}")
    entries = value.tolist() if hasattr(value, "tolist") else value
    if axes[1:]:
        return np.array([_array(f"{place}[{i}]", row, *axes[1:]) for i, row in enumerate(entries)])
    for index, entry in enumerate(entries):
        if not (isinstance(entry, int | float | np.integer | np.floating) and -1e30 < entry < 1e30):
            raise InputError(f"{place}[{index}] must be a finite number, not {entry!r:.40}")
    return np.array(entries, float)


def _distributions(name: str, rows: np.ndarray) -> np.ndarray:
    def place(index: np.ndarray) -> str:
        return name + "".join(f"[{each}]" for each in index)

    if (rows < 0).any():
        index = np.argwhere(rows < 0)[0]
        raise InputError(f"{place(index)} is {rows[*index]:g}; a probability cannot be negative")
    sums = rows.sum(-1, keepdims=True)
    if (wrong := abs(sums - 1) > SUM_TOLERANCE).any():
        index = np.argwhere(wrong)[0]
        raise InputError(f"{place(index[:-1])} sums to {sums[*index]:g}; make it sum to 1")
    # Rows that are right stay as they are, so checking twice changes nothing.
    return np.where(abs(sums - 1) > ROUNDING, rows / sums, rows)
