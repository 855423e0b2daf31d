"""What untrained policies meet in an environment. It fixes the units for all later ones."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rcjax._errors import TaskFault
from rcjax.core.environment import ROUNDING, Environment
from rcjax.core.networks import coordinates
from rcjax.core.networks.coordinates import Coordinates, OneHot, Standardised
from rcjax.core.networks.policies import Policy
from rcjax.core.seeds import Seed
from rcjax.core.spaces import Box, Discrete, Space
from rcjax.estimate.learning.recording import ENVIRONMENTS, STEPS, record

BLIND_EPISODES = 1024
HELD_STEPS = 64

Player = tuple[Environment, Policy]


def survey(names: Sequence[str], players: Sequence[Player], seed: Seed) -> list[Environment]:
    """Each environment, still unscaled, with standardised observations and scaled rewards."""
    found = zip(names, players, _samples(players, seed), strict=True)
    return [_scaled(name, environment, *sample) for name, (environment, _), sample in found]


def widened(environment: Environment, policy: Policy, hold: int, seed: Seed) -> Environment:
    """A surveyed task in the units of `policy`'s noise, held for so many steps at a time.

    Noise that changes at every step stays near the start, so in its units a goal can be huge.
    """
    units = environment.observations
    assert isinstance(units, Standardised)
    raw = environment.replace(observations=units.raw()).held(hold)
    seen = np.hstack(record([(raw, policy)], seed, explores=True, steps=HELD_STEPS)[0]["features"])
    return environment.replace(observations=_fitted(units, seen[:, np.isfinite(seen).all(0)]))


def _fitted(space: Coordinates, elements: np.ndarray) -> Coordinates:
    if not (isinstance(space, Standardised) and elements.size):
        return space
    box = Box(*(np.reshape(bound, space.shape) for bound in (space.low, space.high)))
    return coordinates.from_samples(box, elements)


def _scaled(
    name: str, environment: Environment, features: np.ndarray, rewards: np.ndarray
) -> Environment:
    observations = environment.observations
    # Divergence is reported by the runs that meet it; here it must not spoil the units.
    features = features[:, np.isfinite(features).all(0)]
    _check_features(name, observations, features)
    observations = _fitted(observations, features)
    rewards = rewards[np.isfinite(rewards)].astype(float)
    typical_reward = np.sqrt(np.mean(rewards**2)) if rewards.any() else 1.0
    reward_scale = environment.typical_reward / typical_reward
    return environment.replace(observations=observations, reward_scale=float(reward_scale))


def is_blind(environment: Environment, policy: Policy, seed: Seed) -> bool:
    """Whether every deterministic policy is constant: no constant action meets two observations.

    `environment` is unscaled. False where this cannot be tried in full.
    """
    actions, horizon = environment.actions, environment.dynamics.horizon
    if not isinstance(actions, OneHot) or horizon > STEPS:
        return False
    first = None
    rounds = math.ceil(BLIND_EPISODES / (ENVIRONMENTS * (STEPS // horizon)))
    for round_, action in itertools.product(range(rounds), np.eye(actions.size)[:, :, None]):
        [(features, _)] = _samples([(environment, policy.constant(action))], seed.child(round_))
        first = features[:, :1] if first is None else first
        if not (features == first).all():
            return False
    return True


def outside(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """The indices of the finite values that pass their bounds by more than rounding."""
    near = np.isclose(values, np.clip(values, low, high), rtol=ROUNDING, atol=ROUNDING)
    return np.argwhere(np.isfinite(values) & ~near)


def _samples(players: Sequence[Player], seed: Seed) -> list[tuple[np.ndarray, np.ndarray]]:
    """The observations, not clipped to their bounds, and the rewards that each policy meets."""
    recorded = record([(_unclipped(task), policy) for task, policy in players], seed, explores=True)
    return [(np.hstack(steps["features"]), steps["reward"]) for steps in recorded]


def _unclipped(environment: Environment) -> Environment:
    if isinstance(environment.observations, OneHot):
        return environment
    return environment.replace(observations=environment.observations.replace(bounded=False))


def check_inside(name: str, space: Space, observations: np.ndarray) -> None:
    """Of one observation, or of a column for each."""
    if isinstance(space, Discrete):
        if ((observations < space.start) | (observations > space.last)).any():
            raise TaskFault(
                f"task {name!r} observes an integer outside {space.start} to {space.last}; "
                "make observation_space larger"
            )
        return
    columns = observations.reshape(space.low.size, -1)
    strays = outside(columns, space.low.reshape(-1, 1), space.high.reshape(-1, 1))
    if len(strays):
        raise TaskFault(
            f"task {name!r} observes {columns[*strays[0]]:.4g} in entry {strays[0, 0]}, "
            "outside observation_space; widen the Box, whose bounds may be infinite"
        )


def _check_features(name: str, space: Coordinates, features: np.ndarray) -> None:
    if isinstance(space, Standardised):
        check_inside(name, Box(space.low, space.high), features)
    else:  # an integer outside the set has no feature
        elements = np.where(features.any(0), space.start, space.start - 1)
        check_inside(name, Discrete(space.size, space.start), elements)
