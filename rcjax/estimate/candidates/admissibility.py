"""A candidate for the hardest π₂, and the test of admissibility that it must pass."""

import dataclasses
import math

import numpy as np

from rcjax.core.networks.policies import Policy
from rcjax.core.networks.wrapped import Adapter, Wrapped
from rcjax.estimate import verdict
from rcjax.estimate.learning import evaluation
from rcjax.estimate.prepare import Prepared


@dataclasses.dataclass(frozen=True, eq=False)
class Candidate:
    """A policy for task 2 with its `score` there, which is NaN if it or its run diverged.

    It is `certain` if it is admissible beyond the noise of its test. A run of the game or of a
    search also gives its own adapter, with that adapter's gap and return.
    """

    origin: str
    policy: Policy | None = None
    score: float = math.nan
    mean_return: float = math.nan
    admissible: bool = False
    certain: bool = False
    adapter: Adapter | None = None
    own_gap: float = math.nan
    own_return: float = math.nan
    checkpoint: int | None = None

    @property
    def status(self) -> str:
        if math.isnan(self.score):
            return "failed"
        return "admissible" if self.admissible else "inadmissible"

    def lent(self) -> "Candidate":
        """For a problem with another task 1, where its own adapter means nothing."""
        return dataclasses.replace(self, adapter=None, own_gap=math.nan, own_return=math.nan)


def tested(problem: Prepared, origin: str, policies: list[Policy]) -> list[Candidate]:
    """Scores on episodes that played no part in training or choosing the policies."""
    task, goal = problem.task2, problem.passing_score

    def play(some: list[Policy], episodes: int, purpose: str) -> list[np.ndarray]:
        seed = problem.seed("task 2", purpose)
        return evaluation.returns_against(task, some, goal, episodes, seed)

    def is_clear(returns: np.ndarray, errors: float) -> bool:
        normalised = task.normalised(returns)
        error = normalised.std() / math.sqrt(len(normalised))
        return not abs(normalised.mean() - goal) < errors * error

    def candidate(policy: Policy, returns: np.ndarray) -> Candidate:
        score = float(task.score(returns))
        certain = score >= goal and is_clear(returns, verdict.SURE)
        return Candidate(origin, policy, score, float(returns.mean()), score >= goal, certain)

    found = dict(enumerate(play(policies, problem.screening(task), "screening")))
    close = [index for index, each in found.items() if not is_clear(each, evaluation.CLEAR_MARGIN)]
    again = play([policies[index] for index in close], problem.episodes(task), "admissibility")
    found.update(zip(close, again, strict=True))
    return [*map(candidate, policies, found.values())]


def with_own_gaps(problem: Prepared, origin: str, wrapped: list[Wrapped]) -> list[Candidate]:
    found = tested(problem, origin, [each.policy for each in wrapped])
    played = problem.returns1(wrapped, problem.screening(problem.task1), "selection")
    return [
        dataclasses.replace(
            candidate,
            adapter=each.adapter,
            own_gap=float(1 - problem.task1.score(returns)),
            own_return=float(returns.mean()),
        )
        for candidate, each, returns in zip(found, wrapped, played, strict=True)
    ]


def why_none(tried: list[Candidate]) -> verdict.Verdict:
    """The verdict when none of these is admissible."""
    all_failed = all(candidate.status == "failed" for candidate in tried)
    return verdict.ALL_DIVERGED if all_failed else verdict.NO_ADMISSIBLE_POLICY
