"""The process of the `rcjax` command. It is ready for Ctrl-C before it imports anything slow."""

import gc
import io
import os
import signal
import sys

SHOW_CURSOR = b"\x1b[?25h"
YOUNG_OBJECTS = 50_000
SWITCH_SECONDS = 5e-4


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
        signal.signal(signal.SIGINT, _quit)
    # On Windows, redirected output would be in a code page that lacks ≤ and users' own letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    # Calls to a simulator on the host need JAX's CPU beside the accelerator.
    if (platforms := os.environ.get("JAX_PLATFORMS")) and "cpu" not in platforms:
        os.environ["JAX_PLATFORMS"] += ",cpu"
    # Importing and tracing make millions of lasting objects, which each full collection walks.
    gc.set_threshold(YOUNG_OBJECTS)
    # Beside a thread that traces, each of a stage's many short calls would wait 5 ms for Python.
    sys.setswitchinterval(SWITCH_SECONDS)
    from rcjax import cli

    try:
        cli.main()
    finally:
        gc.freeze()  # collecting JAX's objects at exit would take a second


def _quit(number: int, frame: object) -> None:
    """Imports and JAX's garbage collector swallow a KeyboardInterrupt, or make it another error.

    A run with something to save puts its own handler in place of this one.
    """
    if os.isatty(2):
        os.write(2, SHOW_CURSOR + b"\n")  # a progress bar hides it
    os._exit(128 + number)


if __name__ == "__main__":
    main()
