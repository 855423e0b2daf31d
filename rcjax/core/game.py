"""The min-max game of Ho, Farid and Majumdar: its state, its batches and its two costs.

A `Rule` makes an algorithm of these. The paper's is in `rules/alternating.py`.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from rcjax.core import purity
from rcjax.core.dynamics import strongly_typed
from rcjax.core.environment import Environment
from rcjax.core.episodes import Episodes, play
from rcjax.core.learners.learner import Learner
from rcjax.core.learners.train_state import Optimizer, Schedule, TrainState
from rcjax.core.networks.policies import new_policy
from rcjax.core.networks.wrapped import Wrapped
from rcjax.core.seeds import Seed, TracedSeed, split

Costs = tuple[jax.Array, jax.Array]
_STATIC = {"static": True}


class GameState(struct.PyTreeNode):
    """Where one game stands. The first three are the networks' weights.

    Attributes:
        log_stds: the exploration noise of the policy and of the adapter.
        moments: the states of their optimisers.
        samplers: what the learner keeps for task 1 and for task 2.
        params: those of task 1 and of task 2, or None for the task's own.
        rule: what the rule keeps between iterations.
    """

    policy: Any
    encoder: Any
    decoder: Any
    alpha: jax.Array
    iteration: jax.Array
    log_stds: tuple[Any, Any]
    moments: tuple[Any, Any] = (None, None)
    samplers: tuple[Any, Any] = (None, None)
    params: tuple[Any, Any] = (None, None)
    rule: Any = None


class Batch(NamedTuple):
    """The learner's batch from each task."""

    task1: Any
    task2: Any


class Metrics(NamedTuple):
    """Of one iteration. A return is the mean of each exploring environment's last episode.

    Until an environment has ended one, what it has earned so far stands in.
    """

    task1_return: jax.Array
    task2_return: jax.Array
    policy_loss: jax.Array
    adapter_loss: jax.Array


class Scores(NamedTuple):
    """Without exploration: 1 - R₁(g∘π₂∘h)/R₁*, R₂(π₂)/R₂*, and those two mean returns."""

    gap: jax.Array
    policy_score: jax.Array
    task1_return: jax.Array
    task2_return: jax.Array


@dataclasses.dataclass(frozen=True)
class Rule:
    """How the two players of a `Game` move in one iteration. Both functions must be pure.

    Example:
        >>> def policy_alone(game, key, state):
        ...     state, batch = game.sample(key, state)
        ...     return game.descend_policy(state, batch)[0], game.costs(state, batch)
        >>> rule = rcjax.Rule(init=lambda game, state: None, step=policy_alone)

    Attributes:
        init: `(game, state) -> tree` gives the arrays that the rule keeps in `state.rule`.
        step: `(game, key, state) -> (state, (c1, c2))` plays one iteration. The two costs become
            the metrics `policy_loss` and `adapter_loss`.
    """

    init: Callable[["Game", GameState], Any]
    step: Callable[["Game", jax.Array, GameState], tuple[GameState, Costs]]


def keeps_nothing(game: "Game", state: GameState) -> None:
    """The `init` of a rule that has no state of its own."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Game:
    """A game of ready-made parts.

    Attributes:
        iterations: how many the game is planned for.
        hidden: the widths of each task's critic.
        keeps_weights: whether games start from `networks` and `critics`. If not, each key draws
            new weights for them.
    """

    task1: Environment
    task2: Environment
    networks: Wrapped
    critics: tuple[Any, Any]
    learning_rate: Schedule
    iterations: int
    learner: Learner = dataclasses.field(metadata=_STATIC)
    rule: Rule = dataclasses.field(metadata=_STATIC)
    optimizers: tuple[Optimizer | None, Optimizer | None] = dataclasses.field(metadata=_STATIC)
    hidden: tuple[tuple[int, ...], ...] = dataclasses.field(metadata=_STATIC)
    keeps_weights: bool = dataclasses.field(default=False, metadata=_STATIC)

    @purity.pure
    def init(
        self, key: jax.Array, alpha: Any, *, params1: Any = None, params2: Any = None
    ) -> GameState:
        """New weights and episodes. Given `params` are whole, and of the tasks' own types."""
        seed = TracedSeed.of_key(key).child("init")
        wrapped, critics = (
            (self.networks, self.critics) if self.keeps_weights else drawn(self, seed)
        )
        policy, (encoder, decoder, log_std) = wrapped.policy, wrapped.adapter.parameters
        state = GameState(
            policy=policy.network.weights,
            encoder=encoder,
            decoder=decoder,
            alpha=jnp.float32(alpha),
            iteration=jnp.int32(0),
            log_stds=(policy.log_std, log_std),
            params=(params1, params2),
        )
        (task1, task2), (key1, key2) = self._tasks(state), split(seed.key())
        samplers = (
            self.learner.start(task1, wrapped, critics[0], key1),
            self.learner.start(task2, policy, critics[1], key2),
        )
        starts = map(TrainState.start, (_policy(state), _adapter(state)), self.optimizers)
        state = state.replace(samplers=samplers, moments=tuple(each.moments for each in starts))
        state = state.replace(rule=self.rule.init(self, state))
        # With definite types, the state is the same after a step, so nothing is traced again.
        return strongly_typed(state)

    @purity.pure
    def step(self, key: jax.Array, state: GameState) -> tuple[GameState, Metrics]:
        """One iteration of the game's rule. The metrics are `task1_return`, `task2_return`,
        `policy_loss` and `adapter_loss`."""
        state, (policy_cost, adapter_cost) = self.rule.step(self, key, state)
        return1, return2 = (_latest(sampler.episodes) for sampler in state.samplers)
        metrics = Metrics(return1, return2, policy_cost, adapter_cost)
        return state.replace(iteration=state.iteration + 1), metrics

    @purity.pure
    def sample(self, key: jax.Array, state: GameState) -> tuple[GameState, Batch]:
        """Acts in both tasks and updates their critics. It gives the new state and a batch."""
        (task1, task2), (key1, key2, _) = self._tasks(state), _keys(key)
        (critic1, critic2), (sampler1, sampler2) = self.critics, state.samplers
        wrapped, rate = self.actor(state).tabulated(), self.learning_rate(state.iteration)
        first = task1, wrapped, critic1, sampler1, key1
        second = task2, wrapped.policy, critic2, sampler2, key2
        (sampler1, batch1), (sampler2, batch2) = self.learner._observe_each([first, second], rate)
        return state.replace(samplers=(sampler1, sampler2)), Batch(batch1, batch2)

    @purity.pure
    def resample(self, key: jax.Array, state: GameState, batch: Batch) -> tuple[GameState, Batch]:
        """Renews task 1's part of the batch, for the adapter's step after the policy has moved.
        The critics stay as they are. The key may be the one that `sample` was given."""
        if not self.networks.adapter.trainable:
            return state, batch
        (task1, _), (sampler1, sampler2) = self._tasks(state), state.samplers
        sampler1, batch1 = self.learner.sample(
            task1, self.actor(state).tabulated(), self.critics[0], sampler1, _keys(key)[2]
        )
        return state.replace(samplers=(sampler1, sampler2)), batch._replace(task1=batch1)

    @purity.pure
    def costs(self, state: GameState, batch: Batch) -> Costs:
        """The policy's cost c₁ = L₂(π₂) - α L₁(g∘π₂∘h) and the adapter's cost c₂ = L₁(g∘π₂∘h),
        on the whole batch. They are differentiable in the weights of `state`."""
        policy_cost = functools.partial(self._policy_cost, state.alpha)
        return (
            self.learner.average(policy_cost, self.actor(state), batch),
            self.learner.average(self._adapter_cost, state, batch.task1),
        )

    @purity.pure
    def descend_policy(self, state: GameState, batch: Batch) -> tuple[GameState, jax.Array]:
        """Lowers c₁ in the policy, with its optimiser. It gives the new state and c₁."""
        wrapped = self.actor(state).tabulated()

        def cost(policy: tuple, batch: Batch) -> jax.Array:
            moved = wrapped.replace(policy=wrapped.policy.with_weights(*policy))
            return self._policy_cost(state.alpha, moved, batch)

        start = TrainState(_policy(state), state.moments[0], jnp.float32(0), self.optimizers[0])
        end = self.learner.descend(start, cost, batch, self.learning_rate(state.iteration))
        moved = _with_policy(state, end.parameters)
        return moved.replace(moments=(end.moments, state.moments[1])), end.loss

    @purity.pure
    def descend_adapter(self, state: GameState, batch: Batch) -> tuple[GameState, jax.Array]:
        """Lowers c₂ in the encoder and the decoder, with their optimiser. It gives the new state
        and c₂, or 0 if they have no weights."""
        if not self.networks.adapter.trainable:
            return state, jnp.float32(0)

        def cost(adapter: tuple, batch1: Any) -> jax.Array:
            return self._adapter_cost(_with_adapter(state, adapter), batch1)

        start = TrainState(_adapter(state), state.moments[1], jnp.float32(0), self.optimizers[1])
        end = self.learner.descend(start, cost, batch.task1, self.learning_rate(state.iteration))
        moved = _with_adapter(state, end.parameters)
        return moved.replace(moments=(state.moments[0], end.moments)), end.loss

    def exploring_scores(self, state: GameState) -> tuple[jax.Array, jax.Array]:
        """The scores of the last exploring episodes in task 1 and in task 2: 0 at the floor and 1
        at the threshold, unclipped. They are NaN until every environment has ended an episode."""
        return1, return2 = (sampler.episodes.last_return.mean() for sampler in state.samplers)
        return self.task1.normalised(return1), self.task2.normalised(return2)

    def score(self, key: jax.Array, state: GameState, *, episodes: int = 256) -> Scores:
        return purity.call(lambda *given: _score(*given, episodes), self, key, state)

    def actor(self, state: GameState) -> Wrapped:
        """g∘π₂∘h as a learner sees it. Its `policy` is π₂."""
        policy = self.networks.policy.with_weights(*_policy(state))
        parameters = state.encoder, state.decoder, state.log_stds[1]
        return Wrapped(policy, self.networks.adapter.with_parameters(parameters))

    def _policy_cost(self, alpha: jax.Array, wrapped: Wrapped, batch: Batch) -> jax.Array:
        hindrance = self.learner.opposed_loss(wrapped, batch.task1)
        return self.learner.loss(wrapped.policy, batch.task2) + alpha * hindrance

    def _adapter_cost(self, state: GameState, batch1: Any) -> jax.Array:
        return self.learner.loss(self.actor(state), batch1)

    def _tasks(self, state: GameState) -> tuple[Environment, ...]:
        """With other params a task is `strict`, since no survey has checked its observations."""
        return tuple(
            task if params is None else task.replace(params=params, strict=True)
            for task, params in zip((self.task1, self.task2), state.params, strict=True)
        )


def drawn(game: Game, seed: Seed) -> tuple[Wrapped, tuple[Any, Any]]:
    """New networks in the game's function spaces, and a new critic for each task."""
    old, adapter = game.networks.policy.network, game.networks.adapter
    policy = new_policy(old.space, old.source, old.target, seed.child("policy"))
    encoder = adapter.encoder.redrawn(seed.child("encoder"))
    decoder = adapter.decoder.redrawn(seed.child("decoder"))
    networks = Wrapped(policy, adapter.replace(encoder=encoder, decoder=decoder))
    new_critic = game.learner.new_critic
    return networks, (
        new_critic(game.hidden[0], game.task1, seed.child("critic 1"), networks.memory_size),
        new_critic(game.hidden[1], game.task2, seed.child("critic 2"), policy.memory_size),
    )


def _keys(key: jax.Array) -> jax.Array:
    return split(TracedSeed.of_key(key).key(), 3)


# A player's parameters are a pair: its weights, and its exploration noise.
def _policy(state: GameState) -> tuple:
    return state.policy, state.log_stds[0]


def _adapter(state: GameState) -> tuple:
    return {"encoder": state.encoder, "decoder": state.decoder}, state.log_stds[1]


def _with_policy(state: GameState, policy: tuple) -> GameState:
    return state.replace(policy=policy[0], log_stds=(policy[1], state.log_stds[1]))


def _with_adapter(state: GameState, adapter: tuple) -> GameState:
    return state.replace(**adapter[0], log_stds=(state.log_stds[0], adapter[1]))


def _latest(episodes: Episodes) -> jax.Array:
    return jnp.where(jnp.isnan(episodes.last_return), episodes.earned, episodes.last_return).mean()


@jax.jit(static_argnums=3)
def _score(game: Game, key: jax.Array, state: GameState, episodes: int) -> Scores:
    key1, key2 = split(TracedSeed.of_key(key).child("score").key())
    (task1, task2), wrapped = game._tasks(state), game.actor(state)
    # A choice among NaN logits is an action like any other, so the weights are looked at too.
    unsound = sum(0 * leaf.sum() for leaf in jax.tree.leaves((_policy(state), _adapter(state))))
    return1 = play(task1, wrapped, key1, episodes).mean() + unsound
    return2 = play(task2, wrapped.policy, key2, episodes).mean() + unsound
    score1, score2 = task1.normalised(return1), task2.normalised(return2)
    return Scores(1 - score1.clip(0, 1), score2.clip(0, 1), return1, return2)
