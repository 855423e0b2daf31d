"""Alternating steps, with an α that finds the largest value at which π₂ stays admissible."""

import jax
import jax.numpy as jnp

from rcjax.core.game import Costs, Game, GameState
from rcjax.core.rules import alternating

# The logarithm of α can move this far over the game's planned iterations.
ADAPTATION_RANGE = 20.0
# α rises while π₂, exploring, gets this close to task 2's threshold, and else falls.
HELD_SCORE = 0.95
ALPHA_RANGE = (1e-4, 1e4)


def step(game: Game, key: jax.Array, state: GameState) -> tuple[GameState, Costs]:
    state, costs = alternating.step(game, key, state)
    return state.replace(alpha=next_alpha(game, state)), costs


def next_alpha(game: Game, state: GameState) -> jax.Array:
    """Dual ascent on the constraint that π₂ be admissible, whose multiplier is 1/α."""
    _, policy_score = game.exploring_scores(state)
    slack = jnp.clip((policy_score - HELD_SCORE) / (1 - HELD_SCORE), -1.0, 1.0)
    adapted = state.alpha * jnp.exp(ADAPTATION_RANGE / game.iterations * slack)
    return jnp.where(jnp.isnan(slack), state.alpha, jnp.clip(adapted, *ALPHA_RANGE))
