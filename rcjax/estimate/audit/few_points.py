"""Experts that take only a few points of task 1's Box, as a wrapped discrete policy must.

They show what so few actions cost. No frozen policy stands in their way, so they need no code.
"""

import dataclasses
import functools

import numpy as np

from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.maps import Map
from rcjax.core.networks.perceptrons import Perceptron
from rcjax.core.networks.policies import DiscretePolicy
from rcjax.engine import progress
from rcjax.estimate.audit.adapters import MAX_DEPTH, Audit, AuditedPolicy
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.prepare import Prepared
from rcjax.estimate.search import bottleneck
from rcjax.estimate.smallest import AFFINE

# Such logits pass a choice on unchanged, also in training.
SHARPNESS = np.float32(10)


class FewPoints(Audit):
    """Its encoder chooses one of `count` points, and its decoder is the table of those points."""

    def __init__(self, problem: Prepared, count: int) -> None:
        choice, space = OneHot(count), problem.first.effort.policy_space
        task2 = problem.task1.replace(observations=choice, actions=choice)
        super().__init__(
            dataclasses.replace(problem, task2=task2, encoder=space, decoder=AFFINE, constant=None)
        )

    def expert(self, enough: float) -> AuditedPolicy | None:
        """Task 1's experts are quantised, and then trained until their gap is small `enough`."""
        problem, choice = self.problem, self.problem.task2.actions
        if not isinstance(problem.encoder, Perceptron):
            return None  # a module's outputs cannot be rewritten
        progress.announce(f"Confining task 1's experts to {choice.size} actions")
        table = Map.random(AFFINE, choice, choice, problem.seed("switch")).identity()
        assert table
        switch = DiscretePolicy(table, np.ones((choice.size, 1), np.float32), SHARPNESS)
        [found] = self.unexamined([Candidate("switch", switch)])
        found.enough = enough
        self.try_all(bottleneck.quantised(problem), [found])
        for depth in range(2, MAX_DEPTH + 1):
            self.run(functools.partial(self._refined, depth), [found])
        return found if found.adapter else None
