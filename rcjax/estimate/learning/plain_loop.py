"""Holds a result to the loop that a user would write.

That loop builds the task anew from plain values, plays one episode at a time, and calls the policy
from Python. It meets the same chance as the episodes that were played side by side, so the returns
must be equal, unless the episode is one in which rounding grows.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import TaskFault
from rcjax.core import backend
from rcjax.core.dynamics import Dynamics, separate
from rcjax.core.environment import Environment
from rcjax.core.fingerprints import as_bits
from rcjax.core.networks.recurrent import Recurrent
from rcjax.core.seeds import Seed, fold, split
from rcjax.core.spaces import Box, Discrete
from rcjax.core.task import Task
from rcjax.core.truncation import truncated
from rcjax.engine import host_faults
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.survey import check_inside
from rcjax.policies.acting import acting
from rcjax.policies.imported import Imported

# Returns agree if they differ by less than this share of the sum of the rewards' sizes.
TOLERANCE = 1e-3
# Well above float32's rounding. It explains a difference up to so many times the one it makes.
JITTER, AMPLIFIED = 1e-5, 10
# So many episodes must agree, or fewer if they would take more steps.
AGREEING, STEPS = 4, 400
# An episode that rounding alone changes is changed by the jitter at least every other time.
DISAGREEING = 12


class Episode(NamedTuple):
    """`earned` is NaN after a divergence. `size` is the sum of the rewards' absolute values.

    Its `task` has the options that it drew. It is `terminated` if that ended it before the time
    limit. `states`, if they are kept, have time first and begin with the start.
    """

    earned: float
    size: float
    observations: list[jax.Array]
    actions: list[Any]
    rewards: list[float]
    task: Task
    terminated: bool
    states: Any
    is_whole: bool = True


@dataclasses.dataclass(frozen=True)
class PlainLoop:
    """Of one policy, which is a function from an observation to an action, or a `Recurrent`."""

    name: str
    policy: Callable[..., Any]
    # Equal programs compile once.
    _known: dict[Dynamics, Dynamics] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, name: str, imported: Imported) -> Self:
        """The user's code runs as it is. A network from a file is compiled, for one observation."""
        policy = imported.function
        if imported.stored.description["kind"] == "function":
            return cls(name, policy)
        if isinstance(policy, Recurrent):
            return cls(name, Recurrent(jax.jit(policy.step), policy.initial_state))
        return cls(name, jax.jit(policy))

    def hold(self, task: Task, seed: Seed, returns: np.ndarray) -> None:
        """`returns` are those that `episodes.play` gave with the seed's key.

        Raises:
            TaskFault: if they are not the plain loop's, or an observation is outside its space.
        """
        needed = min(max(STEPS // task.horizon, 1), AGREEING)
        differences: list[tuple[float, float]] = []
        noise = 0.0
        # The lowest return decides most, and a divergence is the lowest of all.
        lowest = int(np.argmin(returns))
        for played, index in enumerate(dict.fromkeys([lowest, *range(len(returns))]), 1):
            episode = self.episode(task, seed, index)
            if _distance(episode.earned, returns[index]) > TOLERANCE * episode.size:
                self._check_repeats(task, episode)
                differences.append((episode.earned, returns[index]))
                jittered = self.episode(task, seed, index, JITTER)
                noise = max(noise, _distance(episode.earned, jittered.earned))
            unexplained = [each for each in differences if _distance(*each) > AMPLIFIED * noise]
            if played - len(unexplained) >= needed + len(unexplained):
                return
            if len(unexplained) == min(DISAGREEING, len(returns)):
                plain, fast = np.mean(unexplained, axis=0)
                raise TaskFault(
                    f"on {task.name or 'the task'}, {self.name} returns {plain:,.6g} in a plain "
                    f"loop, but {fast:,.6g} in the same episodes played side by side; make the "
                    "task and the policy depend only on their arguments, and not on a global "
                    "variable, a module's constant or a state kept in Python"
                )

    @backend.numerics()
    def episode(
        self, task: Task, seed: Seed, index: int, jitter: float = 0, keep_states: bool = False
    ) -> Episode:
        reset_key, step_keys = _keys(seed, index, task.horizon)
        dynamics, params = separate(built := task._plainly(reset_key))
        dynamics = self._known.setdefault(dynamics, dynamics)
        params, generator = jax.device_put(params), seed.child(index).generator()
        memory = getattr(self.policy, "initial_state", None)
        state, observation = host_faults.run(dynamics.reset, reset_key, params)
        observations, actions, rewards, states = [], [], [], [state]
        terminated = False
        for key in np.asarray(jax.random.key_data(step_keys)):
            check_inside(task.name or "task", task.observation_space, np.asarray(observation))
            if jitter:
                state, observation = _jittered((state, observation), jitter, generator)
            memory, action = self._act(task, memory, observation)
            observations.append(observation)
            actions.append(action)
            if action is None:
                rewards.append(math.nan)
                break
            state, observation, reward, terminated = host_faults.run(
                dynamics.step, _typed(key), state, action, params
            )
            rewards.append(float(reward))
            if keep_states:
                states.append(state)
            if terminated or (dynamics.truncates and truncated(state)):
                break
        kept = jax.tree.map(_stacked, *states) if keep_states else None
        ending = built, bool(terminated) and len(rewards) < task.horizon, kept
        if not np.isfinite(rewards).all():
            return Episode(math.nan, 0.0, observations, actions, rewards, *ending)
        floored = rewards if task.reward_floor is None else np.maximum(rewards, task.reward_floor)
        earned, size = float(np.sum(floored)), float(np.abs(floored).sum())
        return Episode(earned, size, observations, actions, rewards, *ending)

    @backend.numerics()
    def _check_repeats(self, task: Task, episode: Episode) -> None:
        """A policy that changes from call to call would pass for chaos."""
        memory = getattr(self.policy, "initial_state", None)
        for observation, before in zip(episode.observations, episode.actions, strict=True):
            memory, action = self._act(task, memory, observation)
            if not np.array_equal(action, before):
                raise TaskFault(
                    f"{self.name} acts otherwise from call to call; make it deterministic, and "
                    "pass what it remembers as the state of an rcjax.Recurrent"
                )

    def _act(self, task: Task, memory: Any, observation: jax.Array) -> tuple[Any, Any]:
        """The action is None if the policy or what it sees has diverged."""
        if not np.isfinite(observation).all():
            return memory, None
        if isinstance(self.policy, Recurrent):
            memory, output = self.policy(jax.tree.map(jnp.asarray, memory), observation)
        else:
            output = self.policy(observation)
        output, space = np.asarray(output), task.action_space
        if np.isnan(output).any():
            return memory, None
        if isinstance(space, Box):
            return memory, np.clip(output, space.low, space.high).astype(np.float32)
        return memory, _choice(space, output)


def hold(
    task: Task, environment: Environment, actor: Any, seed: Seed, given: Imported | None = None
) -> None:
    """For one of a run's own actors, or the one that stands for the user's `given` policy.

    Nothing is played if the plain loop would run the very same task and network.
    """
    if given is None and task._maker is None:
        return
    loop = PlainLoop.of(given.name, given) if given else PlainLoop("a policy", acting(actor))
    cell = environment, actor, seed, evaluation.played(environment, 1)
    loop.hold(task, seed, evaluation.returns_of_cells([cell])[0])


@jax.jit(static_argnums=2)
def _keys(seed: Seed, index: int, horizon: int) -> tuple[jax.Array, jax.Array]:
    """Those of one episode's reset and steps, as `episodes.play` derives them."""
    reset_key, step_key, _ = split(seed.key(), 3)
    return fold(reset_key, index), jax.vmap(fold, (0, None))(split(step_key, horizon), index)


@jax.jit
def _typed(bits: np.ndarray) -> jax.Array:
    """Outside `jit`, this would take longer than a small task's step."""
    return Seed(bits).key()


def _stacked(*leaves: jax.Array) -> np.ndarray:
    return np.stack([*map(as_bits, leaves)])


def _choice(space: Discrete, output: np.ndarray) -> np.int32 | None:
    """From an action, or from the logits of all."""
    choice = space.start + output.argmax() if output.ndim else output
    return np.int32(choice) if space.start <= choice <= space.last else None


def _distance(first: float, second: float) -> float:
    if math.isnan(first) or math.isnan(second):
        return 0.0 if math.isnan(first) and math.isnan(second) else math.inf
    return abs(first - second)


def _jittered(tree: Any, jitter: float, generator: np.random.Generator) -> Any:
    """Whole numbers stay, since rounding leaves those too."""

    def moved(leaf: jax.Array) -> Any:
        if not jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf
        numbers = np.asarray(leaf)
        factors = 1 + jitter * generator.normal(size=numbers.shape)
        return jnp.asarray(
            np.where(numbers == numbers.round(), numbers, numbers * factors), leaf.dtype
        )

    return jax.tree.map(moved, tree)
