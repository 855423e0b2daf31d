"""Gymnasium's CartPole, given the three actions, the options and the reward of `cartpole-up`."""

import math

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv


class CartPole(CartPoleEnv):
    def __init__(self, pole_length: float, cart_mass: float, force: float) -> None:
        super().__init__()
        self.length, self.masscart, self.force = pole_length / 2, cart_mass, force
        self.total_mass = self.masspole + self.masscart
        self.polemass_length = self.masspole * self.length
        self.theta_threshold_radians = math.radians(24)
        self.action_space = gymnasium.spaces.Discrete(3)

    def step(self, action: int) -> tuple:
        self.force_mag = self.force * (0, -1, 1)[action]
        seen, _, fell, cut, info = super().step(1)
        return seen, 1.0 - fell, fell, cut, info


def make(pole_length: float = 1.0, cart_mass: float = 1.0, force: float = 10.0) -> gymnasium.Env:
    return gymnasium.wrappers.TimeLimit(CartPole(pole_length, cart_mass, force), 200)
