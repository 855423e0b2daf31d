"""The options of `exact`, and its command."""

from collections.abc import Iterable
from typing import Annotated

from rcjax._options import Option, Saved, Tolerant, Tracked
from rcjax.verbs.command import PAIR, Command, plain

_MAPS = "identity, permutation, any, or a list of maps such as [[0,1],[1,0]]."


class Options(Tolerant, Saved, Tracked, total=False):
    encoder: Annotated[str | Iterable[Iterable[int]], Option(f"H: {_MAPS}", "SPACE", str, "any")]
    decoder: Annotated[str | Iterable[Iterable[int]], Option("G, likewise.", "SPACE", str, "any")]


COMMAND = Command(
    "exact",
    "Compute C exactly, for two finite tasks.",
    PAIR | {"task1": "A finite task: file.json or file.py:function."},
    Options,
    answer=plain,
)
