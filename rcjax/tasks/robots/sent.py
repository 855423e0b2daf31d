"""The action that the policy sent, which a robot's program remembers whatever became of it."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from rcjax.core import trees
from rcjax.core.spaces import Space


class Sent(struct.PyTreeNode):
    """It lies in a MuJoCo task's state. The outermost variant `told` it this step's `action`."""

    action: jax.Array
    told: jax.Array
    space: Space = struct.field(pytree_node=False)

    def hearing(self, action: jax.Array, *, told: bool) -> "Sent":
        return self.replace(action=jnp.where(self.told, self.action, action), told=jnp.array(told))


def telling(state: Any, action: jax.Array, space: Space) -> Any:
    """A task inside that has another action space hears only what it gets."""

    def tell(sent: Sent) -> Sent:
        return sent.hearing(action, told=True) if sent.space == space else sent

    return trees.replaced(state, Sent, tell)
