"""Supervised fitting: Adam on minibatches of examples, for many starting weights side by side."""

import abc
import dataclasses
from typing import Any, ClassVar

import jax
import optax
from flax import struct

from rcjax.core.learners.train_state import MAX_GRADIENT_NORM, Schedule
from rcjax.core.seeds import Seed


class FitCell(struct.PyTreeNode):
    """One fit. `given` is its own data, and `examples` is filled in with what its stage shares."""

    start: Any
    given: Any
    learning_rate: Schedule
    seed: Seed
    examples: Any = None


@dataclasses.dataclass(frozen=True)
class Fit(abc.ABC):
    """Each step draws minibatches, and makes one update on the loss of each."""

    clips_gradients: ClassVar[bool] = True

    @abc.abstractmethod
    def minibatches(self, cell: FitCell, weights: Any, key: jax.Array) -> Any:
        """A pytree whose first axis counts the minibatches."""

    @abc.abstractmethod
    def loss(self, weights: Any, cell: FitCell, minibatch: Any) -> jax.Array: ...

    def report(self, weights: Any, cell: FitCell, minibatches: Any) -> Any:
        return weights

    def init(self, placed: FitCell | tuple[Any, FitCell]) -> tuple[Any, optax.OptState]:
        start = _with_examples(placed).start
        return start, self._adam().init(start)

    def step(self, placed: FitCell | tuple[Any, FitCell], state: Any, index: jax.Array) -> Any:
        cell = _with_examples(placed)
        minibatches = self.minibatches(cell, state[0], cell.seed.step_key(index))
        count = len(jax.tree.leaves(minibatches)[0])

        def update(turn: jax.Array, state: Any) -> Any:
            weights, moments = state
            minibatch = jax.tree.map(lambda leaf: leaf[turn], minibatches)
            gradient = jax.grad(self.loss)(weights, cell, minibatch)
            direction, moments = self._adam().update(gradient, moments)
            rate = cell.learning_rate(index + turn / count)
            return optax.tree.add_scale(weights, -rate, direction), moments

        state = jax.lax.fori_loop(0, count, update, state)
        return state, self.report(state[0], cell, minibatches)

    def _adam(self) -> optax.GradientTransformation:
        clip = optax.clip_by_global_norm(MAX_GRADIENT_NORM)
        first = clip if self.clips_gradients else optax.identity()
        return optax.flatten(optax.chain(first, optax.scale_by_adam()))


def _with_examples(placed: FitCell | tuple[Any, FitCell]) -> FitCell:
    """The engine puts what is shared before a cell."""
    return placed if isinstance(placed, FitCell) else placed[1].replace(examples=placed[0])
