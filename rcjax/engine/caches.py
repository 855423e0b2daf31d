"""Where experts and compiled programs are kept between runs."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

from rcjax._errors import user_path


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
    }
    before = {name: getattr(jax.config, name) for name in settings}
    _configure(settings)
    try:
        yield
    finally:
        _configure(before)


def _configure(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()  # JAX reads them only once
