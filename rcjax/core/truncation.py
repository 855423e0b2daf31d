"""How a task says that it has cut an episode short itself, which is no termination.

It keeps a `Truncation` anywhere in its state, so variants and ranges pass that on unawares.
"""

import functools
import operator
from typing import Any, NamedTuple

import jax

from rcjax.core import trees


class Truncation(NamedTuple):
    happened: jax.Array


def truncated(states: Any) -> Any:
    """Whether the step that gave each state was cut short. None for a task that never does so."""
    flags = [each.happened for each in trees.nodes(states, Truncation)]
    return functools.reduce(operator.or_, flags) if flags else None
