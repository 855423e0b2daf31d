"""`rcjax.sweep`: many comparisons in one folder, by one process, by shards, or by many hosts."""

import dataclasses
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Unpack

from rcjax import _options
from rcjax._errors import InputError, TaskFault, user_path
from rcjax.core import backend
from rcjax.engine import blocks, devices, hosts, progress, runs
from rcjax.estimate import estimator, grid, manifests, rehearsals
from rcjax.estimate.learning.budget import Budget
from rcjax.estimate.prepare import prepare
from rcjax.estimate.problem import Problem
from rcjax.results import files, folder
from rcjax.results.manifest import FAILURE
from rcjax.verbs.compare.result import Comparison
from rcjax.verbs.compare.summary import summarise
from rcjax.verbs.sweep import command, forecast
from rcjax.verbs.sweep import file as sweep_file
from rcjax.verbs.sweep.result import Sweep, is_settled

# On a CPU, comparisons play together until they fill this many blocks, so that little is padding.
BLOCKS_PER_LOT = 4


@_options.takes(command.Options)
def sweep(file: str | os.PathLike[str], **options: Unpack[command.Options]) -> Any:
    """Run the comparisons that a TOML file describes, except those that `out` already holds.

    The result is a `Sweep`, or a forecast if `dry_run` is true. A budget given here overrides the
    file's. If JAX's distributed runtime is started, every process must make this call, and the
    processes share the games.

    Example:
        >>> _ = Path("sweep.toml").write_text('task1 = "cartpole-up"\\ntask2 = "cartpole-down"')
        >>> rcjax.sweep("sweep.toml", dry_run=True).cells
        30

    Args:
        file: the TOML file that lists the tasks, function spaces, alphas and seeds.

    Raises:
        ValueError: if an argument is invalid. This is raised before anything compiles.
    """
    run, shard, budget = runs.Run(options), options["shard"], Budget._of(options)
    index, shards = _parse_shard(shard)
    if options["dry_run"]:
        with run.working():
            return forecast.forecast(sweep_file.read(file, budget)[index::shards])
    if run.out is None:
        raise InputError("a sweep needs --out DIR, in which it is saved and from which it resumes")
    if shard is None or options["coordinator"] is not None:
        hosts.join(**_options.part(_options.Hosts, options))
    # Together from the start, so that the others hear of a file that only this one cannot read.
    with hosts.together(), run.working():
        problems = sweep_file.read(file, budget)
        if shard is not None and hosts.count() > 1:
            raise InputError("a shard is one process; leave out the shard, or the other processes")
        folders = [
            f"{folder.COMPARISONS}/{at:03d}_{folder.slug(each.first.name, 'vs', each.second.name)}"
            for at, each in enumerate(problems)
        ]
        wanted = manifests.of("sweep", problems, folders)()
        parts = range(index, len(problems), shards)
        if shard is not None and not wanted.resumable:
            raise InputError("a task with a host callback of its own cannot be sharded")
        entries = [(problems[part], wanted.comparisons[part]) for part in parts]
        return run.result(lambda: wanted, lambda: _swept(entries, user_path(run.out)), parts)


def _swept(entries: list[tuple[Problem, dict[str, Any]]], place: Path) -> Sweep:
    """Each comparison is written as it ends. The first process says which are left."""
    settled = hosts.by_first(lambda: bytes(is_settled(place, entry) for _, entry in entries))
    due = dict(each for each, is_done in zip(entries, settled, strict=True) if not is_done)
    progress.announce(f"Running {len(due)} of the sweep's {len(entries)} comparisons")
    for problem, outcome in _outcomes([*due]):
        runs.save_journal()
        if hosts.rank() == 0:
            with files.saving_in(place):
                _write(outcome, place / due[problem]["folder"])
    hosts.by_first(bytes)  # the first has written
    return Sweep.read(place)


def _parse_shard(shard: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", str(shard or "0/1"))
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"cannot read shard {shard!r}; write I/N with I from 0 to N-1, as in 0/3")
    return int(match[1]), int(match[2])


def _outcomes(problems: list[Problem]) -> Iterator[tuple[Problem, Comparison | TaskFault]]:
    for lot in _lots(problems):
        started, sound = time.monotonic(), {}
        with rehearsals.of(lot):
            for problem in lot:
                try:
                    sound[problem] = prepare(problem)
                except TaskFault as fault:  # it must not keep the other tasks from finishing
                    yield problem, fault
            estimates = estimator.estimates([*sound.values()])
        for problem, estimate in zip(sound, estimates, strict=True):
            comparison = summarise(estimate)
            seconds = round(time.monotonic() - started, 1)
            progress.announce(str(comparison).partition("\n")[0])
            yield problem, dataclasses.replace(comparison, seconds=seconds)


def _lots(problems: list[Problem]) -> Iterator[list[Problem]]:
    per_device = 1 if backend.accelerated() else BLOCKS_PER_LOT
    blocks_at_once = per_device * len(devices.local()) * hosts.count()
    lot: list[Problem] = []
    for problem in problems:
        room = blocks_at_once * blocks.widest(problem.one_per_device)
        if lot and (
            (lot[0].settings, lot[0].one_per_device) != (problem.settings, problem.one_per_device)
            or len(lot) * grid.size(problem.settings) >= room
        ):
            yield lot
            lot = []
        lot.append(problem)
    if lot:
        yield lot


def _write(outcome: Comparison | TaskFault, place: Path) -> None:
    if isinstance(outcome, Comparison):
        (place / FAILURE).unlink(missing_ok=True)
        outcome._write(place)
    else:
        progress.announce(f"A comparison failed: {outcome}")
        folder.write(place / FAILURE, {"reason": str(outcome)})
