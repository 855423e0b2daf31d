"""Regression of one target by one small network, an epoch at a step."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct

from rcjax.core.networks.function_spaces import Perceptron
from rcjax.core.networks.mlp import forward
from rcjax.core.seeds import Seed
from rcjax.engine import stages
from rcjax.representation.design import Design, Target

# Held-out rows are scored so many at a time.
SCORED_AT_ONCE = 1024
RIDGE = 1e-9
_ADAM = optax.flatten(optax.scale_by_adam())


class FitCell(struct.PyTreeNode):
    """Every target has these shapes, so one program fits them all. Masks hide what is padding."""

    weights: Any
    input_mask: np.ndarray
    columns: np.ndarray
    output_mask: np.ndarray
    rows: np.ndarray
    seed: Seed


@dataclasses.dataclass(frozen=True)
class Fitting:
    """Adam on a ReLU network. It reports the held-out mean squared error of each column."""

    hidden: tuple[int, ...]
    epochs: int
    batch: int
    learning_rate: float
    decays: bool

    def init(self, given: tuple[Any, FitCell]) -> Any:
        return given[1].weights, _ADAM.init(given[1].weights)

    def step(self, given: tuple[Any, FitCell], state: Any, epoch: jax.Array) -> tuple[Any, Any]:
        (training, held_out), cell = given
        batches = -(-len(training) // self.batch)
        # The rows were shuffled once. An epoch cuts them anew, and takes the cuts in a new order.
        offset_key, order_key = jax.random.split(cell.seed.step_key(epoch))
        offset = jax.random.randint(offset_key, (), 0, len(training))
        starts = offset + self.batch * jax.random.permutation(order_key, batches)

        def loss(weights: Any, rows: jax.Array) -> jax.Array:
            return self._squared_errors(cell, weights, rows).sum(0).mean() / cell.output_mask.sum()

        def update(index: jax.Array, state: Any) -> Any:
            rows = (starts[index] + jnp.arange(self.batch)) % cell.rows[0]
            gradient = jax.grad(loss)(state[0], training.at[rows].get(mode="promise_in_bounds"))
            direction, moments = _ADAM.update(gradient, state[1])
            done = (epoch + index / batches) / self.epochs
            learning_rate = self.learning_rate * (1 - done if self.decays else 1)
            return optax.tree.add_scale(state[0], -learning_rate, direction), moments

        state = jax.lax.fori_loop(0, batches, update, state)

        def score(first: jax.Array) -> jax.Array:
            rows = first + jnp.arange(min(SCORED_AT_ONCE, len(held_out)))
            errors = self._squared_errors(cell, state[0], held_out[rows])
            return errors.sum(1, where=rows < cell.rows[1])

        totals = jax.lax.map(score, jnp.arange(0, len(held_out), SCORED_AT_ONCE))
        return state, totals.sum(0) / cell.rows[1]

    def figures(self, errors: np.ndarray) -> dict[str, float]:
        return {"squared_error": errors.sum()}

    def _squared_errors(self, cell: FitCell, weights: Any, rows: jax.Array) -> jax.Array:
        table = rows.T
        guess = forward(weights, table[: len(cell.input_mask)] * cell.input_mask, jax.nn.relu)
        return cell.output_mask * (guess - table[cell.columns]) ** 2


def fit(design: Design, fitting: Fitting, seeds: int, root: Seed) -> dict[str, np.ndarray]:
    """For each target, `[seeds, epochs, columns]` of errors. A run that diverged is all NaN."""
    varying = {name: each for name, each in design.targets.items() if each.columns.size}
    width = max((len(each.columns) for each in varying.values()), default=0)
    cells = [
        _cell(design, target, fitting, width, root.child("fit", name, run))
        for name, target in varying.items()
        for run in range(seeds)
    ]
    outcomes = iter(
        stages.run(
            fitting,
            cells,
            steps=fitting.epochs,
            chunks=fitting.epochs,
            label="Fitting",
            shared=(design.training, design.held_out),
        )
    )
    errors = {name: np.zeros((seeds, fitting.epochs, 0)) for name in design.targets}
    for name, target in varying.items():
        runs = [next(outcomes) for _ in range(seeds)]
        errors[name] = np.array([run.reports for run in runs], float)[..., : len(target.columns)]
        errors[name][[run.failed for run in runs]] = np.nan
    return errors


def fit_linear(design: Design, target: Target) -> np.ndarray:
    """The held-out mean squared error of each column, after least squares."""

    def moments(table: np.ndarray, count: int) -> np.ndarray:
        parts = np.array_split(table[:count], -(-count // 2**15))
        total = 0.0
        for part in parts:
            columns = np.ones(len(part)), part[:, : target.inputs], part[:, target.columns]
            rows = np.column_stack(columns)
            total = total + rows.T @ rows
        return np.asarray(total) / count

    size = 1 + target.inputs
    training, held_out = map(moments, (design.training, design.held_out), target.rows)
    weights = np.linalg.solve(training[:size, :size] + RIDGE * np.eye(size), training[:size, size:])
    residual = np.vstack([weights, -np.eye(len(target.columns))])
    return (residual * (held_out @ residual)).sum(0)


def _cell(design: Design, target: Target, fitting: Fitting, width: int, seed: Seed) -> FitCell:
    weights = Perceptron(fitting.hidden, skip=False).init(seed.child("start"), design.inputs, width)
    return FitCell(
        weights=weights,
        input_mask=1.0 * (np.arange(design.inputs) < target.inputs)[:, None],
        columns=np.resize(target.columns, width),
        output_mask=1.0 * (np.arange(width) < len(target.columns))[:, None],
        rows=np.array(target.rows),
        seed=seed,
    )
