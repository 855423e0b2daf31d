"""`rcjax.Recurrent`: a policy with memory."""

import dataclasses
from collections.abc import Callable
from typing import Any


@dataclasses.dataclass(frozen=True, eq=False)
class Recurrent:
    """A policy with memory. It serves wherever a policy does, and is called as its `step`.

    Example:
        >>> def step(last_angle, seen):
        ...     return seen[2], jnp.where(seen[2] + 20 * (seen[2] - last_angle) > 0, 2, 1)
        >>> policy = rcjax.Recurrent(step, jnp.zeros(()))
        >>> state, action = policy(policy.initial_state, jnp.ones(4))

    Attributes:
        step: `(state, observation) -> (state, action)`, a JAX function for one example.
        initial_state: any pytree of arrays. Each episode starts from it.
    """

    step: Callable[[Any, Any], tuple[Any, Any]]
    initial_state: Any

    def __call__(self, state: Any, observation: Any) -> tuple[Any, Any]:
        return self.step(state, observation)
