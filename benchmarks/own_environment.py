"""What a user might write for Gymnasium."""

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit, TransformObservation


class Slider(gymnasium.Env):
    """A carriage on a rail. Its cost is its distance from the middle, to some `power`."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, power: int, motor: float) -> None:
        self.power, self.motor = power, motor

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.place, self.speed = self.np_random.uniform(-1, 1), 0.0
        return np.float32([self.place, self.speed]), {}

    def step(self, action: np.ndarray) -> tuple:
        self.speed += 0.1 * (2 * self.motor * float(action[0]) - 0.5 * self.speed)
        self.place += 0.1 * self.speed
        cost = abs(self.place) ** self.power
        return np.float32([self.place, self.speed]), -cost, False, False, {}


def slider(
    power: int = 2, motor: float = 1.0, swapped: bool = False, horizon: int = 50
) -> gymnasium.Env:
    """If its sensors are `swapped`, it shows the speed before the place."""
    limited = TimeLimit(Slider(power, motor), horizon)
    return TransformObservation(limited, np.flip, None) if swapped else limited
