"""A sweep's TOML file, as the comparisons that it asks for."""

import contextlib
import dataclasses
import itertools
import math
import os
import tomllib
from collections.abc import Iterable

from rcjax._errors import InputError, user_path
from rcjax.estimate import grid
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.learning.budget import Budget
from rcjax.estimate.problem import Problem, profiles, with_shared_bases
from rcjax.estimate.settings import Settings
from rcjax.tasks.names import make_task
from rcjax.verbs.sweep.schema import SweepFile

MAX_BYTES = 2**20
MAX_COMPARISONS = 1024
MAX_CELLS = 200_000


def read(file: str | os.PathLike[str], budget: Budget | None = None) -> list[Problem]:
    """Compiles nothing. Files that it names are found from its own folder."""
    path = user_path(file)
    try:
        with path.open("rb") as source:
            content = source.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError("a sweep file has at most 1 MB")
        document = SweepFile.checked(tomllib.loads(content.decode("utf-8-sig")))
        with contextlib.chdir(path.parent):
            return _problems(document, budget or Budget())
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); check the path") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as that") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _problems(document: SweepFile, budget: Budget) -> list[Problem]:
    pair_count, pairs = _pairs(document.pairs, document.task1, document.task2)
    adapter_count, adapters = _pairs(document.spaces, document.encoder, document.decoder)
    vary_axes = [
        [(side, f"{key}={value}") for value in values]
        for side, table in document.vary.items()
        for key, values in table.items()
    ]
    count = pair_count * adapter_count * math.prod(map(len, vary_axes))
    if count > MAX_COMPARISONS:
        raise InputError(
            f"it has {count:,} comparisons, and the limit is {MAX_COMPARISONS:,}; split it"
        )
    options = document.settings(budget)

    problems: dict[tuple, Problem] = {}
    known: dict[str, TaskProfile] = {}
    combinations = itertools.product(pairs, itertools.product(*vary_axes), adapters)
    for pair, varied, (encoder, decoder) in combinations:
        names = [
            ",".join([name.strip(), *(option for side, option in varied if side in (own, "both"))])
            for name, own in zip(pair, ("task1", "task2"), strict=True)
        ]
        for name in (name for name in names if name not in known):
            [known[name]] = profiles(dataclasses.replace(make_task(name), name=name), **options)
        # Each comparison has the thresholds that it would have alone, in any lot or shard.
        apart = {name: known[name].apart() for name in names}
        first, second = with_shared_bases([apart[name] for name in names])
        settings = Settings.checked(first, second, **options)
        if (cells := count * grid.size(settings)) > MAX_CELLS:
            raise InputError(f"it has {cells:,} games, and the limit is {MAX_CELLS:,}; split it")
        problem = Problem.between(first, second, encoder, decoder, settings)
        problems.setdefault(tuple(problem.names.values()), problem)
    return list(problems.values())


def _pairs(
    listed: list[tuple[str, str]] | None, firsts: list[str] | None, seconds: list[str] | None
) -> tuple[int, Iterable[tuple]]:
    """Those `listed`, or else every combination. They are counted first, as they may be many."""
    if listed:
        return len(listed), listed
    axes: tuple[list, list] = firsts or [None], seconds or [None]
    return math.prod(map(len, axes)), itertools.product(*axes)
