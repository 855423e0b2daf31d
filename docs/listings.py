"""Tells Sphinx what the reference holds, and keeps each shared option to one place in it."""

import collections
import inspect
import re
from typing import Any

from sphinx.application import Sphinx

import rcjax
from rcjax import _options
from rcjax.cli.commands import COMMANDS
from rcjax.verbs.command import Command


def options_of(command: Command) -> dict[str, _options.Option]:
    return _options.declared(command.options) if command.options else {}


def shared_options() -> dict[tuple[str, str], list[Command]]:
    """The commands that take each option. Two options with one name differ in their help."""
    takers = collections.defaultdict(list)
    for command in COMMANDS:
        for name, option in options_of(command).items():
            takers[name, option.help].append(command)
    return {key: commands for key, commands in sorted(takers.items()) if len(commands) > 1}


OPTIONS = "\n\nOptions:\n"
SHARED = shared_options()
LABELS = {key: f"option-{key[0]}-of-{takers[0].name}" for key, takers in SHARED.items()}


def flag(name: str, option: _options.Option) -> str:
    if option.metavar is None:
        return f"{name}="
    role = "ROLE-" * (name == "columns")
    return f"--{role}{option.flag or name}".replace("_", "-")


def plain(text: str) -> str:
    """In help, only backticks mark anything up."""
    return re.sub(r"(`[^`]+`)|[*_<\[\]]", lambda found: found[1] or f"\\{found[0]}", text)


def explained(name: str, option: _options.Option) -> str:
    usage = f"{flag(name, option)} {option.metavar or ''}".strip()
    text = f"`{usage}`: {plain(option.help)}"
    has_default = option.default not in (None, ()) and option.default is not False
    if has_default and "default" not in option.help:
        text += f" The default is `{option.default}`."
    return text + " Only Python has this option." * (option.metavar is None)


def commands() -> list[str]:
    parts = []
    for command in sorted(COMMANDS, key=lambda each: each.name):
        usage = " ".join(["rcjax", command.name, *map(str.upper, command.arguments)])
        own = [f"`{name.upper()}`: {plain(text)}" for name, text in command.arguments.items()]
        links = []
        for name, option in options_of(command).items():
            if option.metavar is None:
                continue
            if label := LABELS.get((name, option.help)):
                links.append(f"[`{flag(name, option)}`](#{label})")
            else:
                own.append(explained(name, option))
        parts += [f"## {command.name}", f"```sh\n{usage}\n```", plain(command.help)]
        parts.append("\n".join(f"- {each}" for each in own))
        parts += [f"It also takes {', '.join(links)}."] * bool(links)
    return parts


def options() -> list[str]:
    parts, last = [], None
    for (name, text), takers in SHARED.items():
        parts += [f"## {name}"] * (name != last)
        entry = explained(name, options_of(takers[0])[name])
        names = ", ".join(f"`{each.name}`" for each in takers)
        parts += [f"({LABELS[name, text]})=\n{entry}", f"It is an option of {names}."]
        last = name
    return parts


def python() -> list[str]:
    parts = []
    for name in sorted(rcjax.__all__, key=lambda name: (name[0].isupper(), name)):
        directive = f".. autofunction:: rcjax.{name}"
        if inspect.isclass(getattr(rcjax, name)):
            directive = f".. autoclass:: rcjax.{name}\n   :members:\n   :inherited-members: tuple"
        parts += [f"## {name}", f"```{{eval-rst}}\n{directive}\n```"]
    return parts


def fill(app: Sphinx, page: str, source: list[str]) -> None:
    for listing in commands, options, python:
        if page == f"docs/reference/{listing.__name__}":
            source[0] = "\n\n".join([source[0], *listing()])


def link_shared_options(app: Sphinx, *about: Any) -> None:
    """Rewrites the lines of a docstring, whose last section may be that of `_options.takes`."""
    kind, _, documented, _, lines = about
    text, _, listed = "\n".join(lines).partition(OPTIONS)
    if kind == "class":
        listed = (documented.__init__.__doc__ or "").partition(OPTIONS)[2]
    own, links = "", []
    for entry in listed.strip().splitlines():
        name, explanation = entry.strip().split(": ", 1)
        if label := LABELS.get((name, explanation)):
            links.append(f":ref:`{name} <{label}>`")
        else:
            own += f"\n    {name}: {explanation}"
    text += f"\n\nKeyword Args:{own}" * bool(own)
    # In reStructuredText a letter may not follow code directly, as in `Task`s.
    text = re.sub(r"(`[^`]+`)(\w?)", lambda x: "\\ ".join(filter(None, x.groups())), text)
    text += f"\n\nIt takes the shared options {', '.join(links)}." * bool(links)
    lines[:] = [*text.splitlines(), ""]


def hide_results_signatures(app: Sphinx, *about: Any) -> tuple[str, None] | None:
    """Only rcjax makes a result."""
    return ("", None) if about[0] == "class" and hasattr(about[2], "to_dict") else None


def setup(app: Sphinx) -> None:
    app.connect("source-read", fill)
    app.connect("autodoc-process-docstring", link_shared_options, priority=400)  # before napoleon
    app.connect("autodoc-process-signature", hide_results_signatures)
