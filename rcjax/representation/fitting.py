"""Regression of one target by one small network, an epoch at a step."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.core.learners.train_state import Schedule
from rcjax.core.networks.function_spaces import Perceptron
from rcjax.core.networks.mlp import forward
from rcjax.core.seeds import Seed
from rcjax.engine import stages
from rcjax.estimate.learning.supervised import Fit, FitCell
from rcjax.representation.design import Design, Target

# Held-out rows are scored so many at a time.
SCORED_AT_ONCE = 1024
RIDGE = 1e-9


class Columns(struct.PyTreeNode):
    """Every target has these shapes, so one program fits them all. Masks hide what is padding."""

    input_mask: np.ndarray
    outputs: np.ndarray
    output_mask: np.ndarray
    rows: np.ndarray


@dataclasses.dataclass(frozen=True)
class Fitting(Fit):
    """Of a ReLU network. It reports the held-out mean squared error of each column."""

    hidden: tuple[int, ...]
    epochs: int
    batch: int
    learning_rate: float
    decays: bool

    clips_gradients = False  # as in the paper

    def minibatches(self, cell: FitCell, weights: Any, key: jax.Array) -> jax.Array:
        """The first row of each. The rows were shuffled once, and an epoch cuts them anew."""
        size = len(cell.examples[0])
        offset_key, order_key = jax.random.split(key)
        offset = jax.random.randint(offset_key, (), 0, size)
        return offset + self.batch * jax.random.permutation(order_key, -(-size // self.batch))

    def loss(self, weights: Any, cell: FitCell, minibatch: jax.Array) -> jax.Array:
        rows = (minibatch + jnp.arange(self.batch)) % cell.given.rows[0]
        table = cell.examples[0].at[rows].get(mode="promise_in_bounds")
        errors = _squared_errors(cell.given, weights, table)
        return errors.sum(0).mean() / cell.given.output_mask.sum()

    def report(self, weights: Any, cell: FitCell, minibatches: jax.Array) -> jax.Array:
        held_out, count = cell.examples[1], cell.given.rows[1]

        def score(first: jax.Array) -> jax.Array:
            rows = first + jnp.arange(min(SCORED_AT_ONCE, len(held_out)))
            return _squared_errors(cell.given, weights, held_out[rows]).sum(1, where=rows < count)

        return jax.lax.map(score, jnp.arange(0, len(held_out), SCORED_AT_ONCE)).sum(0) / count

    def figures(self, errors: np.ndarray) -> dict[str, float]:
        return {"squared_error": errors.sum()}


def _squared_errors(columns: Columns, weights: Any, rows: jax.Array) -> jax.Array:
    table = rows.T
    guess = forward(weights, table[: len(columns.input_mask)] * columns.input_mask, jax.nn.relu)
    return columns.output_mask * (guess - table[columns.outputs]) ** 2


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
    columns = Columns(
        input_mask=1.0 * (np.arange(design.inputs) < target.inputs)[:, None],
        outputs=np.resize(target.columns, width),
        output_mask=1.0 * (np.arange(width) < len(target.columns))[:, None],
        rows=np.array(target.rows),
    )
    rate = fitting.learning_rate
    schedule = Schedule.decaying(rate, fitting.epochs) if fitting.decays else Schedule(rate)
    return FitCell(weights, columns, schedule, seed)
