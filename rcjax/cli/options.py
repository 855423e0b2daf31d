"""The flags that commands share, and how commands run and answer."""

import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rcjax._errors import InputError

Seeds = Annotated[int | None, Option(metavar="N", help="Games at each alpha.")]
Seed = Annotated[int, Option(metavar="N", help="The root of all randomness.")]
Alphas = Annotated[str | None, Option(metavar="A,B,…", help="Weights of the adversarial term.")]
Preset = Annotated[str, Option(metavar="quick|standard|paper", help="How much work to spend.")]
Tolerance = Annotated[
    float, Option(metavar="X", help="A policy is admissible with a score within this of 1.")
]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="A new or empty folder. By default, one in ./runs.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]


def parse_alphas(text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        return [float(part) for part in text.split(",") if part.strip()]
    except ValueError as error:
        raise InputError(
            f"cannot read --alphas {text!r}; separate numbers with commas, as in 0.1,1,10"
        ) from error


@contextlib.contextmanager
def computing() -> Iterator[None]:
    """Use every core, and keep what a user's task prints out of the answer."""
    from rcjax.engine import devices

    devices.use_every_core()
    with contextlib.redirect_stdout(sys.stderr):
        yield


def answer(as_json: bool, data: dict[str, Any], text: str) -> None:
    print(json.dumps(data, allow_nan=False) if as_json else text)
