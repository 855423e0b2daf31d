"""Algorithm 1 of Ho, Farid and Majumdar. With SAC as the learner it is their Algorithm 2."""

import jax

from rcjax.core.game import Costs, Game, GameState


def step(game: Game, key: jax.Array, state: GameState) -> tuple[GameState, Costs]:
    # Step 0: act in both tasks, and update their critics.
    state, batch = game.sample(key, state)

    # Step 1: descend c₁ = L₂(π₂) - α L₁(g∘π₂∘h) in π₂.
    state, policy_cost = game.descend_policy(state, batch)

    # Step 2: descend c₂ = L₁(g∘π₂∘h) in h and g. π₂ has moved, so the batch is new.
    state, batch = game.resample(key, state, batch)
    state, adapter_cost = game.descend_adapter(state, batch)

    return state, (policy_cost, adapter_cost)
