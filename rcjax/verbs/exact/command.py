"""The options of `exact`, and its command."""

from collections.abc import Iterable
from typing import Annotated

from rcjax._options import Option, Saved, Tolerant, Tracked
from rcjax.verbs.command import PAIR, Command, plain

_MAPS = "identity, permutation, any, or a list of maps such as [[0,1],[1,0]]."


class Options(Tolerant, Saved, Tracked, total=False):
    encoder: Annotated[
        str | Iterable[Iterable[int]],
        Option(
            f"The encoders that are allowed, from task 1's observations to task 2's: {_MAPS}",
            "SPACE",
            str,
            "any",
        ),
    ]
    decoder: Annotated[
        str | Iterable[Iterable[int]],
        Option(
            f"The decoders that are allowed, from task 2's actions to task 1's: {_MAPS}",
            "SPACE",
            str,
            "any",
        ),
    ]


COMMAND = Command(
    "exact",
    "Compute the relative complexity C of two finite tasks exactly.",
    PAIR | {"task1": "The finite task to be solved, named by file.json or file.py:function."},
    Options,
    answer=plain,
)
