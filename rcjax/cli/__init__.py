"""The `rcjax` command: flags made from the verbs' options. JAX loads only when one runs."""

import sys
from typing import NoReturn

import typer

from rcjax._errors import InputError
from rcjax.cli import commands, flags

app = typer.Typer(
    help="Measure how hard one robotic task is relative to another.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in commands.COMMANDS:
    app.command(command.name, help=command.help)(flags.function(command))


def main() -> None:
    try:
        # Left to itself, Typer would put a usage block before its one line on a mistyped flag.
        status = app(sys.argv[1:] or ["--help"], prog_name="rcjax", standalone_mode=False)
    except typer.TyperException as error:
        _fail(f"{error.format_message().rstrip('.')}; see --help", 2)
    except (InputError, OSError) as error:
        _fail(str(error), 2 if isinstance(error, InputError) else 1)
    sys.exit(status or 0)


def _fail(message: str, status: int) -> NoReturn:
    print("error:", " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(status)
