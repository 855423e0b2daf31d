"""What a user might write in JAX: small tasks, a policy, and programs that call rcjax."""

import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

import rcjax


def _task(
    start: list[float], move: Callable, observe: Callable, pay: Callable, params: dict, horizon: int
) -> rcjax.Task:
    """With one action from -1 to 1. Each entry of the state starts within plus or minus `start`."""

    def reset(key: jax.Array, params: dict) -> tuple:
        state = jnp.array(start) * jax.random.uniform(key, (len(start),), minval=-1.0)
        return state, observe(state)

    def step(key: jax.Array, state: jax.Array, action: jax.Array, params: dict) -> tuple:
        state = move(state, action[0], params)
        return state, observe(state), pay(state), False

    shape = jax.eval_shape(observe, np.zeros(len(start))).shape
    return rcjax.Task(
        reset=reset,
        step=step,
        params=params,
        horizon=horizon,
        observation_space=rcjax.Box(np.full(shape, -np.inf), np.inf),
        action_space=rcjax.Box([-1.0], [1.0]),
    )


def point(mass: float = 1.0, drag: float = 0.2, horizon: int = 100) -> rcjax.Task:
    """A mass on a line, which earns up to 1 a step for being near the origin."""

    def move(state: jax.Array, force: jax.Array, params: dict) -> jax.Array:
        speed = state[1] + 0.1 * (force - params["drag"] * state[1]) / params["mass"]
        return jnp.stack([state[0] + 0.1 * speed, speed])

    def pay(state: jax.Array) -> jax.Array:
        return 1 / (1 + (4 * state[0]) ** 2)

    return _task([1.2, 0.1], move, lambda x: x, pay, {"mass": mass, "drag": drag}, horizon)


def pendulum(torque: float = 6.5, horizon: int = 100) -> rcjax.Task:
    """It earns up to 1 a step for being upright, and is too weak to get there without a swing."""

    def move(state: jax.Array, effort: jax.Array, params: dict) -> jax.Array:
        spin = state[1] + 0.05 * (14 * jnp.sin(state[0]) + params["torque"] * effort)
        spin = spin.clip(-8, 8)
        return jnp.stack([state[0] + 0.05 * spin, spin])

    def observe(state: jax.Array) -> jax.Array:
        return jnp.stack([jnp.cos(state[0]), jnp.sin(state[0]), state[1]])

    def pay(state: jax.Array) -> jax.Array:
        return jnp.exp(2 * jnp.cos(state[0]) - 2)

    return _task([np.pi, 0.8], move, observe, pay, {"torque": torque}, horizon)


def ring(states: int = 5, horizon: int = 10, turn: int = 1) -> rcjax.Task:
    """A finite task: walk around a ring to state 0, and stay there."""
    stay = np.eye(states)
    moves = np.stack([stay, np.roll(stay, turn, 1), np.roll(stay, -turn, 1)], 1)
    initial = np.full(states, 1 / states)
    return rcjax.finite_task(
        horizon=horizon, initial=initial, transition=moves, reward=moves[..., 0]
    )


def homing(seen: jax.Array) -> jax.Array:
    """It brings a position and a speed to 0."""
    return jnp.clip(-4 * seen[:1] - 2 * seen[1:], -1, 1)


def _run(function: Callable, *arguments: jax.Array) -> dict[str, float]:
    """Compiled ahead, as rcjax's own programs are, so that the benchmark sees it run."""
    program = jax.jit(function).lower(*arguments).compile()
    began = time.perf_counter()
    mean = float(np.mean(program(*arguments)))
    return {"mean": mean, "seconds": time.perf_counter() - began}


def play_games(task1: str, task2: str, games: int, seed: int = 0) -> dict[str, float]:
    """The README's program. Its mean is the gap after 100 iterations."""
    game = rcjax.Game(task1, task2, progress=False)

    def play(key: jax.Array, alpha: jax.Array) -> jax.Array:
        keys = jax.random.split(key, 100)
        state, _ = jax.lax.scan(lambda now, key: game.step(key, now), game.init(key, alpha), keys)
        return game.score(key, state).gap

    keys = jax.random.split(jax.random.key(seed), games)
    return _run(jax.vmap(play), keys, jnp.geomspace(0.01, 100, games))


def score_policies(name: str, policies: int, episodes: int, seed: int = 0) -> dict[str, float]:
    """Random linear policies, side by side. Its mean is their return."""
    task = rcjax.make_task(name)

    def returns(key: jax.Array) -> jax.Array:
        gains = jax.random.normal(key, task.action_space.shape + task.observation_space.shape)
        return rcjax.evaluate(lambda seen: 0.1 * gains @ seen, task, key, episodes=episodes)

    return _run(jax.vmap(returns), jax.random.split(jax.random.key(seed), policies))
