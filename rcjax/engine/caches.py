"""Where experts and compiled programs are kept between runs."""

import contextlib
import functools
import glob
import os
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

from rcjax._errors import user_path

_FAILED = re.compile(r"Error (?:reading|writing) persistent compilation cache entry for '(.*?)'")


def folder() -> Path | None:
    """Set by RCJAX_CACHE, which can also be `off`."""
    chosen = os.environ.get("RCJAX_CACHE") or platformdirs.user_cache_dir("rcjax")
    return None if chosen.lower() == "off" else user_path(chosen)


@contextlib.contextmanager
def compiled_programs() -> Iterator[None]:
    """Inside, JAX's persistent cache is on, unless the user has set it up."""
    place = folder()
    if place is None or jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        yield
        return
    settings = {
        "jax_compilation_cache_dir": str(place / "programs"),
        "jax_persistent_cache_min_compile_time_secs": 0.1,
        "jax_persistent_cache_enable_xla_caches": "none",  # a failed write to those is fatal
    }
    before = {name: getattr(jax.config, name) for name in settings}
    _configure(settings)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("always", _FAILED.pattern)
            warnings.showwarning = functools.partial(
                _mend, place / "programs", warnings.showwarning
            )
            yield
    finally:
        _configure(before)


def _mend(programs: Path, show: Callable[..., None], message: Any, *rest: Any) -> None:
    """JAX never writes an entry again, so one that a full disk cut short would stay."""
    if not (failed := _FAILED.match(str(message))):
        return show(message, *rest)
    for entry in programs.glob(f"{glob.escape(failed[1])}-*"):
        with contextlib.suppress(OSError):
            entry.unlink()
    return None


def _configure(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()  # JAX reads them only once
