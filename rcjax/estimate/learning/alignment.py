"""Affine maps under which one task moves as another does, fitted on steps of random actions.

A network learns how the source answers an action. The target's observations and actions are then
mapped so that this network predicts the target too. That undoes a sensor or a motor that is mounted
otherwise, and takes no steps but the random ones.
"""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rcjax.core.environment import Environment
from rcjax.core.learners.train_state import Schedule
from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.function_spaces import Perceptron
from rcjax.core.networks.mlp import forward
from rcjax.core.networks.policies import Policy
from rcjax.core.seeds import Seed
from rcjax.engine import stages
from rcjax.estimate.learning.recording import record
from rcjax.estimate.learning.supervised import Fit, FitCell

MODEL = Perceptron((48, 48))
MINIBATCHES, BATCH = 20, 128
MODEL_ITERATIONS, MODEL_RATE = 200, 1e-2
ITERATIONS, RATE = 30, 3e-2
RESTARTS, KEPT = 32, 3
# Holds an offset at 0 along which the physics is the same, such as a cart's position.
OFFSET_COST = 1e-4
Steps = dict[str, Any]


class Alignment(NamedTuple):
    """From the target's features to the source's: of observations, and of actions."""

    matrix: Any
    offset: Any
    action_matrix: Any
    action_offset: Any


class _OnSteps(Fit):
    """The steps have their examples last. It reports the weights and their mean loss."""

    label: ClassVar[str]

    def minibatches(self, cell: FitCell, weights: Any, key: jax.Array) -> Steps:
        size = cell.examples["reward"].shape[-1]
        picks = jax.random.randint(key, (MINIBATCHES, BATCH), 0, size)
        return jax.tree.map(lambda leaf: leaf[:, picks].swapaxes(0, 1), cell.examples)

    def report(self, weights: Any, cell: FitCell, minibatches: Steps) -> tuple[Any, jax.Array]:
        return weights, jax.vmap(lambda each: self.loss(weights, cell, each))(minibatches).mean()


class _ModelFit(_OnSteps):
    label = "Modelling the source"
    one_per_device = True  # it has one cell

    def loss(self, weights: Any, cell: FitCell, minibatch: Steps) -> jax.Array:
        change, reward = _predict(weights, minibatch["features"], minibatch["action"])
        return _error(change - minibatch["change"]) + _error(reward - minibatch["reward"])


class _MapsFit(_OnSteps):
    label = "Matching the target to the source"

    def loss(self, weights: Any, cell: FitCell, minibatch: Steps) -> jax.Array:
        return _alignment_loss(weights, cell.given, minibatch)


def align(
    source: tuple[Environment, Policy], target: tuple[Environment, Policy], seed: Seed
) -> list[Alignment]:
    """The few best, for tasks whose observations and actions match in shape, each with an explorer.

    Half of the fits match rewards too, which helps only where the tasks pay for the same thing.
    """
    known, wanted = (_steps(*player, seed) for player in (source, target))
    if known is None or wanted is None:
        return []
    size, actions = len(known["features"]), source[0].actions
    scales = {"source": _spread(known["change"]), "target": _spread(wanted["change"])}
    known["change"] = known["change"] / scales["source"]
    centre, spread = known["reward"].mean(), _spread(known["reward"])
    for steps in (known, wanted):
        steps["reward"] = (steps["reward"] - centre) / spread

    start = MODEL.init(seed.child("model"), size + actions.size, size + 1)
    [model] = _fit(_ModelFit(), known, [(start, {})], MODEL_ITERATIONS, MODEL_RATE, seed)
    if model.failed:
        return []
    discrete = isinstance(actions, OneHot)
    given = {**scales, "model": model.reports[-1][0], "continuous": float(not discrete)}
    starts = [_start(size, actions.size, discrete, index, seed) for index in range(RESTARTS // 2)]
    cells = [(each, {**given, "rewards": weight}) for weight in (0.0, 1.0) for each in starts]
    fits = _fit(_MapsFit(), wanted, cells, ITERATIONS, RATE, seed)
    halves = fits[: len(starts)], fits[len(starts) :]
    ranked = [
        sorted((f.reports[-1] for f in half if not f.failed), key=lambda r: r[1]) for half in halves
    ]
    return [Alignment(*found) for half in ranked for found, _ in half[:KEPT]]


def _steps(environment: Environment, explorer: Policy, seed: Seed) -> Steps | None:
    """Those within an episode, repeated to a fixed number so that programs are shared."""
    [steps] = record([(environment, explorer)], seed.child("steps"), explores=True)
    action, space = steps["action"], environment.actions
    if not isinstance(space, OneHot):
        scale, centre = space.whitening.diagonal()[:, None], space.centre
        action = action.clip(scale * (space.low - centre), scale * (space.high - centre))
    parts = {
        "features": steps["features"][:-1],
        "change": np.diff(steps["features"], axis=0),
        "action": action[:-1],
        "reward": steps["reward"][:-1, None],
    }
    columns = {name: np.hstack(part) for name, part in parts.items()}
    sound = np.isfinite(np.vstack([*columns.values()])).all(0) & ~steps["ended"][:-1].ravel()
    places = np.resize(np.flatnonzero(sound), len(sound))
    return {name: each[:, places] for name, each in columns.items()} if sound.any() else None


def _spread(columns: np.ndarray) -> np.ndarray:
    return np.maximum(columns.std(1, keepdims=True), 1e-3)


def _start(size: int, actions: int, discrete: bool, index: int, seed: Seed) -> tuple:
    """The identity, the same with reversed actions, and then rotations and reflections."""
    generator = seed.child("start", index).generator()
    matrix, turn = np.eye(size), (np.eye(actions)[::-1] if discrete else -np.eye(actions))
    if index > 1:
        rotation, scaling = np.linalg.qr(generator.normal(size=(size, size)))
        matrix = rotation * np.sign(scaling.diagonal()) if index % 4 else matrix
        flips = np.diag(generator.choice([-1.0, 1.0], actions))
        turn = generator.permutation(np.eye(actions)) if discrete else flips
    return matrix, np.zeros((size, 1)), turn if index else np.eye(actions), np.zeros((actions, 1))


def _fit(
    fit: _OnSteps, steps: Steps, cells: list[tuple], iterations: int, rate: float, seed: Seed
) -> list[stages.Outcome]:
    schedule = Schedule.decaying(rate, iterations)
    return stages.run(
        fit,
        [FitCell(start, given, schedule, seed) for start, given in cells],
        steps=iterations,
        chunks=1,
        label=fit.label,
        shared=jax.tree.map(np.float32, steps),
    )


def _predict(model: Any, features: jax.Array, action: jax.Array) -> tuple[jax.Array, jax.Array]:
    outputs = forward(model, jnp.concatenate([features, action]))
    return outputs[:-1], outputs[-1:]


def _alignment_loss(maps: tuple, given: dict[str, Any], batch: Steps) -> jax.Array:
    """The error is taken back to the target's features, so a map gains nothing by shrinking."""
    matrix, offset, *of_actions = maps
    learnt = given["continuous"]  # a permutation of discrete actions stays as it starts
    turn, shift = (
        learnt * each + (1 - learnt) * jax.lax.stop_gradient(each) for each in of_actions
    )
    seen, action = matrix @ batch["features"] + offset, turn @ batch["action"] + shift
    change, reward = _predict(given["model"], seen, action)
    # OpenBLAS would share out a solve for the whole batch, among threads that take the cores.
    miss = (jnp.linalg.inv(matrix) @ (given["source"] * change) - batch["change"]) / given["target"]
    rewards = given["rewards"] * _error(reward - batch["reward"])
    return _error(miss) + rewards + OFFSET_COST * (offset**2).sum()


def _error(differences: jax.Array) -> jax.Array:
    """Nearly absolute, so that a rare impact or clip does not decide the fit."""
    return jnp.sqrt(differences**2 + 1e-4).mean()
