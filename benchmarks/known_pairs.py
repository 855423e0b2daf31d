"""Pairs of tasks whose verdict, and its cause, are known by construction."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import rcjax

STEP, HORIZON = 0.1, 60
# For the masses of task 1 and of task 2, how many pairs are drawn.
SHAPES = {(1, 1): 5, (2, 2): 5, (2, 1): 6, (3, 2): 2, (3, 1): 2}
SMALL = {"encoder": "mlp:32x32", "decoder": "mlp:32"}
AFFINE = {"encoder": "affine", "decoder": "affine"}
IDENTITY = {"encoder": "identity", "decoder": "identity"}


class Pair(NamedTuple):
    name: str
    task1: Any
    task2: Any
    spaces: dict[str, str]
    cause: str | None = None


def _reset(key: jax.Array, params: dict) -> tuple[jax.Array, jax.Array]:
    count = len(params["motors"])
    state = jnp.append(jax.random.uniform(key, (count,), minval=-1), jnp.zeros(count))
    return state, params["sensors"] @ state


def _step(key: jax.Array, state: jax.Array, action: jax.Array, params: dict) -> tuple:
    places, speeds = jnp.split(state, 2)
    forces = (
        params["motors"] * action + params["springs"] @ jnp.sin(places) - params["drag"] * speeds
    )
    speeds += STEP * forces
    state = jnp.append(places + STEP * speeds, speeds)
    reward = jnp.exp(-2 * jnp.linalg.norm(state[: len(places)]))
    return state, params["sensors"] @ state, reward, False


def masses(count: int, seed: int) -> rcjax.Task:
    """So many coupled masses, each with a motor, are to be brought to rest at 0.

    Its threshold is 95% of the return of a witness, which drives each motor at full force one way
    or the other. One number can carry those choices as its binary digits. An encoder writes it
    with one steep unit for each motor, and a decoder reads it with seven at most. So every
    continuous policy that is not constant can be wrapped to act as the witness does.
    """
    draw = np.random.default_rng([count, seed])
    params = {
        "motors": draw.uniform(0.8, 1.6, count) * draw.choice([-1, 1], count),
        "springs": draw.uniform(-0.3, 0.3, (count, count)),
        "drag": draw.uniform(0.1, 0.6, count),
        "sensors": np.eye(2 * count) + draw.uniform(-0.3, 0.3, (2 * count, 2 * count)),
    }
    task = rcjax.Task(
        reset=_reset,
        step=_step,
        params=jax.tree.map(np.float32, params),
        horizon=HORIZON,
        observation_space=rcjax.Box(np.full(2 * count, -np.inf), np.inf),
        action_space=rcjax.Box(-np.ones(count), 1),
        name=f"{count} masses #{seed}",
    )
    leads = np.kron([1, 0.5], np.eye(count)) @ np.linalg.inv(params["sensors"])

    def witness(seen: jax.Array) -> jax.Array:
        return -jnp.sign(params["motors"] * (leads @ seen))

    earned = rcjax.evaluate(witness, task, jax.random.key(seed), episodes=4096).mean()
    return dataclasses.replace(task, threshold=0.95 * float(earned))


def reducing(seed: int = 0) -> Iterator[Pair]:
    """Where task 2 has fewer masses than task 1, the adapter must pass a bottleneck."""
    for (first, second), count in SHAPES.items():
        task2 = masses(second, 100 * seed)
        for number in range(1, count + 1):
            task1 = masses(first, 100 * seed + 10 * second + number)
            yield Pair(f"{task1.name} / {task2.name}", task1, task2, SMALL)


def answering(
    name: str, right: Callable, actions: Any, *, sizes: tuple = (0.2, 1.0), shown: int = 8
) -> rcjax.Task:
    """Two numbers of these `sizes` are `shown` for so many of 8 steps. `right` gives the answer."""

    def seen(state: tuple) -> jax.Array:
        numbers, time = state
        return jnp.where(time < shown, numbers, 0.0)

    def reset(key: jax.Array, params: Any) -> tuple:
        signs, lengths = jax.random.uniform(key, (2, 2))
        numbers = jnp.sign(signs - 0.5) * (sizes[0] + lengths * (sizes[1] - sizes[0]))
        return (numbers, 0), seen((numbers, 0))

    def step(key: jax.Array, state: tuple, action: jax.Array, params: Any) -> tuple:
        reward = jnp.exp(-2 * jnp.sum((action - right(state[0])) ** 2))
        state = state[0], state[1] + 1
        return state, seen(state), reward, False

    return rcjax.Task(
        reset=reset,
        step=step,
        horizon=8,
        threshold=7.6,
        observation_space=rcjax.Box(np.full(2, -np.inf), np.inf),
        action_space=actions,
        name=name,
    )


def caused() -> Iterator[Pair]:
    """Two for each cause. In each, task 1 does not reduce, and has only that obstacle."""
    two, line, plane = rcjax.Discrete(2), rcjax.Box(-np.ones(1), 1), rcjax.Box(-np.ones(2), 1)

    def is_positive(numbers: jax.Array) -> jax.Array:
        return numbers[0] > 0

    sign = answering("sign", is_positive, two)
    copy = answering("copy one", lambda x: x[0], line)
    quadrant = answering("quadrant", lambda x: 2 * (x[0] > 0) + (x[1] > 0), rcjax.Discrete(4))
    pairs = {
        "constant": [
            ("cartpole-up", "cartpole-down", {}),
            (copy, answering("hold", lambda x: 0.5, line), SMALL),
        ],
        "actions": [
            (quadrant, sign, {}),
            (answering("copy two", lambda x: x, plane), copy, AFFINE),
        ],
        "nonlinearity": [
            (answering("same signs", lambda x: x[0] * x[1] > 0, two), sign, AFFINE),
            (answering("product", lambda x: 1.5 * x[0] * x[1] / abs(x).sum(), line), copy, AFFINE),
        ],
        "memory": [
            (answering("recall", is_positive, two, shown=2), sign, {}),
            ("cartpole-up,obs.hide=1+3", "cartpole-up", {}),
        ],
        "detection": [
            (answering("far sign", is_positive, two, sizes=(1.2, 2.0)), sign, IDENTITY),
            ("cartpole-up,gravity=12", "cartpole-up", IDENTITY),
        ],
    }
    for cause, some in pairs.items():
        for task1, task2, spaces in some:
            names = (getattr(each, "name", each) for each in (task1, task2))
            yield Pair(" / ".join(names), task1, task2, spaces, cause)
