"""Two finite tasks and two function spaces, solved from the exact return of every policy."""

import dataclasses
from typing import Any, Self

import numpy as np

from rcjax._errors import InputError
from rcjax.core.task import Task
from rcjax.estimate import verdict
from rcjax.estimate.settings import checked_tolerance
from rcjax.tasks import finite, tables
from rcjax.tasks.tables import Tables
from rcjax.verbs.exact import spaces
from rcjax.verbs.exact.result import ExactComparison
from rcjax.verbs.exact.spaces import AllMaps, FiniteSpace, Listed

MAX_DECODERS = 50_000
MAX_LOOKUPS = 10**9

# A policy for task 2, a decoder, and the policy for task 1 that the best encoder makes of them.
Witness = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Question:
    """It has been checked to be small enough to solve."""

    tasks: tuple[Task, Task]
    names: tuple[str, str]
    tables: tuple[Tables, Tables]
    encoders: FiniteSpace
    decoders: FiniteSpace
    tolerance: float

    @classmethod
    def checked(
        cls, first: Task, second: Task, encoder: Any, decoder: Any, tolerance: float
    ) -> Self:
        names = first.name or "task 1", second.name or "task 2"
        tables1, tables2 = _tables(first, names[0]), _tables(second, names[1])
        question = cls(
            (first, second),
            names,
            (tables1, tables2),
            spaces.parse("encoder", encoder, tables1.observations, tables2.observations),
            spaces.parse("decoder", decoder, tables2.actions, tables1.actions),
            checked_tolerance(tolerance),
        )
        if not question.has_closed_form:
            _check_size(tables2, question.encoders, question.decoders)
        return question

    @property
    def has_closed_form(self) -> bool:
        return isinstance(self.encoders, AllMaps) and not isinstance(self.decoders, Listed)

    def solve(self) -> ExactComparison:
        (tables1, tables2), encoders, decoders = self.tables, self.encoders, self.decoders
        (threshold1, scores1), (threshold2, scores2) = map(_scores, self.tasks, self.tables)
        admissible = tables2.rows(np.flatnonzero(scores2 >= 1 - self.tolerance - finite.ROUNDING))
        if not len(admissible):
            raise InputError(f"no policy reaches the threshold of task {self.names[1]!r}; lower it")
        if self.has_closed_form:
            policy, decoding, wrapped = _by_fewest_actions(tables1, tables2, admissible)
        else:
            policy, decoding, wrapped = _by_each_decoder(tables1, admissible, encoders, decoders)

        complexity = float(1 - scores1[tables1.numbers(wrapped)])
        complexity *= complexity > finite.ROUNDING
        return ExactComparison(
            task1=self.names[0],
            task2=self.names[1],
            complexity=complexity,
            verdict="reduces" if complexity < verdict.margin(self.tolerance) else "does-not-reduce",
            hardest_policy=policy.tolist(),
            best_encoder=list(encoders.turning(decoding[policy], wrapped)),
            best_decoder=decoding.tolist(),
            policies={"total": tables2.policies, "admissible": len(admissible)},
            encoder=encoders.name,
            decoder=decoders.name,
            thresholds=(threshold1, threshold2),
            floors=(self.tasks[0].floor, self.tasks[1].floor),
            tolerance=self.tolerance,
        )


def _tables(task: Task, name: str) -> Tables:
    found = finite.tables_of(task)
    if found is None:
        raise InputError(f"task {name!r} is not a plain finite task; use compare to estimate C")
    if reason := found.too_large():
        raise InputError(f"task {name!r} {reason}; use compare to estimate C")
    return found


def _check_size(task2: Tables, encoders: FiniteSpace, decoders: FiniteSpace) -> None:
    if decoders.size > MAX_DECODERS or decoders.size * encoders.effort(task2) > MAX_LOOKUPS:
        raise InputError(
            f"these function spaces need more than {MAX_DECODERS:,} decoders or "
            f"{MAX_LOOKUPS:.0e} lookups; use any for both, or use compare to estimate C"
        )


def _scores(task: Task, table: Tables) -> tuple[float, np.ndarray]:
    """The threshold, and the score of each policy."""
    returns = tables.returns(table)
    threshold = float(returns.max()) if task.threshold is None else task.threshold
    if threshold <= task.floor:
        raise InputError(f"no policy returns more than floor {task.floor:g}; lower it")
    return threshold, np.clip((returns - task.floor) / (threshold - task.floor), 0.0, 1.0)


def _by_fewest_actions(task1: Tables, task2: Tables, admissible: np.ndarray) -> Witness:
    """A policy that emits k actions can be wrapped into exactly the policies with at most k."""
    policy = admissible[_distinct(admissible).argmin()]
    emitted = np.unique(policy)
    within_reach = _distinct(task1.rows(np.arange(task1.policies))) <= len(emitted)
    wrapped = task1.rows(np.where(within_reach, tables.returns(task1), -np.inf).argmax())

    # The needed actions go to those that are emitted. Between equal sets this is a permutation.
    needed = np.unique(wrapped)
    sources = np.r_[emitted, np.setdiff1d(np.arange(task2.actions), emitted)]
    images = np.r_[needed, np.setdiff1d(np.arange(task1.actions), needed)]
    return policy, np.resize(images, task2.actions)[sources.argsort()], wrapped


def _distinct(rows: np.ndarray) -> np.ndarray:
    ordered = np.sort(rows)
    return 1 + (ordered[:, 1:] != ordered[:, :-1]).sum(1)


def _by_each_decoder(
    task1: Tables, admissible: np.ndarray, encoders: FiniteSpace, decoders: FiniteSpace
) -> Witness:
    policies = admissible[np.unique(encoders.kinds(admissible), axis=0, return_index=True)[1]]
    returns, members = tables.returns(task1), np.array([*decoders.members()])
    best, wrapped, chosen = np.full(len(policies), -np.inf), *np.zeros((2, len(policies)), int)
    for index, decoding in enumerate(members):
        found = encoders.best(task1, decoding[policies])
        better = returns[found] > best
        best[better], wrapped[better], chosen[better] = returns[found[better]], found[better], index
    hardest = best.argmin()
    return policies[hardest], members[chosen[hardest]], task1.rows(wrapped[hardest])
