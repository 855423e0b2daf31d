"""Errors in code that a compiled program calls on the host. They are raised once it returns.

XLA would wrap one in its own error, and print its traceback.
"""

from collections.abc import Callable
from typing import Any

import jax

# Callbacks run in XLA's threads, which no context variable reaches.
_running: list[None] = []
_reported: list[Exception] = []
# An entry for each run in this process that has stopped, to be taken up again.
interruptions: list[None] = []


def run(program: Callable[..., Any], *arguments: Any) -> Any:
    """Waits for the results, which mean nothing if a call to the host has failed."""
    _running.append(None)
    try:
        results = jax.block_until_ready(program(*arguments))
    finally:
        _running.pop()
        faults, _reported[:] = [*_reported], []
    if faults:
        raise faults[0]
    return results


def report(error: Exception) -> None:
    """Outside `run`, nobody would look for it, so it is raised at once."""
    if not _running:
        raise error
    _reported.append(error)


def any_reported() -> bool:
    return bool(_reported)
