"""`rcjax.Game`: Algorithm 1 of Ho, Farid and Majumdar. With SAC it is their Algorithm 2."""

from typing import Any, NamedTuple, Self, Unpack

import jax
import jax.numpy as jnp
from flax import struct

from rcjax import _options
from rcjax._errors import InputError, whole_number
from rcjax.engine import purity, runs
from rcjax.engine.seeds import Seed, TracedSeed, split
from rcjax.learning.budget import LIMITS
from rcjax.learning.environment import Environment
from rcjax.learning.episodes import Episodes, play
from rcjax.learning.learner import Learner
from rcjax.learning.policy_gradient import PolicyGradient
from rcjax.learning.train_state import Optimizer, Schedule, TrainState
from rcjax.networks import function_spaces
from rcjax.networks.modules import Module
from rcjax.networks.policies import new_policy
from rcjax.networks.wrapped import Wrapped
from rcjax.policy_io.acting import Acting, acting
from rcjax.relative.prepare import Prepared, scaled
from rcjax.relative.problem import Problem, pair
from rcjax.results.wording import no_threshold
from rcjax.tasks.task import Task


class GameState(struct.PyTreeNode):
    """Where one game stands. The first three are the networks' weights.

    The other pairs are for the policy and the adapter, or for task 1 and task 2.
    """

    policy: Any
    encoder: Any
    decoder: Any
    alpha: jax.Array
    iteration: jax.Array
    log_stds: tuple[Any, Any]
    moments: tuple[Any, Any]
    samplers: tuple[Any, Any]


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


class Setup(struct.PyTreeNode):
    """A game as plain data. Each key draws its networks anew, unless it `keeps_weights`."""

    task1: Environment
    task2: Environment
    networks: Wrapped
    critics: tuple[Any, Any]
    learning_rate: Schedule
    learner: Learner = struct.field(pytree_node=False)
    optimizers: tuple[Optimizer | None, Optimizer | None] = struct.field(pytree_node=False)
    hidden: tuple[tuple[int, ...], ...] = struct.field(pytree_node=False)
    keeps_weights: bool = struct.field(pytree_node=False, default=False)

    @classmethod
    def of(cls, problem: Prepared) -> Self:
        settings, seed, learner = problem.settings, Seed.of(), problem.settings.game_learner
        space = problem.second.effort.policy_space
        if settings.as_printed:
            space = function_spaces.without_skip(space)
        # The paper scores the last iterate. At a steady rate, SAC's is too noisy to be admissible.
        steady = settings.as_printed and isinstance(learner, PolicyGradient)
        rate = learner.learning_rate
        return cls(
            problem.task1,
            problem.task2,
            Wrapped(problem.second.new_policy(seed, space), problem.random_adapter(seed)),
            (None, None),
            Schedule(rate) if steady else Schedule.decaying(rate, settings.iterations),
            learner,
            settings.optimizers,
            (problem.first.effort.hidden, problem.second.effort.hidden),
        ).drawn(seed)

    def drawn(self, seed: Seed) -> Self:
        old, adapter = self.networks.policy.network, self.networks.adapter
        policy = new_policy(old.space, old.source, old.target, seed.child("policy"))
        encoder, decoder = (getattr(adapter, role).redrawn(seed.child(role)) for role in _ROLES)
        networks = Wrapped(policy, adapter.replace(encoder=encoder, decoder=decoder))
        new_critic = self.learner.new_critic
        critics = (
            new_critic(self.hidden[0], self.task1, seed.child("critic 1"), networks.memory_size),
            new_critic(self.hidden[1], self.task2, seed.child("critic 2"), policy.memory_size),
        )
        return self.replace(networks=networks, critics=critics)

    def wrapped(self, policy: tuple, adapter: tuple) -> Wrapped:
        """g∘π₂∘h with these parameters. Each is a pair of weights and exploration noise."""
        maps, log_std = adapter
        own = self.networks.adapter.with_parameters((maps["encoder"], maps["decoder"], log_std))
        return Wrapped(self.networks.policy.with_weights(*policy), own)

    def at(self, state: GameState) -> Wrapped:
        return self.wrapped(*_parameters(state))


_ROLES = ("encoder", "decoder")


def _parameters(state: GameState) -> tuple[tuple, tuple]:
    maps = {"encoder": state.encoder, "decoder": state.decoder}
    return (state.policy, state.log_stds[0]), (maps, state.log_stds[1])


@jax.jit
def _init(setup: Setup, key: jax.Array, alpha: jax.Array) -> GameState:
    seed = TracedSeed.of_key(key).child("init")
    setup = setup if setup.keeps_weights else setup.drawn(seed)
    (key1, key2), wrapped, learner = split(seed.key()), setup.networks, setup.learner
    policy, (encoder, decoder, log_std) = wrapped.policy, wrapped.adapter.parameters
    samplers = (
        learner.start(setup.task1, wrapped, setup.critics[0], key1),
        learner.start(setup.task2, policy, setup.critics[1], key2),
    )
    log_stds, alpha = (policy.log_std, log_std), jnp.float32(alpha)
    state = GameState(
        policy.network.weights, encoder, decoder, alpha, jnp.int32(0), log_stds, (0, 0), samplers
    )
    policy_start, adapter_start = map(TrainState.start, _parameters(state), setup.optimizers)
    state = state.replace(moments=(policy_start.moments, adapter_start.moments))
    # With definite types, the state is the same after a step, so nothing is traced again.
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), state)


@jax.jit
def _step(setup: Setup, key: jax.Array, state: GameState) -> tuple[GameState, Metrics]:
    """The body of the paper's loop."""
    learner, rate = setup.learner, setup.learning_rate(state.iteration)
    key1, key2, key3 = split(TracedSeed.of_key(key).key(), 3)
    policy, adapter = (
        TrainState(parameters, moments, jnp.float32(0), optimizer)
        for parameters, moments, optimizer in zip(
            _parameters(state), state.moments, setup.optimizers, strict=True
        )
    )
    (critic1, critic2), (sampler1, sampler2) = setup.critics, state.samplers

    # Step 0: act in both tasks, and update their critics.
    now = setup.at(state)
    sampler1, batch1 = learner.observe(setup.task1, now, critic1, sampler1, key1, rate)
    sampler2, batch2 = learner.observe(setup.task2, now.policy, critic2, sampler2, key2, rate)

    # Step 1: descend c₁ = L₂(π₂) - α L₁(g∘π₂∘h) in π₂.
    def policy_cost(parameters: tuple, batches: tuple[Any, Any]) -> jax.Array:
        wrapped = setup.wrapped(parameters, adapter.parameters)
        hindrance = learner.loss(wrapped, batches[0].opposed())
        return learner.loss(wrapped.policy, batches[1]) + state.alpha * hindrance

    policy = learner.descend(policy, policy_cost, (batch1, batch2), rate)

    # Step 2: descend c₂ = L₁(g∘π₂∘h) in h and g. π₂ has moved, so the batch is new.
    def adapter_cost(parameters: tuple, batch: Any) -> jax.Array:
        return learner.loss(setup.wrapped(policy.parameters, parameters), batch)

    if now.adapter.trainable:
        now = setup.wrapped(policy.parameters, adapter.parameters)
        sampler1, batch1 = learner.sample(setup.task1, now, critic1, sampler1, key3)
        adapter = learner.descend(adapter, adapter_cost, batch1, rate)

    state = state.replace(
        policy=policy.parameters[0],
        **adapter.parameters[0],
        iteration=state.iteration + 1,
        log_stds=(policy.parameters[1], adapter.parameters[1]),
        moments=(policy.moments, adapter.moments),
        samplers=(sampler1, sampler2),
    )
    returns = _latest(sampler1.episodes), _latest(sampler2.episodes)
    return state, Metrics(*returns, policy.loss, adapter.loss)


def _latest(episodes: Episodes) -> jax.Array:
    return jnp.where(jnp.isnan(episodes.last_return), episodes.earned, episodes.last_return).mean()


@jax.jit(static_argnums=3)
def _score(setup: Setup, key: jax.Array, state: GameState, episodes: int) -> Scores:
    (key1, key2), wrapped = split(TracedSeed.of_key(key).child("score").key()), setup.at(state)
    # A choice among NaN logits is an action like any other, so the weights are looked at too.
    unsound = sum(0 * leaf.sum() for leaf in jax.tree.leaves(_parameters(state)))
    return1 = play(setup.task1, wrapped, key1, episodes).mean() + unsound
    return2 = play(setup.task2, wrapped.policy, key2, episodes).mean() + unsound
    score1, score2 = setup.task1.normalised(return1), setup.task2.normalised(return2)
    return Scores(1 - score1.clip(0, 1), score2.clip(0, 1), return1, return2)


@jax.tree_util.register_pytree_node_class
class Game:
    """The min-max game: a policy learns to solve task 2 and to be useless for task 1, while an
    encoder and a decoder learn to use it for task 1 anyway.

    Making one surveys the tasks, and trains experts where a threshold is missing. Its methods are
    then pure, and work under `jit`, `vmap`, `scan`, `shard_map` and `pmap`. The defaults are those
    of `compare` with `method="paper"`. With SAC the default rate falls to 0 over `iterations`.

    Example:
        >>> game = rcjax.Game("cartpole-up", "cartpole-down", decoder="affine", progress=False)
        >>> key = jax.random.key(0)
        >>> state, metrics = game.step(key, game.init(key, alpha=1.0))
        >>> gap = game.score(key, state).gap

    Args:
        task1: a `Task`, or its name.
        task2: likewise.
        policy: a space such as `"mlp:64x64"`, or a `flax.linen` or `flax.nnx` module. A module
            takes one vector of features, and gives one of features or of logits.

    Raises:
        ValueError: if a task cannot be traced, or a module does not fit it.
    """

    _setup: Setup

    @_options.takes(_options.Game)
    def __init__(
        self,
        task1: str | Task,
        task2: str | Task,
        *,
        policy: str | Module | None = None,
        **options: Unpack[_options.Game],
    ) -> None:
        chosen: dict[str, Any] = {**options, "method": "paper", "policy_space": policy}
        with purity.aside(), runs.Run(chosen).working():
            first, second = pair(task1, task2, chosen)
            problem = Problem.checked(first, second, **chosen)
            if not (prepared := scaled(problem)).is_graded:
                names = [
                    x.name
                    for x, s in zip((first, second), prepared.scales, strict=True)
                    if not s.is_known
                ]
                raise InputError(no_threshold(names, "expert1= or expert2="))
            self._setup = Setup.of(prepared)

    def init(self, key: jax.Array, alpha: Any) -> GameState:
        """New weights and episodes. `alpha` is the weight that the policy gives to hindering."""
        if jnp.shape(alpha):
            raise InputError("alpha is one number; use jax.vmap for many")
        return purity.call(_init, self._setup, key, alpha)

    def step(self, key: jax.Array, state: GameState) -> tuple[GameState, Metrics]:
        """One iteration. The metrics are `task1_return`, `task2_return`, `policy_loss` and
        `adapter_loss`."""
        return purity.call(_step, self._setup, key, state)

    def score(self, key: jax.Array, state: GameState, *, episodes: int = 256) -> Scores:
        """The `gap` on task 1 and the `policy_score` on task 2, with `task1_return` and
        `task2_return`. They are NaN if the game has diverged."""
        count = whole_number("episodes", episodes, low=1, high=LIMITS["episodes"])
        return purity.call(lambda *given: _score(*given, count), self._setup, key, state)

    def policy(self, state: GameState) -> Acting:
        """π₂, as a function from task 2's observation to its action."""
        return acting(self._setup.at(state).policy)

    def wrapped(self, state: GameState) -> Acting:
        """g∘π₂∘h, as a function from task 1's observation to its action."""
        return acting(self._setup.at(state))

    def tree_flatten(self) -> tuple[tuple[Setup], None]:
        return (self._setup,), None

    @classmethod
    def tree_unflatten(cls, _: None, parts: tuple[Setup]) -> Self:
        game = object.__new__(cls)
        [game._setup] = parts
        return game
