"""`rcjax.represent`."""

import dataclasses
import functools
import os
import time
from collections.abc import Mapping
from typing import Any, Self, Unpack

import numpy as np

from rcjax import _options
from rcjax._errors import InputError, one_of
from rcjax.core.fingerprints import digest
from rcjax.core.seeds import Seed
from rcjax.core.task import Task
from rcjax.engine import runs
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.learning.budget import Budget
from rcjax.representation import dataset, trajectories
from rcjax.representation.dataset import Dataset
from rcjax.representation.logs import files
from rcjax.representation.settings import Settings
from rcjax.tasks.names import make_task
from rcjax.tasks.robots.notes import physics_notes
from rcjax.verbs.represent import command, summary
from rcjax.verbs.represent.result import Representation


@_options.takes(command.Options)
def represent(
    source: str | os.PathLike[str] | Mapping[str, Any] | Task, **options: Unpack[command.Options]
) -> Representation:
    """Measure how well small networks fit a task's model, reward, value function and policy.

    Every depth is fitted with every width. The keys of `columns` are `"episode"`, `"step"`,
    `"observation"`, `"action"`, `"next"`, `"reward"` and `"terminal"`.

    Example:
        >>> errors = rcjax.represent("parity,n=4", preset="quick", progress=False).unexplained

    Args:
        source: a task, its name, or a log of transitions. A log is an NPZ, HDF5, CSV or Parquet
            file, a Minari dataset's folder, or a mapping of arrays under D4RL's names.

    Raises:
        ValueError: if an argument is invalid. This is raised before anything compiles.
    """
    run = runs.Run(options)
    given = {name for name, value in options.items() if value is not None}
    if not options["columns"]:
        given.discard("columns")
    is_log = files.is_log(source)
    others = {"value", "agent_steps", "transitions"} if is_log else {"discount", "columns"}
    if unused := given & others:
        raise InputError(f"{min(unused)} is for {'a task' if is_log else 'a log'}; leave it out")
    settings = Settings.checked(**options)
    if is_log:
        name = "arrays" if isinstance(source, Mapping) else str(source)
        data = files.read(source, _checked_columns(options["columns"] or {}), settings.discount)
        subject = Subject(name, data, "returns", settings)
    else:
        subject = Subject.of_task(source, options["value"], settings)
    wanted = functools.partial(runs.manifest, "represent", representations=[subject.entry()])
    return run.result(wanted, subject.measure)


@dataclasses.dataclass(frozen=True)
class Subject:
    """A log or a task, checked, with the kind of its value."""

    name: str
    source: Dataset | TaskProfile
    value: str
    settings: Settings

    @classmethod
    def of_task(cls, task: Any, value: str | None, settings: Settings) -> Self:
        effort = functools.partial(Budget()._effort, settings.preset)
        profile = TaskProfile(make_task(task), "task", effort, Seed.of(settings.seed, "task"))
        observations, actions = profile.unscaled.observations, profile.unscaled.actions
        dataset.check_size(settings.transitions, 2 * observations.size + actions.size)
        return cls(profile.name, profile, trajectories.checked_value(profile, value), settings)

    def entry(self) -> dict[str, Any]:
        source = self.source
        if isinstance(source, Dataset):
            fingerprint: str | None = digest({**vars(source), "notes": None})[:32]
        else:
            fingerprint = source.fingerprint
        asked = {"source": self.name, "value": self.value, **vars(self.settings)}
        return {**asked, "fingerprints": {"source": fingerprint}}

    def measure(self) -> Representation:
        started, settings, agent = time.monotonic(), self.settings, trajectories.Performance()
        if isinstance(self.source, Dataset):
            data, discount = self.source, settings.discount
        else:
            data, agent = trajectories.collect(self.source, self.value, settings)
            notes = (*data.notes, *physics_notes({self.name: self.source.task.params}))
            data = dataclasses.replace(data, notes=notes)
            discount = 1.0 if self.value == "exact" else self.source.unscaled.discount
        return Representation(
            source=self.name,
            value=self.value,
            discount=discount,
            agent_return=agent.mean_return,
            agent_length=agent.length,
            agent_steps=settings.agent_steps if self.value in ("sac", "monte-carlo") else None,
            **summary.measure(data, settings),
            preset=settings.preset,
            seeds=settings.seeds,
            seed=settings.seed,
            seconds=round(time.monotonic() - started, 1),
            machine=runs.machine(),
        )


def _checked_columns(columns: Any) -> dict[str, list[str]]:
    if not isinstance(columns, Mapping) or not all(map(np.iterable, columns.values())):
        raise InputError('columns must be a mapping to names, such as {"observation": "x,y"}')
    return {
        one_of("kind of column", role, _options.COLUMNS): (
            names.split(",") if isinstance(names, str) else [*map(str, names)]
        )
        for role, names in columns.items()
    }
