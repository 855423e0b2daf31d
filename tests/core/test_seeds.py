"""The keys that rcjax derives from a caller's key."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax.core.seeds import TracedSeed, split

COUNT = 2000
STEPS, ZEROS = np.arange(COUNT, dtype="u4"), np.zeros(COUNT, "u4")
NEIGHBOURS = {
    "key(i)": lambda: jax.vmap(jax.random.key)(STEPS),
    "PRNGKey(i)": lambda: jax.vmap(jax.random.PRNGKey)(STEPS),
    "key(-i)": lambda: jax.vmap(jax.random.key)(-STEPS.astype("i4")),
    "key(i << 32)": lambda: np.stack([STEPS, ZEROS], 1),
    "a grid of both words": lambda: np.stack(np.divmod(STEPS, 40), 1),
    "rbg": lambda: jax.vmap(lambda i: jax.random.key(i, impl="rbg"))(STEPS),
}


@pytest.mark.parametrize("kind", NEIGHBOURS)
def test_neighbouring_keys_have_no_descendant_in_common(kind):
    def descendants(key):
        seed = TracedSeed.of_key(key)
        children = jnp.concatenate([split(each.key(), 5) for each in (seed, seed.child("part"))])
        grandchildren = jax.vmap(lambda child: split(child, 10))(children)
        return jax.random.key_data(jnp.concatenate([children, grandchildren.ravel()]))

    keys = np.asarray(jax.jit(jax.vmap(descendants))(NEIGHBOURS[kind]()))
    assert len(np.unique(keys.view("u8"))) == COUNT * 110


def lottery():
    """Its state is a new draw of 64 bits at each step."""

    def reset(key, params):
        return jax.random.bits(key, (2,), jnp.uint32), 0

    def step(key, state, action, params):
        return jax.random.bits(key, (2,), jnp.uint32), 0, jax.random.uniform(key), False

    spaces = {"observation_space": rcjax.Discrete(1), "action_space": rcjax.Discrete(2)}
    return rcjax.Task(reset=reset, step=step, horizon=5, threshold=4, **spaces)


def test_no_two_episodes_of_games_with_consecutive_keys_meet_the_same_chance():
    budget = rcjax.Budget(game_learner={"environments": 4, "steps": 1})
    spaces = dict.fromkeys(("policy", "encoder", "decoder"), "affine")
    game = rcjax.Game(lottery(), lottery(), budget=budget, progress=False, **spaces)

    def draws(number):
        start = game.init(jax.random.key(number), 1.0)
        later = game.step(jax.random.key(number), start)[0]
        return jnp.stack([x.episodes.states.T for each in (start, later) for x in each.samplers])

    found = np.ascontiguousarray(jax.jit(jax.vmap(draws))(np.arange(50)))
    assert len(np.unique(found.view("u8"))) == 50 * 4 * 4
