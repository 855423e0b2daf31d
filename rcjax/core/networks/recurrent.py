"""`rcjax.Recurrent`: a policy with memory."""

import dataclasses
from collections.abc import Callable
from typing import Any

from rcjax._errors import InputError, summarise
from rcjax.core.networks import states


@dataclasses.dataclass(frozen=True, eq=False)
class Recurrent:
    """A policy with memory. It serves wherever a policy does, and is called as its `step`.

    Example:
        >>> policy = rcjax.Recurrent(lambda last, seen: (seen, seen - last), initial_state=0.0)
        >>> state, action = policy(policy.initial_state, 2.0)
        >>> policy(state, 5.0)
        (5.0, 3.0)

    Attributes:
        step: `(state, observation) -> (state, action)`, a JAX function for one example.
        initial_state: any pytree of arrays, from which each episode starts. `step` must keep its
            structure, shapes and types.
    """

    step: Callable[[Any, Any], tuple[Any, Any]]
    initial_state: Any

    def __post_init__(self) -> None:
        if not callable(self.step):
            raise InputError("step must be a function: (state, observation) -> (state, action)")
        try:
            states.outline(self.initial_state)
        except TypeError as error:
            raise InputError(f"initial_state must hold only arrays ({summarise(error)})") from error

    def __call__(self, state: Any, observation: Any) -> tuple[Any, Any]:
        found = self.step(state, observation)
        if not (isinstance(found, tuple | list) and len(found) == 2):
            raise InputError("step must return 2 values: (state, action)")
        if reason := states.misfit(self.initial_state, found[0]):
            raise InputError(f"step {reason}")
        return found[0], found[1]
