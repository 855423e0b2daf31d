"""A task whose steps call Gymnasium's environments on the host."""

import contextlib
import copy
import functools
import hashlib
import json
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, TaskFault, summarise
from rcjax.engine import host_faults, limits
from rcjax.tasks import host_calls
from rcjax.tasks.gym import identity, pool, workers
from rcjax.tasks.gym.pool import Pool
from rcjax.tasks.spaces import Discrete, Space, outline

DEFAULT_HORIZON = 1000
# Every step carries the episode's actions so far.
MAX_HISTORY = 200_000
# Workers take a while to start and to answer, so they serve steps and jobs of at least this long.
WORKER_STEP_SECONDS, WORKER_JOB_SECONDS = 40e-6, 2.0
_DIGEST_SIZE = 4

Maker = Callable[[], gymnasium.Env]

_hosts: dict[bytes, "_Host"] = {}


class Episode(NamedTuple):
    trail: jax.Array
    seed: jax.Array
    elapsed: jax.Array
    over: jax.Array
    history: jax.Array


def fields(
    given: gymnasium.Env | Maker, horizon: int | None, recipe: dict[str, Any] | None
) -> dict[str, Any]:
    """Of the `Task`. With a `recipe`, a worker process can make the environment too."""
    make = given if callable(given) else _copier(given)
    sample = _made(make)
    name = sample.spec.id if sample.spec else type(sample.unwrapped).__name__
    limit = sample.spec.max_episode_steps if sample.spec else None
    limit = min(filter(None, (limit, *_time_limits(sample))), default=None)
    horizon = horizon or limit or DEFAULT_HORIZON
    try:
        with contextlib.closing(sample):
            described = identity.description(sample)
            first, second = identity.behaviour(sample), identity.behaviour(sample)
        behaviour = first.digest if first.digest == second.digest else None
        if behaviour and not callable(given) and identity.behaviour(given).digest != behaviour:
            raise InputError(
                f"a copy of this {name} acts otherwise than it does, since copying loses what was "
                "changed after it was made; pass a function that makes it"
            )
        settings = horizon, limit or horizon, behaviour
        live = Pool(make, *settings)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the environment {name} raised {summarise(error)}") from error
    if math.prod(live.history()[0]) > MAX_HISTORY:
        raise InputError(f"an episode has over {MAX_HISTORY:,} numbers of action; shorten horizon")

    digest = hashlib.sha256(described + repr(settings).encode())
    params = np.frombuffer(digest.digest(), "<u4", _DIGEST_SIZE)
    # With the digest, a worker that has an earlier edit of the environment builds it anew.
    asked = recipe and json.dumps({**recipe, "settings": settings, "digest": digest.hexdigest()})
    pays = behaviour and second.seconds_per_step > WORKER_STEP_SECONDS and limits.cores() > 1
    _hosts[params.tobytes()] = _Host(name, live, asked.encode() if asked and pays else None)
    reset, step = _functions(live.observations, live.actions, *live.history())
    return {
        "reset": reset,
        "step": step,
        "_entries": _entries(sample.observation_space),
        "params": params,
        "observation_space": live.observations,
        "action_space": live.actions,
        "horizon": horizon,
        "_step_seconds": second.seconds_per_step,
    }


def _copier(environment: gymnasium.Env) -> Maker:
    """Of the environment as it is now, whatever the user does to it later."""
    return functools.partial(copy.deepcopy, _made(functools.partial(copy.deepcopy, environment)))


def _made(make: Maker) -> gymnasium.Env:
    try:
        made = make()
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the environment could not be made ({summarise(error)})") from error
    if not isinstance(made, gymnasium.Env):
        raise InputError(f"it gave a {type(made).__name__}; return one gymnasium.Env")
    return made


def _time_limits(environment: Any) -> list[int]:
    if not isinstance(environment, gymnasium.Wrapper):
        return []
    own = vars(environment).get("_max_episode_steps")
    return [*filter(None, [own]), *_time_limits(environment.env)]


def _entries(space: gymnasium.Space) -> dict[str, int] | None:
    if not isinstance(space, gymnasium.spaces.Dict):
        return None
    return {key: gymnasium.spaces.flatdim(each) for key, each in space.items()}


@functools.cache
def _functions(
    observations: Space, actions: Space, history: tuple[int, ...], dtype: Any
) -> tuple[Callable, Callable]:
    """`params` is a digest that names the environment on the host, so a family shares programs."""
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
        return answer[: pool.REWARD], seen, numbers[pool.REWARD], answer[pool.STATUS] == pool.ENDED

    def reset(key: jax.Array, params: Any) -> tuple[Episode, jax.Array]:
        bits = jax.random.bits(key, (2,), jnp.uint32)
        start = Episode(bits, bits[0], jnp.uint32(0), jnp.bool_(False), jnp.zeros(history, dtype))
        trail, seen, _, _ = ask(params, start, pool.RESET, jnp.zeros(actions.shape))
        return start._replace(trail=trail), seen

    def step(key: jax.Array, episode: Episode, action: jax.Array, params: Any) -> tuple:
        kind = jnp.where(episode.over, pool.IDLE, pool.STEP)
        trail, seen, reward, ended = ask(params, episode, kind, action)
        now = jnp.arange(history[0]).reshape(-1, *[1] * action.ndim) == episode.elapsed
        past, elapsed = jnp.where(now, action.astype(dtype), episode.history), episode.elapsed + 1
        over = episode.over | ended | (elapsed >= history[0])
        return Episode(trail, episode.seed, elapsed, over, past), seen, reward, ended | episode.over

    return reset, step


class _Host:
    """One kind of environment: in this process, and then in workers once its job proves long."""

    def __init__(self, name: str, live: Pool, recipe: bytes | None) -> None:
        self.name, self._live, self._recipe, self._seconds = name, live, recipe, 0.0
        self._cores = limits.cores()

    def __call__(self, rows: np.ndarray, histories: np.ndarray | None = None) -> np.ndarray:
        if self._recipe and self._seconds > WORKER_JOB_SECONDS:
            size = math.prod(self._live.observations.shape)
            return workers.ask(self._cores, self._recipe, size, rows, histories)
        began = time.perf_counter()
        answers = self._live(rows, histories)
        self._seconds += time.perf_counter() - began
        return answers


class _Call(host_calls.HostFunction):
    def __init__(self, description: str, size: int) -> None:
        super().__init__(description)
        self._width = pool.OBSERVATION + size

    def __call__(self, batch: Any, pasts: Any) -> np.ndarray:
        batch, pasts = np.asarray(batch), np.asarray(pasts)
        rows = batch.reshape(-1, batch.shape[-1])
        pasts = pasts.reshape(len(rows), *pasts.shape[batch.ndim - 1 :])
        digests, rows = rows[:, :_DIGEST_SIZE], rows[:, _DIGEST_SIZE:]
        answers = np.zeros((len(rows), self._width), np.uint32)
        answers[:, pool.STATUS] = pool.ENDED
        due = np.flatnonzero(rows[:, pool.KIND] != pool.IDLE)
        while len(due) and not host_faults.any_reported():
            alike = (digests[due] == digests[due[0]]).all(1)
            host, own, due = _hosts[digests[due[0]].tobytes()], due[alike], due[~alike]
            try:
                answers[own] = found = host(rows[own])
                if len(missing := own[found[:, pool.STATUS] == pool.MISSING]):
                    answers[missing] = host(rows[missing], pasts[missing])
            except BaseException as error:
                workers.stop()
                cause = (
                    error
                    if isinstance(error, workers.Failure | InputError)
                    else f"it raised {summarise(error)}"
                )
                host_faults.report(TaskFault(f"the environment {host.name} failed: {cause}"))
        return answers.reshape(*batch.shape[:-1], -1)
