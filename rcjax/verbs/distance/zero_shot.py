"""Policies played as they are on every target. A cell is one policy, and a step some targets."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rcjax.core import backend
from rcjax.core.environment import Environment
from rcjax.core.episodes import play
from rcjax.core.networks.policies import Policy
from rcjax.core.networks.wrapped import unadapted
from rcjax.engine import blocks, rehearsal, stages, tree_specs
from rcjax.verbs.distance.family import Family


@dataclasses.dataclass(frozen=True)
class ZeroShot:
    """The shared targets are stacked as `[steps, abreast]`, and so are the mean returns."""

    episodes: int

    def init(self, cell: Any) -> jax.Array:
        targets, _ = cell
        return jnp.zeros(targets.threshold.shape)

    def step(self, cell: Any, earned: jax.Array, index: jax.Array) -> tuple[jax.Array, jax.Array]:
        targets, (policy, seed) = cell

        def mean_return(target: Environment) -> jax.Array:
            actor = unadapted(policy, target.observations, target.actions)
            return play(target, actor, seed.key(), self.episodes).mean()

        index %= len(earned)  # a forecast may take more steps than there are
        abreast = jax.tree.map(lambda leaf: leaf[index], targets)
        earned = earned.at[index].set(jax.vmap(mean_return)(abreast))
        return earned, earned


class _Stack(NamedTuple):
    """The targets that share a program, with their places in the family."""

    places: list[int]
    targets: Environment
    algorithm: ZeroShot

    @property
    def steps(self) -> int:
        return len(np.asarray(self.targets.threshold))


class Targets:
    """To be played by about `width` policies at a time."""

    def __init__(self, family: Family, targets: list[Environment], width: int) -> None:
        self._seed, self._count, self._width = family.seed("report"), len(targets), width
        self._stacks = [*self._stacked(family, targets)]

    def returns(self, policies: list[Policy]) -> np.ndarray:
        """`[policies, targets]`. All policies meet the same episodes."""
        found = np.zeros((len(policies), self._count))
        for stack in self._stacks:
            outcomes = self._play(stack, policies)
            for row, outcome in zip(found, outcomes, strict=True):
                row[stack.places] = outcome.reports[-1].ravel()[: len(stack.places)]
        return found

    def seconds(self, sample: list[Policy], count: int) -> float:
        """For `count` policies like these. It times a few targets."""
        calls = (functools.partial(self._play, stack, sample) for stack in self._stacks)
        return sum(rehearsal.forecast(call).seconds(count) for call in calls)

    def _play(self, stack: _Stack, policies: list[Policy]) -> list[stages.Outcome]:
        return stages.run(
            stack.algorithm,
            [(policy, self._seed) for policy in policies],
            steps=stack.steps,
            chunks=1,
            label="Scoring",
            block=self._width,
            shared=stack.targets,
        )

    def _stacked(self, family: Family, targets: list[Environment]) -> Iterator[_Stack]:
        for spec, members in tree_specs.grouped(targets).items():
            places, first = [*members], targets[next(iter(members))]
            wide = backend.accelerated() and not first.one_per_device
            steps = -(-len(places) // max(1, wide * blocks.MAX_WIDTH // self._width))
            order = np.resize(places, (steps, -(-len(places) // steps)))
            leaves = [
                np.array([[members[place][index] for place in row] for row in order], dtype)
                for index, dtype in enumerate(spec.dtypes)
            ]
            algorithm = ZeroShot(family.episodes(first))
            yield _Stack(places, spec.structure.unflatten(leaves), algorithm)
