"""Steps a second of MJX and of Warp, under random actions, on the default device."""

import argparse
import importlib.util
import time

import jax
import jax.numpy as jnp

import rcjax


def measured(name: str, worlds: int, steps: int) -> str:
    task = rcjax.make_task(name)
    step = jax.vmap(task.step, (0, 0, 0, None))

    def play(key: jax.Array) -> jax.Array:
        keys = jax.random.split(key, worlds)
        states = jax.vmap(task.reset, (0, None))(keys, task.params)[0]
        actions = jax.random.uniform(key, (steps, worlds, *task.action_space.shape), minval=-1)

        def advance(states: object, action: jax.Array) -> tuple:
            states, _, rewards, _ = step(keys, states, action, task.params)
            return states, rewards

        return jax.lax.scan(advance, states, actions)[1]

    began = time.perf_counter()
    program = jax.jit(play).lower(jax.random.key(0)).compile()
    program(jax.random.key(0)).block_until_ready()
    ready = time.perf_counter()
    rewards = program(jax.random.key(1)).block_until_ready()
    rate = worlds * steps / (time.perf_counter() - ready)
    diverged = int((~jnp.isfinite(rewards).all(0)).sum())
    return (
        f"{name}, {worlds:,} worlds: {rate:,.0f} steps a second after {ready - began:.0f} s "
        f"to start; {diverged} diverged"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robots", nargs="*", default=["walker2d,solver=fast", "ant"])
    parser.add_argument("--worlds", type=int, default=8192)
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    engines = ["mjx", "warp"] if importlib.util.find_spec("warp") else ["mjx"]
    for name in (f"{robot},physics={engine}" for robot in arguments.robots for engine in engines):
        print(measured(name, arguments.worlds, arguments.steps), flush=True)
    if "warp" not in engines:
        print("Warp is not installed; `uv sync --extra warp` adds it")


if __name__ == "__main__":
    main()
