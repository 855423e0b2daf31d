"""What a learner is. It supplies batches and a loss; training and the game combine them."""

from collections.abc import Callable
from typing import Any, Protocol

import jax

from rcjax.engine.seeds import Seed
from rcjax.learning.environment import Environment
from rcjax.learning.train_state import TrainState
from rcjax.networks.policies import Actor


class Learner(Protocol):
    """Each learner has its own kinds of critic, sampler and batch.

    A *critic* has `weights`. A *sampler* is what is kept for one task, with the `episodes` under
    way and the `critic`'s training state. A *batch* has `opposed()`, for someone who wants failure.
    """

    @property
    def learning_rate(self) -> float:
        """The learning rate that suits it."""

    @property
    def steps_per_iteration(self) -> int:
        """The environment steps that `observe` takes."""

    def __hash__(self) -> int: ...

    def new_critic(
        self, hidden: tuple[int, ...], environment: Environment, seed: Seed, memory: int = 0
    ) -> Any:
        """It sees so much of an actor's `memory`."""

    def start(self, environment: Environment, actor: Actor, critic: Any, key: jax.Array) -> Any:
        """A sampler."""

    def observe(
        self,
        environment: Environment,
        actor: Actor,
        critic: Any,
        sampler: Any,
        key: jax.Array,
        learning_rate: Any,
    ) -> tuple[Any, Any]:
        """Let the actor act, and update the critic. Returns the sampler and a batch."""

    def sample(
        self, environment: Environment, actor: Actor, critic: Any, sampler: Any, key: jax.Array
    ) -> tuple[Any, Any]:
        """The sampler and one more batch, for an actor that has moved. The critic stays."""

    def loss(self, actor: Actor, batch: Any) -> jax.Array: ...

    def descend(
        self,
        train_state: TrainState,
        loss: Callable[[Any, Any], jax.Array],
        batch: Any,
        learning_rate: Any,
    ) -> TrainState:
        """As many steps on `loss(parameters, batch)` as one batch, or a tuple of them, is for."""
