"""Names for code, under which results are stored."""

import functools
import hashlib
from pathlib import Path

_COMPUTING = (
    "core",
    "engine",
    "interop",
    "tasks",
    "policies",
    "estimate",
    "representation",
    "verbs",
)
_SHOWING = ("result.py", "page.py")


@functools.cache
def code_digest(*packages: str) -> str:
    """Names rcjax's own code. A checkout can change that without changing its version."""
    root = Path(__file__).parents[1]
    paths = sorted(path for each in packages or _COMPUTING for path in (root / each).rglob("*.py"))
    # A run may go on after its wording or its page has changed.
    paths = [path for path in paths if not path.name.endswith(_SHOWING)]
    return hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode()).hexdigest()
