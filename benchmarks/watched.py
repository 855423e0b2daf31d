"""One run for `verbs.py`, which counts its programs and times them, through JAX's public names.

    python watched.py FIGURES command ARGUMENT...
    python watched.py FIGURES python '["verb", [arguments], {options}]'

The run prints its result as JSON, and the figures go to the file FIGURES.
"""

import functools
import json
import runpy
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any


class Watch:
    """As a finder of modules it finds none, and so sees when the run itself has imported JAX."""

    def __init__(self) -> None:
        self.programs: set[Any] = set()
        self.compiled = 0
        self._spans: list[tuple[float, float]] = []
        self._waiter, self._is_watching = ThreadPoolExecutor(1), False

    def find_spec(self, *_: Any) -> None:
        jax = vars(sys.modules["jax"]) if "jax" in sys.modules else {}
        if not self._is_watching and {"monitoring", "stages"} <= jax.keys():
            self._is_watching = True
            jax["monitoring"].register_event_listener(self._heard)
            jax["monitoring"].register_event_duration_secs_listener(self._heard)
            compiled = jax["stages"].Compiled
            compiled.__call__ = self._timed(compiled.__call__)

    def _heard(self, event: str, *_: Any, **__: Any) -> None:
        """JAX also tells of a compilation where it finds the program in its cache."""
        self.compiled += event.endswith("/backend_compile_duration") - event.endswith("/cache_hits")

    def _timed(self, call: Any) -> Any:
        @functools.wraps(call)
        def timed(program: Any, *arguments: Any, **options: Any) -> Any:
            self.programs.add(program)
            began, result = time.perf_counter(), call(program, *arguments, **options)
            # Another thread waits, so that the run can still work while the device does.
            self._waiter.submit(self._finished, began, result)
            return result

        return timed

    def _finished(self, began: float, result: Any) -> None:
        with suppress(RuntimeError):  # the next call has taken its arrays, or it failed
            sys.modules["jax"].block_until_ready(result)
        self._spans.append((began, time.perf_counter()))

    def running(self) -> float:
        """The seconds in which at least one program ran."""
        self._waiter.shutdown()
        total = reached = 0.0
        for began, ended in sorted(self._spans):
            total += max(0.0, ended - max(began, reached))
            reached = max(reached, ended)
        return total


def from_python(verb: str, arguments: list, options: dict) -> None:
    import rcjax

    if verb in dir(rcjax):
        result = getattr(rcjax, verb)(*arguments, **options)
    else:
        import own_tasks

        result = getattr(own_tasks, verb)(*arguments, **options)
    print(json.dumps(result if isinstance(result, dict) else result.to_dict(), default=str))


def main() -> None:
    figures, interface, *rest = sys.argv[1:]
    sys.meta_path.insert(0, watch := Watch())
    try:
        if interface == "python":
            from_python(*json.loads(rest[0]))
        else:
            sys.argv[1:] = rest
            runpy.run_module("rcjax", run_name="__main__")
    finally:
        counts = {"programs": len(watch.programs), "compiled": watch.compiled}
        Path(figures).write_text(json.dumps(counts | {"running": watch.running()}))


if __name__ == "__main__":
    main()
