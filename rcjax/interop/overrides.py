"""Changes to another library's globals, which last only while rcjax is calling it."""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any, Self


class Override(contextlib.ContextDecorator):
    """While any thread is inside, the setting is `change` of what it was."""

    def __init__(
        self, get: Callable[[], Any], put: Callable[[Any], object], change: Callable[[Any], Any]
    ) -> None:
        self._get, self._put, self._change = get, put, change
        self._lock, self._inside = threading.Lock(), 0

    @classmethod
    def of(cls, module: Any, name: str, change: Callable[[Any], Any]) -> Self:
        return cls(lambda: getattr(module, name), functools.partial(setattr, module, name), change)

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._before = self._get()
                self._put(self._change(self._before))
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._put(self._before)
