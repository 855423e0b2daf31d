"""A Gymnasium environment with known returns, and both ways to play one."""

import gymnasium
import jax
import numpy as np

from rcjax.core.dynamics import separate
from rcjax.core.truncation import truncated
from rcjax.engine import host_faults

HORIZON = 10
BONUS = 0.0
# Environments with equal spaces and horizons then share their programs.
_TRACED = {}


class Echo(gymnasium.Env):
    """Shows a number, and pays `self.paid` if the action is near it. Random actions seldom are."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, bonus=0.0):
        self.held = bonus

    def draw(self):
        return self.np_random.uniform(-1, 1)

    def bonus(self):
        return self.held

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown, self.hits, self.time = self.draw(), 0, 0
        return np.float32([self.shown]), {}

    def step(self, action):
        hit = abs(action[0] - self.shown) < 0.01
        self.shown, self.hits, self.time = self.draw(), self.hits + hit, self.time + 1
        reward = hit + (self.bonus() if self.hits == HORIZON else 0.0)
        return np.float32([self.shown]), reward, False, False, {}


class FromItsModule(Echo):
    def bonus(self):
        return BONUS


class FromItsClass(Echo):
    BONUS = 0.0

    def bonus(self):
        return self.BONUS


def limited(environment):
    return gymnasium.wrappers.TimeLimit(environment, HORIZON)


def echo(bonus=0.0):
    return limited(Echo(bonus))


def episodes(task, count=8, act=lambda seen: seen, steps=None):
    """Side by side: observations, rewards, terminations and truncations, with time first."""
    dynamics, params = separate(task, _TRACED)
    keys = jax.random.split(jax.random.key(0), count)
    states, seen = host_faults.run(jax.vmap(dynamics.reset, (0, None)), keys, params)
    step, found = jax.vmap(dynamics.step, (0, 0, 0, None)), []
    for _ in range(steps or task.horizon):
        states, later, *outcome = host_faults.run(step, keys, states, act(seen), params)
        found.append((seen, *outcome, truncated(states)))
        seen = later
    return [np.array(each) for each in zip(*found, strict=True)]


def earned(task):
    """By the policy that repeats what it sees."""
    return episodes(task)[1].sum(0).mean()
