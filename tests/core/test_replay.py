import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rcjax.core import episodes as loop
from rcjax.core.episodes import Episodes
from rcjax.core.learners.replay import ReplayBuffer
from tests import probes

KEY = jax.random.key(0)


def filled(task, steps, length):
    environment, policy = probes.ready(task, discount=0.5)
    episodes = Episodes.start(environment, policy, KEY, 2)
    _, transitions = loop.collect(environment, policy, episodes, KEY, steps)
    empty = ReplayBuffer.empty(environment, 0, length, 2)
    return environment, jax.lax.scan(lambda r, step: (r.insert(step), ()), empty, transitions)[0]


@pytest.mark.parametrize(("steps", "held"), [(3, range(3)), (11, range(3, 11))])
def test_draws_cover_what_is_held_and_nothing_else(steps, held):
    environment, replay = filled(probes.counter(horizon=100), steps, length=8)
    drawn = replay.draw(environment, KEY, 500, lookahead=3)
    assert set(drawn.inputs[0].tolist()) == set(held)
    np.testing.assert_array_equal(drawn.next_inputs, np.minimum(drawn.inputs + 3, steps))


@pytest.mark.parametrize("ends_at", [5, np.inf])
def test_a_lookahead_stops_at_the_end_and_only_a_termination_ends_the_future(ends_at):
    environment, replay = filled(probes.counter(horizon=5, ends_at=ends_at), 20, length=12)
    drawn = replay.draw(environment, KEY, 500, lookahead=3)
    steps = np.minimum(3, 5 - drawn.inputs[0])
    np.testing.assert_array_equal(drawn.next_inputs[0], drawn.inputs[0] + steps)
    np.testing.assert_allclose(drawn.reward, 2 * (1 - 0.5**steps))
    np.testing.assert_allclose(drawn.discount, 0.5**steps * (drawn.next_inputs[0] < ends_at))


def test_inserting_under_vmap_copies_no_buffer():
    environment, policy = probes.ready(probes.counter())
    episodes = Episodes.start(environment, policy, KEY, 2)
    _, steps = loop.collect(environment, policy, episodes, KEY, 5)
    replays = jax.vmap(lambda _: ReplayBuffer.empty(environment, 0, 10_000, 2))(jnp.arange(4))
    fill = jax.vmap(lambda replay: jax.lax.scan(lambda r, s: (r.insert(s), ()), replay, steps)[0])
    memory = jax.jit(fill, donate_argnums=0).lower(replays).compile().memory_analysis()
    assert memory.temp_size_in_bytes < replays.rows.nbytes / 100
