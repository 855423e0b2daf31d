"""A policy with memory."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax

from rcjax._errors import InputError, summarise


@dataclasses.dataclass(frozen=True, eq=False)
class Recurrent:
    """A policy that carries a state from step to step. Call it as you would call `step`.

    This one acts on the change since the last observation:

    >>> policy = Recurrent(lambda last, seen: (seen, seen - last), initial_state=0.0)
    >>> state, action = policy(policy.initial_state, 2.0)
    >>> policy(state, 5.0)
    (5.0, 3.0)

    Attributes:
        step: `(state, observation) -> (state, action)`, in JAX and for one example.
        initial_state: the state in which each episode starts: any pytree of arrays. `step` must
            keep its structure, shapes and types.
    """

    step: Callable[[Any, Any], tuple[Any, Any]]
    initial_state: Any

    def __post_init__(self) -> None:
        if not callable(self.step):
            raise InputError("step must be a function: (state, observation) -> (state, action)")
        try:
            _outline(self.initial_state)
        except TypeError as error:
            raise InputError(f"initial_state must hold only arrays ({summarise(error)})") from error

    def __call__(self, state: Any, observation: Any) -> tuple[Any, Any]:
        found = self.step(state, observation)
        if not (isinstance(found, tuple | list) and len(found) == 2):
            raise InputError("step must return 2 values: (state, action)")
        if (made := _outline(found[0])) != (wanted := _outline(self.initial_state)):
            raise InputError(
                f"step returns a state like {made}, but starts from one like {wanted}; return "
                "(state, action), with a state of the same structure, shapes and types"
            )
        return found[0], found[1]


def _outline(state: Any) -> Any:
    def described(leaf: Any) -> str:
        kind = jax.typeof(leaf)
        return f"{kind.dtype}{[*kind.shape]}"

    return jax.tree.map(described, state)
