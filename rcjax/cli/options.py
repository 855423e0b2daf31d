"""The flags that commands share, and how commands run and answer."""

import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rcjax._errors import InputError

TASK_HELP = "A built-in name, file.py:function or file.json, then any ,key=value options."
SPACE_HELP = "identity, affine, widths such as mlp:32x32, or if discrete, permutation or any."

Task1 = Annotated[str, Argument(help=TASK_HELP)]
Task2 = Annotated[str, Argument(help="The task whose policies are wrapped, named likewise.")]
Encoder = Annotated[str | None, Option(metavar="SPACE", help=f"H: {SPACE_HELP}")]
Decoder = Annotated[str | None, Option(metavar="SPACE", help=f"G: {SPACE_HELP}")]
Method = Annotated[
    str, Option(metavar="audited|paper", help="paper is the paper's algorithm as printed.")
]
Learner = Annotated[
    str | None,
    Option(metavar="pg|ppo|sac", help="The game's loss: ppo, or the paper's with its method."),
]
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


def save_and_answer(result: Any, out: Path, as_json: bool) -> None:
    """The answer is given even if the disk then refuses the run."""
    from rcjax.results import folder

    try:
        result.save(out)
    finally:
        text = f"{result}\nReport: {out / folder.REPORT}"
        answer(as_json, {**result.to_dict(), "out": str(out)}, text)
