import dataclasses
import json
import os
import subprocess
import sys
import types

import jax
import numpy as np
import pytest
from flax import struct
from scipy import stats

from rcjax.core.seeds import Seed, split
from rcjax.engine import progress, rehearsal, stages
from tests import probes


@dataclasses.dataclass(frozen=True)
class Walk:
    def init(self, cell):
        return 0.0 * cell["drift"]

    def step(self, cell, position, index):
        position += cell["drift"] + jax.random.normal(cell["seed"].step_key(index))
        return position, position


def walk(cells, steps=100, chunks=1):
    return stages.run(Walk(), cells, steps=steps, chunks=chunks, label="walk")


def cells_of(count, drift=0.0):
    return [{"seed": Seed.of("walk", index), "drift": drift} for index in range(count)]


def ends(outcomes):
    return [float(outcome.reports[-1]) for outcome in outcomes]


def test_a_sweep_equals_a_plain_loop():
    cells = cells_of(11, drift=0.5)
    for cell, end in zip(cells, ends(walk(cells, steps=5)), strict=True):
        draws = [jax.random.normal(cell["seed"].step_key(index)) for index in range(5)]
        assert end == pytest.approx(2.5 + float(sum(draws)), abs=1e-5)


@pytest.mark.parametrize("chunks", [2, 7, 500])
def test_chunks_do_not_change_a_run(chunks):
    outcomes = walk(cells_of(3), chunks=chunks)
    assert len(outcomes[0].reports) == min(chunks, 100)
    assert ends(outcomes) == ends(walk(cells_of(3)))


def test_no_key_is_used_twice():
    steps = np.diff([outcome.reports for outcome in walk(cells_of(4), 20, 20)], prepend=0)
    assert len(np.unique(steps.round(5))) == 80


def test_another_process_with_other_devices_agrees():
    script = "from tests.engine.test_stages import *; print(ends(walk(cells_of(5))))"
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "3", "PYTHONHASHSEED": "7"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert json.loads(output) == ends(walk(cells_of(5)))


def test_a_cell_does_not_depend_on_its_neighbours():
    cells = cells_of(19)
    together = ends(walk(cells))
    order = np.random.default_rng(0).permutation(19)
    assert ends(walk([cells[index] for index in order])) == [together[index] for index in order]
    assert ends(walk(cells[13:14])) == together[13:14]


def test_a_nan_fails_its_own_cell_only():
    cells = cells_of(5)
    clean = ends(walk(cells))
    cells[2]["drift"] = np.nan
    outcomes = walk(cells)
    assert [outcome.failed for outcome in outcomes] == [False, False, True, False, False]
    assert np.delete(ends(outcomes), 2).tolist() == np.delete(clean, 2).tolist()


@probes.cpu_only
def test_more_cells_and_steps_compile_nothing(compilations):
    stages.apply(lambda cell: cell + 1, [1.0], label="new")
    assert compilations, "the listener must notice a new program"
    walk(cells_of(1))
    compilations.clear()
    walk(cells_of(50, drift=3.0), steps=33, chunks=4)
    assert compilations == []


def test_cells_of_different_shapes_keep_their_places():
    cells = [np.ones(size) for size in (2, 3, 2, 1, 3)]
    assert stages.apply(lambda cell: cell.sum(), cells, label="sum") == [2, 3, 2, 1, 3]


def test_sweeps_run_in_float32_whatever_the_caller_set():
    with jax.enable_x64(True):
        [result] = stages.apply(lambda cell: cell / 3, [np.float64(1)], label="divide")
    assert result.dtype == np.float32


def test_time_left_leaves_out_compilation(monkeypatch):
    clock, times = progress.Clock("", total=12), iter([100.0, 107.0])
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: next(times)))
    clock.tick()
    assert clock.time_left() == ""
    clock.tick()
    assert clock.time_left() == "1:10 left"


def test_derived_keys_differ_and_give_independent_draws():
    roots = jax.vmap(lambda bits: Seed(bits).key())(np.uint32([[0, 0], [1, 0], [0, 2**20]]))
    keys = jax.vmap(lambda root: jax.vmap(lambda key: split(key, 200))(split(root, 200)))(roots)
    assert len(np.unique(jax.random.key_data(keys).reshape(-1, 2), axis=0)) == keys.size
    draws = np.asarray(jax.vmap(jax.random.uniform)(keys.ravel())).reshape(keys.shape)
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.001
    for axis in range(3):
        neighbours = np.corrcoef(draws.ravel(), np.roll(draws, 1, axis).ravel())[0, 1]
        assert abs(neighbours) < 4 / keys.size**0.5


def _has_arrived(position):
    return position > 25


def test_a_cell_stops_with_its_first_final_report_whatever_its_neighbours_do():
    cells = cells_of(2, drift=10.0) + cells_of(1, drift=-10.0)
    whole = walk(cells, steps=8, chunks=8)
    cut = stages.run(Walk(), cells, steps=8, chunks=8, label="", until=_has_arrived)
    assert [len(outcome.reports) for outcome in cut] == [3, 3, 8]
    for long, short in zip(whole, cut, strict=True):
        assert long.reports[: len(short.reports)] == short.reports


class Expensive(struct.PyTreeNode):
    value: float
    one_per_device: bool = struct.field(pytree_node=False)


@probes.cpu_only
@pytest.mark.parametrize(("expensive", "width"), [(True, 1), (False, 4)])
def test_a_cell_has_a_device_to_itself_if_some_part_of_it_asks(expensive, width):
    cells = [{"task": (Expensive(1.0, expensive),), "rate": 2.0}]
    shown = rehearsal.forecast(lambda: stages.run(Hold(), cells, steps=2, chunks=1, label=""))
    assert shown.layout.width == width


@dataclasses.dataclass(frozen=True)
class Hold:
    def init(self, cell):
        return cell["rate"]

    def step(self, cell, state, index):
        return state, state
