"""`rcjax.circuit`."""

import inspect
from collections.abc import Callable
from typing import Any

from rcjax._errors import InputError, one_of, suggest
from rcjax.representation.circuits import arithmetic, mdps
from rcjax.representation.circuits.circuit import Circuit
from rcjax.tasks.bits import Majority, Parity

# What takes the options, and what makes a circuit of its result.
CIRCUITS: dict[str, tuple[Callable[..., Any], Callable[[Any], Circuit]]] = {
    "addition": (arithmetic.addition, lambda made: made),
    "maximum": (arithmetic.maximum, lambda made: made),
    "parity-model": (Parity, mdps.parity_model),
    "parity-reward": (Parity, mdps.reward),
    "parity-value": (Parity, mdps.value),
    "parity-reduction": (Parity, lambda mdp: mdps.parity_from(mdps.value(mdp))),
    "majority-model": (Majority, mdps.majority_model),
    "majority-reward": (Majority, mdps.reward),
    "majority-value": (Majority, mdps.value),
    "majority-reduction": (Majority, lambda mdp: mdps.majority_from(mdps.value(mdp), mdp)),
}


def circuit(name: str, *, n: int, **options: Any) -> Circuit:
    """A circuit of the paper on representation complexity.

    Example:
        >>> rcjax.circuit("addition", n=2).inputs
        4

    Args:
        name: `"addition"` or `"maximum"`; or `"parity-"` or `"majority-"` with `"model"`,
            `"reward"`, `"value"` or `"reduction"`.
        n: the number of bits.
        options: the other options of the `majority` task.
    """
    subject, build = CIRCUITS[one_of("circuit", name, CIRCUITS)]
    known = inspect.signature(subject).parameters
    for key in options.keys() - known.keys():
        raise InputError(f"{name} has no option {key!r}; {suggest(key, known)}")
    return build(subject(n=n, **options))
