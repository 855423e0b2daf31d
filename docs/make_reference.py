"""Writes reference.md from the commands' help and the public names' docstrings.

uv run docs/make_reference.py
"""

import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import typer

import rcjax
from rcjax.cli import app

PAGE = Path(__file__).with_name("reference.md")
HEAD = """# Reference

Every command and public name. Anything else in the package is private. `uv run
docs/make_reference.py` writes this page from the code.
"""


def command(name: str, parsed: Any) -> str:
    rows = []
    for each in parsed.params:
        is_flag = each.opts[0].startswith("-")
        value = "" if getattr(each, "is_flag", False) else f" {each.metavar or 'VALUE'}"
        usage = each.opts[0] + value if is_flag else each.metavar or each.name.upper()
        default = "" if each.default is None or each.default is False else str(each.default)
        cells = f"`{usage}`", default, each.help or ""
        rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    table = "\n".join(["| | Default | Meaning |", "|---|---|---|", *rows])
    return f"### `rcjax {name}`\n\n{inspect.cleandoc(parsed.help)}\n\n{table}\n"


def signature(name: str, function: Any) -> str:
    whole = inspect.signature(function)
    public = [
        each.replace(annotation=each.empty)
        for each in whole.parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]
    return f"{name}{inspect.Signature(public)}"


def public_name(name: str) -> str:
    value = getattr(rcjax, name)
    head = textwrap.fill(signature(name, value), 100, subsequent_indent="    ")
    summary, *sections = re.split(r"\n\n(?=\w+:\n)", inspect.getdoc(value) or "")
    parts = [f"### `{name}`", f"```python\n{head}\n```", summary]
    for section in sections:
        body, _, closing = section.partition("\n\n")
        if body.startswith("Example:"):
            parts += [f"```pycon\n{textwrap.dedent(body.partition(chr(10))[2])}\n```", closing]
            continue
        title, *entries = re.split(r"\n {4}(?=\S)", body)
        listed = ["- `{}`:{}".format(*" ".join(each.split()).split(":", 1)) for each in entries]
        parts += ["\n".join(listed) if title != "Raises:" else f"Raises {listed[0][2:]}", closing]
    methods = inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else []
    parts.append(
        "\n".join(
            f"- `.{signature(key, method)}`: {' '.join((inspect.getdoc(method) or '').split())}"
            for key, method in methods
            if not key.startswith("_")
        )
    )
    return "\n\n".join(filter(None, parts)) + "\n"


def page() -> str:
    commands = typer.main.get_command(app).commands  # type: ignore[attr-defined]
    names = sorted(rcjax.__all__, key=lambda name: (name[0].isupper(), name))
    parts = [command(*each) for each in commands.items()]
    return "\n".join([HEAD, "## Commands\n", *parts, "## Python\n", *map(public_name, names)])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
