"""Fits an environment's units to what random actions meet, once and for all policies."""

from typing import Any

import jax
import numpy as np

from rcjax.engine import sweep
from rcjax.engine.seeds import Seed
from rcjax.learning import rollout
from rcjax.learning.environment import Environment
from rcjax.networks import coordinates, policies
from rcjax.networks.coordinates import Standardised
from rcjax.networks.function_spaces import Perceptron
from rcjax.tasks.spaces import Box

EPISODES = 64
STEPS = 256
# Rewards are scaled so that a critic's targets are of about this size.
TYPICAL_VALUE = 2.0


def survey(environment: Environment, seed: Seed) -> Environment:
    """`environment`, still unscaled, with standardised observations and scaled rewards."""
    observations = environment.observations
    wanderer = policies.new_policy(Perceptron(()), observations, environment.actions, seed)
    wanderer = wanderer.replace(network=wanderer.network.rescaled(0.0))
    [(features, rewards)] = sweep.apply(_wander, [(environment, wanderer, seed)], label="Surveying")

    # Divergence is reported by the runs that meet it; here it must not spoil the units.
    features = features[:, np.isfinite(features).all(0)]
    if isinstance(observations, Standardised) and features.size:
        box = Box(
            *(np.reshape(b, observations.shape) for b in (observations.low, observations.high))
        )
        observations = coordinates.from_samples(box, features)
    rewards = rewards[np.isfinite(rewards)].astype(float)
    typical_reward = np.sqrt(np.mean(rewards**2)) if rewards.any() else 1.0
    reward_scale = TYPICAL_VALUE * (1 - environment.discount) / typical_reward
    return environment.replace(observations=observations, reward_scale=float(reward_scale))


def _wander(cell: Any) -> tuple[jax.Array, jax.Array]:
    environment, wanderer, seed = cell
    start_key, key = jax.random.split(seed.key())
    episodes = rollout.Episodes.start(environment, start_key, EPISODES)
    _, transitions = rollout.collect(environment, wanderer, episodes, key, STEPS)
    return rollout.as_columns(transitions.features)[0], transitions.reward
