"""The options of `represent`, and its command."""

from collections.abc import Iterable, Mapping
from typing import Annotated

from rcjax._options import Fits, Option, Preset, Resumable, count
from rcjax.verbs.command import Command


class Options(Fits, Preset, Resumable, total=False):
    seeds: Annotated[
        int | None, count("How many networks of each size to fit to each target. The default is 5.")
    ]
    transitions: Annotated[
        int | None,
        count("How many transitions to collect from a task. By default the preset decides."),
    ]
    discount: Annotated[
        float | None,
        Option(
            "The discount with which a log's returns are computed. The default is 0.99.", "X", float
        ),
    ]
    columns: Annotated[
        Mapping[str, str | Iterable[str]] | None,
        Option(
            "Which columns of a CSV or Parquet log hold each part of a transition, as names or as "
            "patterns such as joint_*. By default the usual names are recognised.",
            "NAME,…",
        ),
    ]


COMMAND = Command(
    "represent",
    "Measure how hard a task's functions are for a network to fit.\n\nSmall networks are fitted "
    "to the task's model (its dynamics), reward, value function and policy, and tested on "
    "episodes that were held out.",
    {"source": "A task's name, or a log: an .npz, .hdf5, .csv or .parquet file, or Minari data."},
    Options,
    lambda source: ("represent", source),
)
