"""The extragradient method: both players look one move ahead, and use the move from there.

On a bilinear game it converges, where alternating steps circle the equilibrium.
"""

import jax

from rcjax.core.game import Costs, Game, GameState

_WEIGHTS = ("policy", "encoder", "decoder", "log_stds")


def step(game: Game, key: jax.Array, state: GameState) -> tuple[GameState, Costs]:
    first_key, second_key = jax.random.split(key)
    ahead, _ = _move_together(game, first_key, state)
    further, costs = _move_together(game, second_key, ahead)

    # The second move is made from the start. Critics and optimisers keep what both have taught.
    weights = jax.tree.map(
        lambda start, before, after: start + (after - before),
        *({name: getattr(each, name) for name in _WEIGHTS} for each in (state, ahead, further)),
    )
    return further.replace(**weights), costs


def _move_together(game: Game, key: jax.Array, state: GameState) -> tuple[GameState, Costs]:
    """Each player descends against the other's weights as they were."""
    state, batch = game.sample(key, state)
    first, policy_cost = game.descend_policy(state, batch)
    second, adapter_cost = game.descend_adapter(first.replace(policy=state.policy), batch)
    return second.replace(policy=first.policy), (policy_cost, adapter_cost)
