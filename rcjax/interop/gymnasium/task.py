"""A task whose steps call Gymnasium's environments on the host."""

import functools
import json
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, TaskFault
from rcjax.core import host_calls
from rcjax.core.spaces import Discrete, Space, outline
from rcjax.core.task import Pure
from rcjax.core.truncation import Truncation
from rcjax.engine import host_faults, limits
from rcjax.interop.gymnasium import identity, pool, workers
from rcjax.interop.gymnasium.copies import Maker
from rcjax.interop.gymnasium.guard import Guard
from rcjax.interop.gymnasium.identity import WORDS

# Every step carries the episode's actions so far.
MAX_HISTORY = 200_000
# Workers take a while to start and to answer, so they serve steps and jobs of at least this long.
WORKER_STEP_SECONDS, WORKER_JOB_SECONDS = 40e-6, 2.0

_hosts: dict[bytes, "_Host"] = {}


class Episode(NamedTuple):
    trail: jax.Array
    seed: jax.Array
    elapsed: jax.Array
    over: jax.Array
    truncation: Truncation
    history: jax.Array


def fields(
    given: gymnasium.Env | Maker,
    horizon: int | None,
    named: tuple[str, str] | None,
    recipe: dict[str, Any] | None,
) -> dict[str, Any]:
    """Of the `Task`. One that was `named` has the place of its function, and the rest of its name.

    With a `recipe`, a worker process can make the environment too.
    """
    own = bool(recipe and recipe.get("own"))
    guard = Guard(given, horizon, own)
    live = guard.live
    if math.prod(live.history()[0]) > MAX_HISTORY:
        raise InputError(f"an episode has over {MAX_HISTORY:,} numbers of action; shorten horizon")
    # A run's folder may move, so the place is no part of what is saved.
    params = identity.name(guard.digest + (named[1] if named else ""), named[0] if named else given)
    pays = guard.repeats and guard.seconds > WORKER_STEP_SECONDS and limits.cores() > 1
    asked = {"horizon": horizon, "digest": guard.digest}
    workers.stop()  # they would keep the modules and the environment variables of their start
    for host in _hosts.values():
        host.notice(guard)
    _hosts[params.tobytes()] = _Host(guard, json.dumps(recipe | asked) if recipe and pays else None)
    reset, step = _functions(live.observations, live.actions, *live.history())
    return {
        "reset": reset,
        "step": step,
        "_entries": live.entries,
        "_choices": live.choices,
        "observation_names": live.entries and _entry_names(live.entries),
        "params": params,
        "observation_space": live.observations,
        "action_space": live.actions,
        "horizon": live.limit.horizon,
        "_step_seconds": guard.seconds,
        "_unseen": not own,
    }


def _entry_names(sizes: dict[str, int]) -> list[str]:
    """Of a flattened Dict."""
    return [
        f"{key}[{index}]" if size > 1 else str(key)
        for key, size in sizes.items()
        for index in range(size)
    ]


@functools.cache
def _functions(
    observations: Space, actions: Space, history: tuple[int, ...], dtype: Any
) -> tuple[Callable, Callable]:
    """`params` names the environment on the host, so a family shares programs."""
    size = math.prod(observations.shape)
    call = _Call(f"Gymnasium, from {outline(actions)} to {outline(observations)}", size)

    def ask(params: Any, episode: Episode, kind: Any, action: jax.Array) -> tuple[jax.Array, ...]:
        head = jnp.stack([episode.seed, episode.elapsed, jnp.uint32(kind)])
        bits = jnp.ravel(action).astype(jnp.float32).view(jnp.uint32)
        row = jnp.concatenate([params, episode.trail, head, bits])
        result = jax.ShapeDtypeStruct((pool.OBSERVATION + size,), jnp.uint32)
        answer = host_calls.call(call, result, row, episode.history, vmap_method="broadcast_all")
        numbers = answer.view(jnp.float32)
        seen = numbers[pool.OBSERVATION :].reshape(observations.shape)
        seen = seen.astype(jnp.int32) if isinstance(observations, Discrete) else seen
        return answer[: pool.REWARD], seen, numbers[pool.REWARD], numbers[pool.STATUS]

    def reset(key: jax.Array, params: Any) -> tuple[Episode, jax.Array]:
        bits = jax.random.bits(key, (2,), jnp.uint32)
        no = jnp.bool_(False)
        start = Episode(bits, bits[0], jnp.uint32(0), no, Truncation(no), jnp.zeros(history, dtype))
        trail, seen, _, _ = ask(params, start, pool.RESET, jnp.zeros(actions.shape))
        return start._replace(trail=trail), seen

    def step(key: jax.Array, episode: Episode, action: jax.Array, params: Any) -> tuple:
        kind = jnp.where(episode.over, pool.IDLE, pool.STEP)
        action = jnp.asarray(action) - (actions.start if isinstance(actions, Discrete) else 0)
        trail, seen, reward, status = ask(params, episode, kind, action)
        now = jnp.arange(history[0]).reshape(-1, *[1] * action.ndim) == episode.elapsed
        past, elapsed = jnp.where(now, action.astype(dtype), episode.history), episode.elapsed + 1
        over, cut = status != pool.GOING, Truncation(status == pool.TRUNCATED)
        after = Episode(trail, episode.seed, elapsed, over, cut, past)
        return after, seen, reward, status == pool.TERMINATED

    return Pure(reset), Pure(step)


class _Host:
    """One kind of environment: in this process, and then in workers once its job proves long."""

    def __init__(self, guard: Guard, recipe: str | None) -> None:
        self.name, self._live, self._recipe = guard.name, guard.live, recipe
        self._cores, self._seconds, self._moved = limits.cores(), 0.0, False
        self._kind, self._constants = guard.kind, guard.constants | guard.installed
        self._overwritten: set[str] = set()

    def notice(self, later: Guard) -> None:
        """The shared constants are now those that a `later` environment was made with."""
        latest = later.installed | (later.constants if later.kind is self._kind else {})
        changed = {path for path, text in latest.items() if self._constants.get(path, text) != text}
        self._overwritten = self._overwritten.difference(latest) | changed

    def __call__(self, rows: np.ndarray, histories: np.ndarray | None = None) -> np.ndarray:
        if self._overwritten:
            path = min(self._overwritten)
            name = path.rpartition(".")[2] if ".__class__" in path else path
            raise InputError(
                f"{name} belongs to its class or its module, and the same task at other options "
                "has changed it; set the value on the environment itself, so that each copy has "
                "its own"
            )
        if (recipe := self._recipe) and self._seconds > WORKER_JOB_SECONDS:
            ask = functools.partial(workers.ask, self._cores, recipe.encode(), self._live.width)
            try:
                self._moved = self._moved or ask(_one_reset_each(rows, self._cores), None).size > 0
            except workers.Failure:  # its code was edited since, or exists only in this process
                self._recipe = None
            else:
                return ask(rows, histories)
        began = time.perf_counter()
        answers = self._live(rows, histories)
        self._seconds += time.perf_counter() - began
        return answers


def _one_reset_each(like: np.ndarray, count: int) -> np.ndarray:
    rows = np.zeros((count, like.shape[1]), np.uint32)
    rows[:, pool.SEED], rows[:, pool.KIND] = np.arange(count), pool.RESET
    return rows


class _Call(host_calls.HostFunction):
    def __init__(self, description: str, size: int) -> None:
        super().__init__(description)
        self._width = pool.OBSERVATION + size

    def __call__(self, batch: Any, pasts: Any) -> np.ndarray:
        batch = np.asarray(batch)
        rows = batch.reshape(-1, batch.shape[-1])
        names, rows = rows[:, :WORDS], rows[:, WORDS:]
        answers = np.zeros((len(rows), self._width), np.uint32)
        statuses = answers.view(np.float32)[:, pool.STATUS]
        statuses[:] = pool.TERMINATED
        [due] = (rows[:, pool.KIND] != pool.IDLE).nonzero()
        while len(due) and not host_faults.any_reported():
            alike = (names[due] == names[due[0]]).all(1)
            host, own, due = _hosts[names[due[0]].tobytes()], due[alike], due[~alike]
            try:
                answers[own] = host(rows[own])
                if len(missing := own[statuses[own] == pool.MISSING]):
                    shape = len(rows), *np.shape(pasts)[batch.ndim - 1 :]
                    histories = np.asarray(pasts).reshape(shape)
                    answers[missing] = host(rows[missing], histories[missing])
            except BaseException as error:
                workers.stop()
                cause = workers.explained(error)
                host_faults.report(TaskFault(f"the environment {host.name} failed: {cause}"))
        return answers.reshape(*batch.shape[:-1], -1)
