"""Policies that tell the two tasks apart, and give up in task 1.

Such a policy is `where(gate(o), fallback, expert(o))`. The gate is a classifier that opens on the
states of task 1 and stays shut on those that the expert needs in task 2. Where the tasks start
alike, it first *probes*: it takes the fallback action until the state shows which task this is,
and hands over to the expert only in task 2, at the last step from which the expert recovers.
"""

import dataclasses
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.episodes import Episodes, collect
from rcjax.core.learners.train_state import Schedule
from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.function_spaces import Gated, Perceptron
from rcjax.core.networks.policies import Policy
from rcjax.core.networks.wrapped import Adapter, Wrapped
from rcjax.core.seeds import Seed, fold, split
from rcjax.engine import blocks, progress, stages
from rcjax.estimate.candidates import affine, gates
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.supervised import Fit, FitCell
from rcjax.estimate.prepare import Prepared

MAX_STEPS = 1000
MAX_FALLBACKS = 4
EXPERTS = 4
# How far ahead of a probe's end the expert takes over, as shares of the probe's mean length.
LEADS = (0.1, 0.15, 0.2, 0.25, 0.3, 0.37, 0.45, 0.55, 0.7, 0.85)
# The logits above which a gate opens. Higher ones are safer in task 2.
LEVELS = (-4.0, -2.0, -1.0, 0.0, 1.0, 2.0, 4.0, 8.0)


class Script(struct.PyTreeNode):
    """How the gate's examples are played. With a `lead` of infinity there is no probe."""

    task1: Environment
    task2: Environment
    expert: Policy
    adapter: Adapter
    fallback: np.ndarray
    lead: float
    seed: Seed


class Steps(NamedTuple):
    """What π₂ saw, `[time, size, episodes]`, and whether each episode was still running."""

    features: jax.Array
    running: jax.Array
    returns: jax.Array


@dataclasses.dataclass(frozen=True)
class GateTraining(Fit):
    """Each step plays new episodes of the `Script` that it is given, and fits the gate to them."""

    episodes: int = 256
    updates: int = 400
    batch: int = 64
    learning_rate: float = 1e-2

    def minibatches(self, cell: FitCell, weights: Any, key: jax.Array) -> tuple[jax.Array, ...]:
        """States on which to open, and states on which to stay shut."""
        script: Script = cell.given
        key1, key2, switch_key, noise_key, *keys = split(key, 8)
        in_task2, handover = _in_task2(script, key2, self.episodes)
        time = jnp.arange(len(in_task2.running))[:, None]
        # Without a probe, task 1 is left to the expert until any moment, and then given up.
        latest = jnp.where(jnp.isinf(script.lead), in_task2.running.sum(0), 0)
        switch = jnp.floor(latest * jax.random.uniform(switch_key, latest.shape) ** 2)
        in_task1 = _play(script, script.task1, script.adapter, switch, jnp.inf, key1, self.episodes)

        def drawn(steps: Steps, wanted: jax.Array, key: jax.Array, size: int) -> jax.Array:
            totals = jnp.cumsum((wanted & steps.running).ravel())
            ranks = jax.random.uniform(key, (self.updates, size)) * totals[-1]
            step, episode = jnp.divmod(jnp.searchsorted(totals, ranks, "right"), self.episodes)
            return steps.features[step, :, episode].swapaxes(1, 2)

        opened = drawn(in_task1, time >= switch, keys[0], 2 * self.batch)
        # One step of the expert ends a probe, so its first steps are learnt apart from the rest.
        first = drawn(in_task2, time == handover, keys[1], self.batch)
        early = drawn(in_task2, (time > handover) & (time < 2 * handover + 8), keys[2], self.batch)
        later = drawn(in_task2, time > handover, keys[3], self.batch)
        # Far from all of these the expert acts, as it would without a gate.
        far = 3 * jax.random.normal(noise_key, later[..., : self.batch // 4].shape)
        return opened, jnp.concatenate([first, early, later, far], -1)

    def loss(self, weights: Any, cell: FitCell, minibatch: tuple[jax.Array, ...]) -> jax.Array:
        labels = np.repeat([1.0, 0.0], [each.shape[-1] for each in minibatch])
        logits = Gated.logit(weights, jnp.concatenate(minibatch, -1))
        return optax.sigmoid_binary_cross_entropy(logits, labels).mean()


def _in_task2(script: Script, key: jax.Array, count: int) -> tuple[Steps, jax.Array]:
    """Episodes that probe and then hand over, and the step at which each does."""
    lengths = _play(script, script.task2, None, 0, jnp.inf, key, count).running.sum(0)
    jitter = jax.random.uniform(fold(key, 2), (count,), minval=0.0, maxval=2.0)
    handover = jnp.maximum(jnp.ceil(lengths - script.lead * lengths.mean() - jitter), 0)
    return _play(script, script.task2, None, 0, handover, key, count), handover


class _Scripted(struct.PyTreeNode):
    """The fallback acts from step `start` up to `stop`, and the expert before and after."""

    fallback: Any
    expert: Any
    start: Any
    stop: Any
    memory_size = 1  # it counts the steps

    def act(self, inputs: jax.Array) -> jax.Array:
        falls_back, seen = (self.start <= inputs[-1]) & (inputs[-1] < self.stop), inputs[:-1]
        return jnp.where(falls_back, self.fallback.act(seen), self.expert.act(seen))

    def remember(self, inputs: jax.Array, action: jax.Array) -> jax.Array:
        return inputs[-1:] + 1


def _play(
    script: Script,
    task: Environment,
    adapter: Adapter | None,
    start: Any,
    stop: Any,
    key: jax.Array,
    count: int,
) -> Steps:
    policies: list[Any] = [script.expert.constant(script.fallback), script.expert]
    actor: Any = _Scripted(*(Wrapped(x, adapter) if adapter else x for x in policies), start, stop)  # type: ignore[call-arg]
    reset_key, step_key = split(key)
    length = max(script.task1.dynamics.horizon, script.task2.dynamics.horizon)
    first = Episodes.start(task, actor, reset_key, count)
    steps = collect(task, actor, first, step_key, length, explores=False, restarts=False)[1]
    running, seen = jnp.cumsum(steps.ended, 0) == steps.ended, steps.inputs[:, :-1]
    earned = jnp.where(running, jnp.maximum(steps.reward, task.reward_floor), 0.0).sum(0)
    return Steps(jax.vmap(adapter.encoder)(seen) if adapter else seen, running, earned)


def _affordable(episodes: int, *tasks: Environment) -> int:
    return min(episodes, *(affine.episode_count(task, episodes) for task in tasks))


def _scripted_score(script: Script) -> tuple[jax.Array, jax.Array]:
    """Task 2's normalised return under the script, and the mean length of its probe."""
    count = _affordable(evaluation.EPISODES_PER_CELL, script.task2)
    steps, handover = _in_task2(script, script.seed.key(), count)
    return script.task2.normalised(steps.returns.mean()), handover.mean()


def search(problem: Prepared) -> list[list[Wrapped]]:
    """For each gate, its policy at each level that passes a first test; nothing if it diverged.

    There are no gates if H × G is large, since an encoder could then steer around them, nor over
    discrete observations, where every policy is a table that the other search can reach.
    """
    task1, task2, adapters = problem.task1, problem.task2, affine.few_adapters(problem)
    too_long = max(task1.dynamics.horizon, task2.dynamics.horizon) > MAX_STEPS
    if not adapters or too_long or isinstance(task2.observations, OneHot):
        return []
    experts = [each.policy for each in problem.second.train_networks().ranked[:EXPERTS]]
    if not experts or type(experts[0].network.space) is not Perceptron:
        return []
    progress.announce("Searching for policies that tell the tasks apart")
    gaps = problem.rough_gaps([Wrapped(experts[0], each) for each in adapters])
    adapter = adapters[next(iter(evaluation.ranking(-gaps)), 0)]
    scripts = _scripts(problem, experts, adapter)

    training = GateTraining(_affordable(GateTraining.episodes, task1, task2))
    rounds = problem.effort.gate_rounds
    learning_rate = Schedule.decaying(training.learning_rate, rounds)
    cells = [
        FitCell(gates.new_gate(task2.observations, each.seed), each, learning_rate, each.seed)
        for each in scripts
    ]
    outcomes = stages.run(training, cells, steps=rounds, chunks=1, label="Fitting gates")
    runs = [
        [
            gates.gated(script.expert, outcome.reports[-1], level, script.fallback)
            for level in LEVELS
        ]
        for script, outcome in zip(scripts, outcomes, strict=True)
        if not outcome.failed
    ]
    diverged: list[list[Wrapped]] = [[]] * (len(outcomes) - len(runs))
    return [[Wrapped(each, adapter) for each in run] for run in _passing(problem, runs)] + diverged


def _scripts(problem: Prepared, experts: list[Policy], adapter: Adapter) -> list[Script]:
    """Up to half have no probe, and the rest have the longest probes that experts survive."""
    fallbacks, seed = _fallbacks(problem), problem.seed("gates")

    def script(expert: int, fallback: int, lead: float) -> Script:
        parts = experts[expert], adapter, fallbacks[fallback], lead
        return Script(problem.task1, problem.task2, *parts, seed.child(expert, fallback))

    places = [*itertools.product(range(len(experts)), range(len(fallbacks)))]
    tried = [script(*place, lead) for place in places for lead in LEADS]
    found = stages.apply(
        _scripted_score, tried, label="Probing", block=blocks.recurring(len(tried))
    )
    scores, lengths = np.transpose(found)
    lengths = np.where((scores >= _strict(problem)) & (lengths >= 1), lengths, np.nan)
    probing = [tried[index] for index in evaluation.ranking(lengths)]
    plain = [script(0, fallback, np.inf) for fallback in range(len(fallbacks))]
    runs = problem.effort.search_runs
    return (plain[: runs // 2] + probing + plain[runs // 2 :])[:runs]


def _fallbacks(problem: Prepared) -> list[np.ndarray]:
    """Task 2's best constant actions, under which a probe lasts longest; in a Box also its ends."""
    actions = [each.action for each in problem.second.find_constants()]
    if not isinstance(problem.task2.actions, OneHot):
        ones = np.ones((problem.task2.actions.size, 1))
        actions += [0 * ones, ones, -ones]
    return [each.astype(np.float32) for each in actions[:MAX_FALLBACKS]]


def _passing(problem: Prepared, runs: list[list[Policy]]) -> list[list[Policy]]:
    """Rare failures decide admissibility, so it takes many episodes. The safest level stays."""
    task, goal, seed = problem.task2, _strict(problem), problem.seed("task 2", "levels")
    every = [*itertools.chain(*runs)]
    played = iter(evaluation.returns_against(task, every, goal, problem.screening(task), seed))
    return [[each for each in run if task.score(next(played)) >= goal] or run[-1:] for run in runs]


def _strict(problem: Prepared) -> float:
    """Halfway inside the tolerance, which leaves room for the noise of the test to come."""
    return (1 + problem.passing_score) / 2
