"""What a learner is. It supplies batches and a loss; training and the game combine them."""

import copy
from collections.abc import Callable
from typing import Any

import jax
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.episodes import Episodes, collect
from rcjax.core.learners.train_state import TrainState
from rcjax.core.networks.policies import Actor
from rcjax.core.seeds import Seed

Loss = Callable[[Any, Any], jax.Array]


class Sampler(struct.PyTreeNode):
    """What a learner keeps for each task: episodes under way, and a critic in training."""

    episodes: Episodes
    critic: Any = None


class Learner:
    """How a `Game` gathers experience in a task, and the loss L that it takes from it.

    A learner of your own needs only `loss`. It takes whatever else it lacks from this class.

    Example:
        >>> class Greedy(rcjax.Learner):
        ...     def loss(self, actor, batch):
        ...         def of_step(step):
        ...             taken = actor.distribution(step.inputs).log_probability(step.action)
        ...             return -step.reward * taken
        ...         return jax.vmap(of_step)(batch).mean()
        >>> game = rcjax.Game("cartpole-up", "cartpole-down", learner=Greedy(), progress=False)

    Attributes:
        environments: how many episodes of a task run side by side.
        steps: how many steps each of them adds to a batch.
        learning_rate: the rate of the default optimiser.
        off_policy: whether an iteration is one update from a replay buffer. The game then runs
            more iterations, and its learning rate falls to 0.
    """

    environments: int = 40
    steps: int = 25
    learning_rate: float = 3e-3
    off_policy: bool = False

    @property
    def steps_per_iteration(self) -> int:
        """The environment steps that `observe` takes."""
        return self.environments * self.steps

    def loss(self, actor: Actor, batch: Any) -> jax.Array:
        """One number, whose descent in the actor's weights raises its return."""
        raise NotImplementedError("it needs a method loss(actor, batch)")

    def opposed_loss(self, actor: Actor, batch: Any) -> jax.Array:
        """The loss of someone who wants the actor to fail. By default it is minus `loss`."""
        return -self.loss(actor, batch)

    def new_critic(
        self, hidden: tuple[int, ...], environment: Environment, seed: Seed, memory: int = 0
    ) -> Any:
        """The untrained `critic` that the next three methods receive. By default it is None."""

    def start(self, environment: Environment, actor: Actor, critic: Any, key: jax.Array) -> Any:
        """A sampler, which holds the `episodes` under way and has a field `critic` to fill."""
        return Sampler(Episodes.start(environment, actor, key, self.environments))

    def sample(
        self, environment: Environment, actor: Actor, critic: Any, sampler: Any, key: jax.Array
    ) -> tuple[Any, Any]:
        """The next sampler and a batch. By default the batch is the actor's next `steps`."""
        episodes, steps = collect(environment, actor, sampler.episodes, key, self.steps)
        return sampler.replace(episodes=episodes), steps

    def observe(
        self,
        environment: Environment,
        actor: Actor,
        critic: Any,
        sampler: Any,
        key: jax.Array,
        learning_rate: Any,
    ) -> tuple[Any, Any]:
        """As `sample`, and it also trains the critic. By default it only samples."""
        return self.sample(environment, actor, critic, sampler, key)

    def _observe_each(self, tasks: list[tuple], learning_rate: Any) -> list[tuple[Any, Any]]:
        """`observe` with each of these arguments."""
        return [self.observe(*each, learning_rate) for each in tasks]  # type: ignore[call-arg]

    def descend(
        self, train_state: TrainState, loss: Loss, batch: Any, learning_rate: Any
    ) -> TrainState:
        """The steps on `loss(parameters, batch)` that one batch is for. By default it is one."""
        return train_state.step(loss, batch, learning_rate)

    def average(self, loss: Loss, parameters: Any, batch: Any) -> jax.Array:
        """`loss(parameters, batch)`, averaged over the parts into which `descend` cuts a batch."""
        return loss(parameters, batch)


class Own(Learner):
    """The user's learner as it is now. It equals no other, so no older program is taken for it."""

    def __init__(self, given: object) -> None:
        given = copy.copy(given)
        for name in vars(Learner):
            if not name.startswith("_") and hasattr(given, name):
                vars(self)[name] = getattr(given, name)
