"""Tiny tasks with known answers. Variants differ in their parameters, and so share programs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rcjax import Box, Discrete, Task
from rcjax.core.environment import Environment
from rcjax.core.networks import policies
from rcjax.core.networks.function_spaces import Perceptron
from rcjax.core.seeds import Seed
from rcjax.estimate.problem import profile

cpu_only = pytest.mark.skipif(jax.default_backend() != "cpu", reason="it counts on a CPU's blocks")

LINE = Box([-np.inf], [np.inf])
# Three equally likely cues, each with its own right answer; and a task that any action solves.
MATCHING = np.eye(3)
ANYTHING = np.ones((3, 3))
RELABELLED = np.roll(MATCHING, 1, axis=1)
# Two actions solve this, and no single one does. Wrapped, two answer two of MATCHING's three cues.
TWO_SUFFICE = [[1, 0, 1], [0, 1, 1], [1, 1, 0]]


def quiz(rewards=MATCHING, threshold=1.0, name=None):
    """One step: see a cue, answer, and earn `rewards[cue, answer]`."""
    rewards = np.asarray(rewards, np.float32)

    def reset(key, rewards):
        cue = jax.random.randint(key, (), 0, len(rewards))
        return cue, cue

    def step(key, cue, answer, rewards):
        return cue, cue, rewards[cue, answer], True

    return Task(
        reset=reset,
        step=step,
        params=rewards,
        observation_space=Discrete(rewards.shape[0]),
        action_space=Discrete(rewards.shape[1]),
        horizon=1,
        threshold=threshold,
        name=name,
    )


def aim(slope=1.0, offset=1.0, threshold=0.9):
    """One step: see x in [-1, 1], and act as near to `offset + slope * x` as [0, 2] allows."""

    def reset(key, params):
        x = jax.random.uniform(key, (1,), minval=-1.0, maxval=1.0)
        return x, x

    def step(key, x, action, params):
        miss = jnp.abs(action - params["offset"] - params["slope"] * x)[0]
        return x, x, 1 - miss, True

    return Task(
        reset=reset,
        step=step,
        params={"slope": slope, "offset": offset},
        observation_space=Box([-1.0], [1.0]),
        action_space=Box([0.0], [2.0]),
        horizon=1,
        threshold=threshold,
    )


def counter(horizon=5, ends_at=np.inf, reward=1.0, **fields):
    """Observes its own step count, earns `reward` each step, and terminates at `ends_at`."""

    def reset(key, params):
        return 0.0, jnp.zeros(1)

    def step(key, count, action, params):
        return count + 1, count[None] + 1, params["reward"], count + 1 >= params["ends_at"]

    return Task(
        reset=reset,
        step=step,
        params={"ends_at": float(ends_at), "reward": reward},
        observation_space=LINE,
        action_space=Discrete(2),
        horizon=horizon,
        **{"threshold": 5.0, **fields},
    )


def ready(task, **changes):
    """The task as learners see it, in its own units, and an untrained policy for it."""
    environment = Environment.of(task).replace(**changes)
    spaces = environment.observations, environment.actions
    return environment, policies.new_policy(Perceptron((16,)), *spaces, Seed.of("probe"))


def profiled(task, preset="quick", seed=0, **options):
    return profile(task, "probe", {"preset": preset, "seed": seed, **options})
