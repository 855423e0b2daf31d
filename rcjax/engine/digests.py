"""Names for code, under which results are stored."""

import ast
import functools
import hashlib
from pathlib import Path
from typing import Any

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
    return hashlib.sha256(
        "".join(source_digest(p.read_bytes()) for p in paths).encode()
    ).hexdigest()


@functools.cache
def source_digest(source: bytes) -> str:
    """Names what Python code does: not its comments, its docstrings or its layout."""
    words: list[str] = []

    def visit(node: Any) -> None:
        if isinstance(node, list):
            for each in node:
                # A constant on its own, as a docstring is, does nothing.
                if not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)):
                    visit(each)
            words.append("]")
        elif isinstance(node, ast.AST):
            words.append(type(node).__name__)
            for field in node._fields:
                visit(getattr(node, field, None))
        else:
            words.append(repr(node))

    visit(ast.parse(source))
    return hashlib.sha256(" ".join(words).encode()).hexdigest()
