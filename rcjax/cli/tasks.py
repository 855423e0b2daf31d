"""`rcjax tasks`."""

import inspect

from rcjax.cli import options


def tasks(*, as_json: options.Json = False) -> None:
    """List the built-in tasks and their options."""
    from rcjax.tasks.names import BUILT_IN

    listed, lines = [], []
    for name, (function, description) in BUILT_IN.items():
        defaults = {
            key: each.default for key, each in inspect.signature(function).parameters.items()
        }
        listed.append({"name": name, "description": description, "options": defaults})
        settings = ", ".join(
            key if value is None else f"{key}={value}" for key, value in defaults.items()
        )
        lines.append(f"{name}: {description}\n  {settings}")
    options.answer(as_json, {"tasks": listed}, "\n".join(lines))
