"""What all stages of one run share, so that no estimator has to pass it on."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

    from rcjax._options import Event
    from rcjax.engine.exchange import Exchange
    from rcjax.engine.journal import Journal


@dataclasses.dataclass(frozen=True)
class Context:
    """Outside a run, stages are silent, save nothing, and have one process and all of its RAM.

    Attributes:
        ram: the user's limit, in bytes.
        exchange: the link to the other processes of the run.
        rehearsing: whether the next stage is only to be looked at; see `rehearsal.py`.
    """

    console: "Console | None" = None
    callback: "Callable[[Event], object] | None" = None
    ram: int | None = None
    journal: "Journal | None" = None
    exchange: "Exchange | None" = None
    rehearsing: bool = False


_current: contextvars.ContextVar[Context] = contextvars.ContextVar("rcjax")


def current() -> Context:
    return _current.get(Context())


@contextlib.contextmanager
def changed(**fields: Any) -> Iterator[None]:
    token = _current.set(dataclasses.replace(current(), **fields))
    try:
        yield
    finally:
        _current.reset(token)
