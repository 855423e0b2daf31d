"""The observer: an encoder that is fitted to give the source's own observation.

It uses no reward and no gradient of a policy, so it does none of a policy's work, and one serves
them all. Where actions land late, it gives the observation of the step at which they land.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.learners.train_state import Schedule
from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.core.networks.distributions import Categorical, Gaussian
from rcjax.core.networks.maps import TABLE_LOGIT, Map
from rcjax.core.networks.memory import History
from rcjax.core.networks.perceptrons import Perceptron
from rcjax.core.networks.policies import Policy, as_taken
from rcjax.core.networks.wrapped import Adapter, Wrapped, unadapted
from rcjax.core.seeds import Seed, split
from rcjax.engine import progress, stages
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.recording import record
from rcjax.estimate.learning.supervised import Fit, FitCell
from rcjax.estimate.prepare import Prepared
from rcjax.tasks import tapped

# The first round acts on the source's observation, and each later one through the last fit.
ROUNDS, POLICIES = 4, 4
# The share of discrete actions that are random, and the spread of continuous ones.
NOISE = 0.1
RIDGE = 1e-7
ITERATIONS, UPDATES, RATE = 60, 10, 1e-2
# A minibatch has so many stretches of an episode, each at most so long.
STRETCHES, LENGTH = 32, 64


class _Watched(struct.PyTreeNode):
    """A wrapped policy in the tapped task. It is `told` the source's observation, or not."""

    wrapped: Wrapped
    told: Any

    @property
    def memory_size(self) -> int:
        return self.wrapped.memory_size

    def apart(self, inputs: Any) -> tuple[Any, Any, Any, Any]:
        """The features of both observations, the delay, and the memory."""
        encoder = self.wrapped.adapter.encoder
        sizes = [int(np.prod(each.shape)) for each in (encoder.source, encoder.target)]
        own, true, delay, memory = jnp.split(inputs, np.cumsum([*sizes, 1]))
        return _features(encoder.source, own), _features(encoder.target, true), delay, memory

    def _now(self, inputs: jax.Array) -> tuple[jax.Array, Wrapped, jax.Array]:
        own, true, _, memory = self.apart(inputs)
        policy, adapter = self.wrapped.policy, self.wrapped.adapter
        direct = unadapted(policy, adapter.encoder.target, adapter.decoder.target)
        kept = memory[len(memory) - policy.memory_size :]
        return jnp.concatenate([own, memory]), direct, jnp.concatenate([true, kept])

    def act(self, inputs: jax.Array) -> jax.Array:
        own, direct, true = self._now(inputs)
        return jnp.where(self.told, direct.act(true), self.wrapped.act(own))

    def distribution(self, inputs: jax.Array) -> Any:
        action, space = self.act(inputs), self.wrapped.adapter.decoder.target
        if isinstance(space, OneHot):
            return Categorical((1 - NOISE) * action + NOISE / space.size)
        return Gaussian(as_taken(space, action), jnp.log(NOISE))

    def remember(self, inputs: jax.Array, action: jax.Array) -> jax.Array:
        own, direct, true = self._now(inputs)
        memory = self.wrapped.remember(own, action)
        if not (size := direct.memory_size):
            return memory
        return memory.at[-size:].set(
            jnp.where(self.told, direct.remember(true, action), memory[-size:])
        )


def _features(space: Coordinates, flat: jax.Array) -> jax.Array:
    return space.features(flat[0].astype(jnp.int32) if isinstance(space, OneHot) else flat)


def fitted(problem: Prepared, policies: Sequence[Policy]) -> Adapter | None:
    """That of the round in which they do best. None unless task 1 is a variant."""
    seed, blank = problem.seed("observer"), problem.random_adapter(problem.seed("observer"))
    added = tapped.added_options(problem.first.task, problem.second.task)
    adapter = blank.made_of(blank.encoder, blank.decoder.identity())
    sensed = any(key.startswith("obs") or key == "act.delay" for _, key, _ in added)
    if not (sensed and adapter and policies and isinstance(blank.encoder.space, Perceptron)):
        return None
    progress.announce("Fitting an observer")
    task, found, parts = Environment.of(tapped.tapped(added)), [], []
    environments = 16 if task.dynamics.costly else 64
    steps = min(max(task.dynamics.horizon, 256), 1000)
    for round_ in range(ROUNDS):
        actors: list[Any] = [
            _Watched(Wrapped(each, adapter), not round_) for each in policies[:POLICIES]
        ]
        players, own = [(task, each) for each in actors], seed.child(round_)
        played = record(players, own, explores=True, environments=environments, steps=steps)
        parts += [_examples(actors[0], each) for each in played]
        examples = jax.tree.map(lambda *each: np.concatenate(each, -1), *parts)
        if not examples["counts"].any():
            break
        encoder = _regressed(blank.encoder, examples, seed.child("fit", round_))
        if encoder is None:
            break
        found.append(adapter := adapter.replace(encoder=encoder))
    wrapped = [Wrapped(policy, each) for each in found[::-1] for policy in policies[:POLICIES]]
    gaps = problem.rough_gaps(wrapped).reshape(len(found), len(policies[:POLICIES])).mean(1)
    return next((found[-1 - index] for index in evaluation.ranking(-gaps)), None)


def _examples(actor: _Watched, steps: dict[str, Any]) -> dict[str, np.ndarray]:
    """With time first and episodes last. A step `counts` if its action lands within its episode."""
    own, true, delay, _ = jax.device_get(jax.vmap(actor.apart)(steps["features"]))
    ended, time = steps["ended"], np.arange(len(own))[:, None]
    lands = time + np.nan_to_num(delay[:, 0]).astype(int)
    episode, at = np.cumsum(ended, 0) - ended, np.minimum(lands, len(own) - 1)
    wanted = np.take_along_axis(true, at[:, None], 0)
    counts = (lands < len(own)) & (np.take_along_axis(episode, at, 0) == episode)
    actions = actor.wrapped.adapter.decoder.target
    action = jax.vmap(functools.partial(as_taken, actions))(steps["action"])
    found = {"features": own, "action": np.asarray(action), "wanted": wanted}
    # An episode that diverges counts for nothing from there on.
    sound = np.isfinite(np.concatenate([*found.values()], 1)).all(1)
    counts &= np.logical_and.accumulate(sound, 0)
    return {**jax.tree.map(np.nan_to_num, found), "ended": ended, "counts": counts}


@jax.jit
def _inputs(encoder: Map, steps: dict[str, Any]) -> jax.Array:
    """What the encoder has before it at each step, if the first starts an episode."""

    def advance(memory: jax.Array, step: Any) -> tuple[jax.Array, jax.Array]:
        inputs = jnp.concatenate([step["features"], memory])
        return jnp.where(step["ended"], 0.0, encoder.remember(inputs, step["action"])), inputs

    start = jnp.zeros((encoder.memory_size, steps["ended"].shape[1]))
    return jax.lax.scan(advance, start, steps)[1]


def _regressed(blank: Map, examples: dict[str, np.ndarray], seed: Seed) -> Map | None:
    """Least squares for the affine part, and then Adam if there is more. None if that diverges."""
    space, seen, counts = blank.space, examples["features"], examples["counts"]
    assert isinstance(space, Perceptron)
    if isinstance(space, History):
        seen = np.asarray(
            jax.vmap(space.window, (0, None))(_inputs(blank, examples), blank.source.size)
        )
    inputs, wanted = (
        np.moveaxis(x, 1, 2)[counts].astype(float) for x in (seen, examples["wanted"])
    )
    inputs = np.column_stack([inputs, np.ones(len(inputs))])
    gram = inputs.T @ inputs / len(inputs)
    solution = np.linalg.solve(gram + RIDGE * np.eye(len(gram)), inputs.T @ wanted / len(inputs)).T
    start = blank.affine(solution[:, :-1], solution[:, -1:]) or blank
    if space.hidden:
        cell = FitCell(start.weights, start, Schedule.decaying(RATE, ITERATIONS), seed)
        [outcome] = stages.run(
            _Regression(), [cell], steps=ITERATIONS, chunks=1, label="Observing", shared=examples
        )
        if outcome.failed:
            return None
        start = start.replace(weights=outcome.reports[-1])
    return start.rescaled(TABLE_LOGIT if isinstance(start.target, OneHot) else 1.0)


@dataclasses.dataclass(frozen=True)
class _Regression(Fit):
    """Of the encoder that it is given, on stretches of episodes."""

    one_per_device = True  # it has one cell

    def minibatches(self, cell: FitCell, weights: Any, key: jax.Array) -> dict[str, jax.Array]:
        time, count = cell.examples["ended"].shape
        length, keys = min(LENGTH, time), split(key)
        # Each stretch goes on from the memory that the weights so far would have there.
        inputs = _inputs(cell.given.replace(weights=weights), cell.examples)
        shape = UPDATES, 1, STRETCHES
        firsts = jax.random.randint(keys[0], shape, -length // 2, time - length // 2)
        times = firsts.clip(0, time - length) + jnp.arange(length)[:, None]
        episodes = jax.random.randint(keys[1], shape, 0, count)

        def cut(steps: jax.Array) -> jax.Array:
            stretches = jnp.moveaxis(steps[times, ..., episodes], 2, -1)
            return stretches.reshape(UPDATES, length, -1, STRETCHES)

        return jax.tree.map(cut, {**cell.examples, "inputs": inputs})

    def loss(self, weights: Any, cell: FitCell, minibatch: dict[str, jax.Array]) -> jax.Array:
        encoder = cell.given.replace(weights=weights)

        def advance(memory: jax.Array, step: Any) -> tuple[jax.Array, jax.Array]:
            inputs = jnp.concatenate([step["features"], memory])
            error = step["counts"] * (encoder(inputs) - step["wanted"]) ** 2
            return jnp.where(step["ended"], 0.0, encoder.remember(inputs, step["action"])), error

        memory = minibatch["inputs"][0, encoder.source.size :]
        return jnp.sqrt(jax.lax.scan(advance, memory, minibatch)[1].mean() + 1e-12)
