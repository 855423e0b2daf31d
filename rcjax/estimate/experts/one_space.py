"""The search for the best policy in one function space.

Gradients of the return do badly in a small function space, where the good policies lie in few of
many basins. So a small one is searched by evolution from many starts, of which half are dropped
after each round. In a large one, policies are trained as the experts are.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from rcjax.core.environment import Environment
from rcjax.core.learners.train_state import Schedule
from rcjax.core.networks.function_spaces import FunctionSpace, Perceptron
from rcjax.core.networks.policies import ContinuousPolicy, Policy, new_policy
from rcjax.core.seeds import Seed
from rcjax.engine import stages
from rcjax.estimate.experts import training
from rcjax.estimate.experts.scales import Return
from rcjax.estimate.experts.training import Expert, Experts, masked
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.imitation import ImitationCell
from rcjax.estimate.learning.padding import cut_to, inside, padded
from rcjax.estimate.learning.policy_evolution import Lineage, PolicyEvolution, genes
from rcjax.estimate.learning.presets import Effort

# A function space with at most so many hidden units is small.
FEW_UNITS = 16
# The search ends with a policy that is so many standard errors above the threshold.
MARGIN = 2.0
# Small students need larger steps than the experts' clones.
FASTER = 3.0
# So many starts stay to the last round.
FINALISTS = 2
# How far a first generation's outputs stray from its start's. Warm starts take turns at these.
FRESH_SPREAD, WARM_SPREADS = 2.0, (0.3, 1.0)


class Hints(NamedTuple):
    """The `teachers` are imitated, and `below` is the best policy of a smaller function space.

    With `masks`, each policy is confined to the actions of one of them.
    """

    teachers: list[Policy]
    below: Policy | None = None
    masks: tuple[np.ndarray, ...] = ()


def is_small(space: FunctionSpace) -> bool:
    return isinstance(space, Perceptron) and sum(space.hidden) <= FEW_UNITS


def search(task: Environment, effort: Effort, seed: Seed, hints: Hints) -> Experts:
    """In the function space of `effort`'s experts, until a policy returns the threshold of `task`.

    The answer is `still_improving` if the search stopped early.
    """
    space = effort.policy_space
    if isinstance(space, Perceptron) and is_small(space):
        return _Search(task, space, effort, seed, hints).best()
    masks = [*itertools.islice(_masks(task, hints), effort.expert_runs)]
    iterations = effort.most_expert_iterations(task.threshold)
    [found] = training.train_runs([task], effort, masks, iterations, seed)
    reached = any(each.mean_return >= task.threshold for each in found.ranked)
    return dataclasses.replace(found, still_improving=reached)


def _masks(task: Environment, hints: Hints) -> Iterator[np.ndarray]:
    return itertools.cycle(hints.masks or [np.ones(task.actions.size)])


@dataclasses.dataclass
class _Search:
    """All its policies are padded. `runs` counts the starts, and `failed` those that diverged."""

    task: Environment
    space: Perceptron
    effort: Effort
    seed: Seed
    hints: Hints
    runs: int = 0
    failed: int = 0

    def best(self) -> Experts:
        best, record, is_solved = None, Return(-math.inf), False
        for leader in self._leaders():
            earned = self._return(leader, 1)
            if earned.mean + MARGIN * earned.error >= self.task.threshold:
                earned = self._return(leader, self.effort.episodes // 2)
                is_solved = earned.mean - MARGIN * earned.error >= self.task.threshold
            if is_solved or earned.mean > record.mean:
                best, record = leader, earned
            if is_solved:
                break
        critic = training.untrained(self.task, self.effort, self.seed)[1]
        ranked = [Expert(cut_to(best, self.space), critic, record.mean)] if best else []
        return Experts(ranked, self.runs, self.failed, 0, still_improving=bool(is_solved))

    def _return(self, leader: Policy, episodes: int) -> Return:
        """All leaders meet the same episodes, which are not those that chose them."""
        seed = self.seed.child("leaders")
        return Return.of(evaluation.returns(self.task, [leader], episodes, seed)[0])

    def _leaders(self) -> Iterator[Policy]:
        """The best policy after each step of the search, the cheapest steps first."""
        inherited = self._inherited()
        self.runs += len(inherited)
        yield from self._leader(inherited, "inherited")
        taught = self._taught()
        yield from self._leader(taught, "taught")

        evolution = PolicyEvolution.of(self.effort, self.task)
        lineages = self._lineages(evolution, inherited, taught)
        generations = self.effort.solver_generations
        for turn in range(self.effort.solver_rounds):
            label = f"Evolving {self.space.name}"
            ends = stages.run(evolution, lineages, steps=generations, chunks=1, label=label)
            lineages = [
                each.after(end.reports[-1], generations)
                for each, end in zip(lineages, ends, strict=True)
            ]
            ranking = self._ranking([each.policy for each in lineages], turn)
            self.failed += len(lineages) - len(ranking)
            lineages = [lineages[at] for at in ranking[: max(FINALISTS, len(ranking) // 2)]]
            yield from (each.policy for each in lineages[:1])

    def _leader(self, policies: list[Policy], purpose: str) -> list[Policy]:
        if len(policies) <= 1:
            return policies
        return [policies[at] for at in self._ranking(policies, purpose)[:1]]

    def _ranking(self, policies: list[Policy], purpose: str | int) -> list[int]:
        returns = evaluation.returns(self.task, policies, 1, self.seed.child("ranking", purpose))
        return evaluation.ranking(returns.mean(1))

    def _new(self, count: int, purpose: str) -> list[Policy]:
        ends = self.task.observations, self.task.actions
        return [
            masked(padded(new_policy(self.space, *ends, self.seed.child(purpose, index))), mask)
            for index, mask in zip(range(count), _masks(self.task, self.hints), strict=False)
        ]

    def _inherited(self) -> list[Policy]:
        """The policy from below, with each mask."""
        below = self.hints.below and inside(self.hints.below, self.space)
        if below is None:
            return []
        return [masked(padded(below), mask) for mask in self.hints.masks] or [padded(below)]

    def _taught(self) -> list[Policy]:
        imitation, iterations = self.effort.imitation, self.effort.solver_lessons
        rate = Schedule.decaying(FASTER * imitation.learning_rate, iterations)
        students = self._new(self.effort.solver_taught_starts, "taught")
        cells = [
            ImitationCell(self.task, student, teacher, rate, self.seed.child("lesson", index))
            for index, (student, teacher) in enumerate(
                zip(students, itertools.cycle(self.hints.teachers))
            )
        ]
        label = f"Imitating with {self.space.name}"
        ends = stages.run(imitation, cells, steps=iterations, chunks=1, label=label)
        self.runs += len(ends)
        self.failed += sum(end.failed for end in ends)
        return [
            cell.student.with_parameters(end.reports[-1])
            for cell, end in zip(cells, ends, strict=True)
            if not end.failed
        ]

    def _lineages(
        self, evolution: PolicyEvolution, inherited: list[Policy], taught: list[Policy]
    ) -> list[Lineage]:
        fresh = self._new(self.effort.solver_fresh_starts, "fresh")
        count = self.effort.solver_taught_starts // 2
        grown = [*map(_grown, itertools.cycle(inherited), self._new(count, "grown"))]
        self.runs += len(fresh) + len(grown)
        starts = [
            *zip(grown + taught, itertools.cycle(WARM_SPREADS)),
            *((each, FRESH_SPREAD) for each in fresh),
        ]
        spreads = self._spreads()
        return [
            evolution.lineage(self.task, start, size * spreads, self.seed.child("lineage", index))
            for index, (start, size) in enumerate(starts)
        ]

    def _spreads(self) -> np.ndarray:
        """Of each gene, so that an output strays by about 1. Padding stays 0."""
        blank = new_policy(self.space, self.task.observations, self.task.actions, self.seed)
        weights = blank.network.weights
        spreads = blank.with_weights(jax.tree.map(np.ones_like, weights), blank.log_std)
        if isinstance(spreads, ContinuousPolicy):
            turning = np.full_like(spreads.basis, 0.5 if self.hints.masks else 0.0)
            spreads = spreads.replace(basis=turning, origin=turning[:, :1])
        inputs = max(layer["kernel"].shape[1] for layer in weights.values())
        return genes(padded(spreads)) / np.float32(inputs + 1) ** 0.5


def _grown(policy: Policy, new: Policy) -> Policy:
    """Its unused units get the weights of `new`, whose outputs are nearly 0."""
    both = policy.network.weights, new.network.weights
    weights = jax.tree.map(lambda own, drawn: np.where(own == 0, drawn, own), *both)
    return policy.replace(network=policy.network.replace(weights=weights))
