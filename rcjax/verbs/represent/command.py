"""The options of `represent`, and its command."""

from collections.abc import Iterable, Mapping
from typing import Annotated

from rcjax._options import Fits, Option, Preset, Resumable, count
from rcjax.verbs.command import Command


class Options(Fits, Preset, Resumable, total=False):
    seeds: Annotated[int | None, count("Networks for each target and size; 5 by default.")]
    transitions: Annotated[int | None, count("For a task: how many to collect.")]
    discount: Annotated[
        float | None, Option("For a log: that of its returns; 0.99 by default.", "X", float)
    ]
    columns: Annotated[
        Mapping[str, str | Iterable[str]] | None,
        Option("For CSV and Parquet: names, or patterns such as joint_*.", "NAME,…", dict),
    ]


COMMAND = Command(
    "represent",
    "Measure how well small networks fit a task's model, reward, value and policy.",
    {"source": "A task's name, or a log: .npz, .hdf5, .csv, .parquet or a Minari dataset."},
    Options,
    lambda source: ("represent", source),
)
