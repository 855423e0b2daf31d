"""`rcjax.Game`: the pure game, made from names, files and presets."""

from typing import Any, Self, Unpack

import jax
import jax.numpy as jnp

from rcjax import _options
from rcjax._errors import InputError, whole_number
from rcjax.core import game, purity
from rcjax.core.dynamics import parameter
from rcjax.core.environment import Environment
from rcjax.core.game import GameState, Scores
from rcjax.core.networks.modules import Module
from rcjax.core.task import Task
from rcjax.engine import runs
from rcjax.estimate import game_setup
from rcjax.estimate.learning.budget import LIMITS
from rcjax.estimate.prepare import scaled
from rcjax.estimate.problem import Problem, pair
from rcjax.policies.acting import Acting, acting
from rcjax.results.wording import no_threshold
from rcjax.tasks.params import replaced_params


@jax.tree_util.register_pytree_node_class
class Game(game.Game):
    """The min-max game behind `compare`, as pure functions that you can call yourself.

    A policy learns to solve task 2 and to be useless for task 1, while an encoder and a decoder
    learn to use it for task 1 anyway.

    Making a `Game` plays both tasks briefly, and trains experts if a threshold is missing. Its
    methods are then pure, and work under `jit`, `vmap`, `scan`, `shard_map` and `pmap`. The
    defaults are those of `compare` with `method="paper"`. With SAC, the default learning rate falls
    to 0 over `iterations`.

    Example:
        >>> game = rcjax.Game("cartpole-up", "cartpole-down", decoder="affine", progress=False)
        >>> key = jax.random.key(0)
        >>> state, metrics = game.step(key, game.init(key, alpha=1.0))
        >>> gap = game.score(key, state).gap

    Args:
        task1: the task to be solved, as a `Task` or its name.
        task2: the task that the policy is trained on, given in the same way.
        policy: a function space such as `"mlp:64x64"`, or a `flax.linen` or `flax.nnx` module. A
            module takes one vector of features, and gives one vector of features or logits.

    Raises:
        ValueError: if a task cannot be traced, or a module, a learner, an optimiser or a rule does
            not fit.
    """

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
            game_setup.check([problem])
            if not (prepared := scaled(problem)).is_graded:
                pairs = zip((first, second), prepared.scales, strict=True)
                names = [profile.name for profile, scale in pairs if not scale.is_known]
                raise InputError(no_threshold(names, "expert1= or expert2="))
            super().__init__(**vars(game_setup.game_of(prepared)))

    def init(
        self, key: jax.Array, alpha: Any, *, params1: Any = None, params2: Any = None
    ) -> GameState:
        """Make a game's first state, with new weights and episodes.

        `alpha` is the weight that the policy gives to failing on task 1. `params1` and `params2`
        take the place of the tasks' own parameters, as in `evaluate`.
        """
        if jnp.shape(alpha):
            raise InputError("alpha is one number; use jax.vmap for many")
        params1, params2 = _params(self.task1, params1), _params(self.task2, params2)
        return super().init(key, alpha, params1=params1, params2=params2)

    def score(self, key: jax.Array, state: GameState, *, episodes: int = 256) -> Scores:
        """Measure the `gap` on task 1 and the `policy_score` on task 2.

        The result also has `task1_return` and `task2_return`. All are NaN if the game has diverged.
        """
        count = whole_number("episodes", episodes, low=1, high=LIMITS["episodes"])
        return super().score(key, state, episodes=count)

    def policy(self, state: GameState) -> Acting:
        """The game's policy, as a function from task 2's observation to task 2's action."""
        return acting(self.actor(state).policy)

    def wrapped(self, state: GameState) -> Acting:
        """The policy in its adapter, as a function from task 1's observation to its action."""
        return acting(self.actor(state))

    def tree_flatten(self) -> tuple[tuple[game.Game], None]:
        return (game.Game(**vars(self)),), None

    @classmethod
    def tree_unflatten(cls, _: None, parts: tuple[game.Game]) -> Self:
        made = object.__new__(cls)
        vars(made).update(vars(parts[0]))
        return made


def _params(task: Environment, given: Any) -> Any:
    """Whole, from those that are `given`. Values that are known are checked as the task's were."""
    if given is None:
        return None
    return jax.tree.map(
        lambda leaf: leaf if isinstance(leaf, jax.core.Tracer) else parameter(leaf),
        replaced_params(task.params, given),
    )
