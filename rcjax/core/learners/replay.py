"""A replay buffer: a ring of steps, with an insert that costs the same at any capacity."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.episodes import Transition


class Experience(struct.PyTreeNode):
    """Q(inputs, action) should be `reward + discount * V(next_inputs)`."""

    inputs: jax.Array
    action: jax.Array
    reward: jax.Array
    discount: jax.Array
    next_inputs: jax.Array


class ReplayBuffer(struct.PyTreeNode):
    """`rows` is `[time, environment, numbers]`, so that drawing a transition reads one run."""

    rows: jax.Array
    inserted: jax.Array

    @classmethod
    def empty(cls, environment: Environment, memory: int, length: int, count: int) -> Self:
        width = 2 * (environment.observations.size + memory) + environment.actions.size + 3
        return cls(jnp.zeros((length, count, width)), jnp.int32(0))

    def insert(self, step: Transition) -> Self:
        """One step of every environment, over the oldest."""
        numbers = jnp.stack([step.reward, step.terminated, step.ended])
        row = jnp.concatenate([step.inputs, step.action, step.next_inputs, numbers]).T
        rows = self.rows.at[self.inserted % len(self.rows)].set(row, mode="promise_in_bounds")
        return self.replace(rows=rows, inserted=self.inserted + 1)

    def draw(
        self, environment: Environment, key: jax.Array, size: int, lookahead: int
    ) -> Experience:
        """Uniform draws, each of `lookahead` steps or up to its episode's end or the present."""
        length, count, width = self.rows.shape
        held = jnp.minimum(self.inserted, length)
        # One draw, where `randint` makes three. The bias is under rows / 2³².
        drawn = jax.random.bits(key, (size,)) % (held * count).astype(jnp.uint32)
        age, column = jnp.divmod(drawn.astype(jnp.int32), count)
        ahead = jnp.arange(lookahead)[:, None]
        places = (self.inserted - 1 - age + ahead) % length * count + column
        # The barrier keeps XLA from working out each place again for every number in its row.
        places, flat = jax.lax.optimization_barrier(places), self.rows.reshape(length * count, -1)
        rows = flat.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)
        rows = rows.swapaxes(1, 2)
        seen = (width - environment.actions.size - 3) // 2
        inputs, action, following, numbers = jnp.split(
            rows, [seen, width - seen - 3, width - 3], axis=1
        )
        reward, terminated, ended = numbers.swapaxes(0, 1)

        counted = (jnp.cumsum(ended, 0) == ended) & (ahead <= age)
        steps = counted.sum(0)
        is_last = ahead == steps - 1
        return Experience(
            inputs=inputs[0],
            action=action[0],
            reward=jnp.where(counted, environment.discount**ahead * reward, 0.0).sum(0),
            discount=environment.discount**steps * (1 - (is_last * terminated).sum(0)),
            next_inputs=jnp.where(is_last[:, None], following, 0.0).sum(0),
        )
