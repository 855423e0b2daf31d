"""How a task learns that its episode has ended, while others beside it play on.

A simulator on the host can then skip the steps that nobody looks at. Such a task keeps a `Spared`
anywhere in its state, so variants and ranges pass that on unawares.
"""

from typing import Any, NamedTuple

import jax

from rcjax.core import trees


class Spared(NamedTuple):
    ended: jax.Array


def sparing(states: Any, ended: jax.Array) -> Any:
    """An episode that has ended stays so."""
    return trees.replaced(states, Spared, lambda own: Spared(own.ended | ended))
