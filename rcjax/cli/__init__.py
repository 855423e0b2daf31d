"""The `rcjax` command: thin layers over the public functions. JAX loads only when one runs."""

import sys

import typer

from rcjax._errors import InputError
from rcjax.cli import compare, reproduce, tasks

app = typer.Typer(
    help="Measure how hard one robotic task is relative to another.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(compare.compare)
app.command()(reproduce.reproduce)
app.command()(tasks.tasks)


def main() -> None:
    try:
        app(prog_name="rcjax")
    except (InputError, OSError) as error:
        print("error:", " ".join(str(error).splitlines()), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
