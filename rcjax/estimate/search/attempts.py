"""The inner infimum. Strategies propose adapters, and the search keeps each policy's best."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from rcjax.core.environment import Environment
from rcjax.core.networks.policies import Policy
from rcjax.core.networks.wrapped import Adapter, Wrapped
from rcjax.core.seeds import Seed
from rcjax.engine import blocks, stages
from rcjax.estimate.learning import convergence, evaluation

# A gap this small is not worth reducing, nor a lead this small worth testing.
NEGLIGIBLE = 0.005
FINALISTS = 2


@dataclasses.dataclass(eq=False)
class Attempt:
    """A frozen policy on a task, with its best adapter so far, whose gap bounds the policy's own.

    The gap is infinite while every adapter that was tried has diverged. The search stops at a gap
    of `enough`. `rivals` are the latest adapters that were proposed, best first.
    """

    task: Environment
    policy: Policy
    seed: Seed
    adapter: Adapter | None = None
    gap: float = math.inf
    mean_return: float = math.nan
    enough: float = NEGLIGIBLE
    rivals: list[Adapter] = dataclasses.field(default_factory=list)

    @property
    def closed(self) -> bool:
        return self.gap <= self.enough

    def offer(self, adapter: Adapter | None, mean_return: float) -> None:
        if (gap := 1 - self.task.score(np.array([mean_return]))) < self.gap:
            self.adapter, self.gap, self.mean_return = adapter, float(gap), float(mean_return)


A = TypeVar("A", bound=Attempt)
Proposals = list[list[Adapter]]


class Search(Generic[A]):
    """It counts the training runs that its strategies start, and those of them that diverge.

    `judge` gives the mean return of each attempt's policy with an adapter.
    """

    def __init__(
        self, judge: Callable[[list[tuple[A, Adapter]]], Sequence[float]], seed: Seed
    ) -> None:
        self._judge, self._seed = judge, seed
        self.runs = self.failed_runs = 0

    def run(self, strategy: Callable[[list[A]], Proposals], attempts: Sequence[A]) -> None:
        """Try what the strategy proposes for those of the attempts that are open."""
        due = [each for each in attempts if not each.closed]
        pairs = [*zip(due, strategy(due) if due else [], strict=True)]
        players = [(a.task, Wrapped(a.policy, x)) for a, some in pairs if some[1:] for x in some]
        rough = iter(evaluation.returns_in_each(players, 1, self._seed))
        for attempt, some in pairs:
            means = [next(rough).mean() for _ in some] if some[1:] else [0.0] * len(some)
            attempt.rivals = [some[index] for index in evaluation.ranking(means)]
        # A later finalist is not needed where an earlier one has closed the gap.
        for rank in range(FINALISTS):
            finalists = [(a, a.rivals[rank]) for a in due if a.rivals[rank:] and not a.closed]
            for (attempt, adapter), earned in zip(finalists, self._judge(finalists), strict=True):
                attempt.offer(adapter, earned)

    def try_all(self, adapters: list[Adapter], attempts: Sequence[A]) -> None:
        """Try the same adapters around each policy."""
        self.run(lambda due: [adapters] * len(due), attempts)

    def take_runs(self, helper: "Search") -> None:
        """Count the runs of a search that has worked for this one, each only once."""
        self.runs += helper.runs
        self.failed_runs += helper.failed_runs
        helper.runs = helper.failed_runs = 0

    def train(
        self,
        algorithm: Any,
        cells: list,
        steps: int,
        label: str,
        chunks: int = 1,
        may_stop: bool = False,
    ) -> list[list[Any]]:
        """Each run's reports; none if it diverged. A cell has its task as `environment`."""
        run: Any = stages.run
        if may_stop and cells[0].environment.dynamics.costly:
            run = functools.partial(convergence.run, must_learn=False)
        block = blocks.recurring(len(cells))
        outcomes = run(algorithm, cells, steps=steps, chunks=chunks, label=label, block=block)
        self.runs += len(outcomes)
        self.failed_runs += sum(outcome.failed for outcome in outcomes)
        return [[] if outcome.failed else outcome.reports for outcome in outcomes]


def pooled(learnt: list[list[Any]], attempts: int) -> list[list[Any]]:
    """What each attempt's runs found. They are adjacent, and equal in number."""
    runs = len(learnt) // attempts
    return [[*itertools.chain(*learnt[i * runs : (i + 1) * runs])] for i in range(attempts)]
