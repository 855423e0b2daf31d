import contextlib
import dataclasses
import errno
import os
import shutil
import signal
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rcjax._errors import Stopped
from rcjax.core.seeds import Seed
from rcjax.engine import journal, programs, stages
from rcjax.engine.store import ResultStore
from tests import probes

STEPS = 12


@dataclasses.dataclass(frozen=True)
class Wander:
    """Its state has a key, an empty array and a flag, none of which its report shows."""

    def init(self, cell):
        return {"key": cell.key(), "place": jnp.zeros(3), "none": jnp.zeros(0), "odd": False}

    def step(self, cell, state, index):
        key, draw = jax.random.split(state["key"])
        place = state["place"] + jax.random.normal(draw, (3,)) + state["odd"]
        return {**state, "key": key, "place": place, "odd": ~state["odd"]}, place


def wander(count=10):
    cells = [Seed.of(index) for index in range(count)]
    outcomes = stages.run(Wander(), cells, steps=STEPS, chunks=4, label="")
    return np.array([outcome.reports for outcome in outcomes])


def kept(place, period=0.0):
    return journal.kept(journal.Journal(place / "work", "0", period))


@pytest.fixture
def steps(monkeypatch):
    """Counts the steps of cells, one to a call. It sends `signal` as the count passes `until`."""
    advance = programs.Iteration.advance

    class Counter:
        taken, until, signal = 0, None, signal.SIGTERM

    def counted(self, cells, state, count, start, stop):
        Counter.taken += count
        if Counter.until is not None and Counter.taken >= Counter.until:
            Counter.until = None
            signal.raise_signal(Counter.signal)
        return advance(self, cells, state, count, start, stop)

    monkeypatch.setattr(programs.Iteration, "advance", counted)
    monkeypatch.setattr(programs.Iteration, "steps_in", lambda self, seconds: 1)
    return Counter


def stop_after(steps, place, count, period=0.0):
    steps.taken, steps.until = 0, count
    with pytest.raises(Stopped), kept(place, period):
        wander()
    steps.taken = 0


def checkpoints(place):
    return sorted((place / "work" / "checkpoints").iterdir())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@probes.cpu_only
def test_a_signal_saves_and_no_step_is_taken_twice(steps, tmp_path, number):
    whole, place, before = wander(), tmp_path / "a run [1] é", signal.getsignal(number)
    steps.signal = number
    stop_after(steps, place, 8 * 5, period=3600)
    assert signal.getsignal(number) is before
    with kept(place, 3600):
        np.testing.assert_array_equal(wander(), whole)
    assert steps.taken == 10 * STEPS - 8 * 5


def test_more_cells_compute_only_what_is_new_and_finished_ones_keep_no_state(steps, tmp_path):
    with kept(tmp_path):
        first = wander(1)
    assert checkpoints(tmp_path) == []
    steps.taken = 0
    with kept(tmp_path, 3600):
        np.testing.assert_array_equal(wander(3)[:1], first)
    assert steps.taken == 2 * STEPS


@probes.cpu_only
def test_a_damaged_checkpoint_gives_way_to_the_one_before(steps, tmp_path):
    whole = wander()
    stop_after(steps, tmp_path, 8 * 5)
    _, newest = checkpoints(tmp_path)
    chunk = next(newest.glob("cells/*place/0*"))
    chunk.write_bytes(chunk.read_bytes()[::-1])
    with kept(tmp_path, 3600):
        np.testing.assert_array_equal(wander(), whole)
    assert steps.taken == 10 * STEPS - 8 * 4


@pytest.mark.parametrize("pattern", ["results/*", "checkpoints/*/index.json", "checkpoints/*/*/_*"])
def test_files_cut_short_are_computed_again(steps, tmp_path, pattern):
    whole = wander()
    stop_after(steps, tmp_path, 8 * STEPS + 2, period=3600)
    assert [os.truncate(path, 9) for path in (tmp_path / "work").glob(pattern)]
    with kept(tmp_path, 3600):
        np.testing.assert_array_equal(wander(), whole)


@pytest.mark.parametrize(("offset", "bit"), [(8, 1), (10, 8)], ids=["encrypted", "compressed"])
def test_a_result_with_one_wrong_bit_in_its_header_counts_as_missing(tmp_path, offset, bit):
    store = ResultStore(tmp_path, tmp_path / "scratch")
    store.put("cell", b"\xff" * 8)
    store.save()
    [path] = tmp_path.glob("results/*")
    data = bytearray(path.read_bytes())
    data[data.index(b"PK\x01\x02") + offset] ^= bit  # in the zip file's directory
    path.write_bytes(data)
    with contextlib.closing(ResultStore(tmp_path, tmp_path / "scratch")) as store:
        assert store.get("cell") is None


@probes.cpu_only
@pytest.mark.parametrize("is_known", [False, True])
def test_a_full_disk_stops_the_run_and_spoils_nothing(
    steps, tmp_path, monkeypatch, capfd, is_known
):
    whole = wander()
    stop_after(steps, tmp_path, 8 * 11, period=3600)

    def refuse(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        if is_known:
            full = shutil.disk_usage(tmp_path)._replace(free=0)
            patch.setattr(shutil, "disk_usage", lambda _: full)
        else:
            patch.setattr(os, "fsync", refuse)
        with pytest.raises(OSError, match=r"No space left.*make room"), kept(tmp_path):
            wander()
    assert "Traceback" not in capfd.readouterr().err
    steps.taken = 0
    with kept(tmp_path, 3600):
        np.testing.assert_array_equal(wander(), whole)
    # A finished block is too small to be refused in advance.
    assert steps.taken == 10 * STEPS - 8 * (STEPS if is_known else 11)


def test_another_algorithm_or_length_is_not_mistaken_for_a_stored_one(tmp_path):
    cells = [Seed.of(0)]
    with kept(tmp_path, 3600):
        short, long = (stages.run(Wander(), cells, steps=n, chunks=1, label="") for n in (1, 2))
        assert (short[0].reports[0] != long[0].reports[0]).all()
        assert [stages.apply(each, [4.0], label="") for each in (_half, _root)] == [[2], [-2]]


def _half(cell):
    return cell / 2


def _root(cell):
    return -jnp.sqrt(cell)


@pytest.mark.parametrize("devices", [1, 3])
@probes.cpu_only
def test_a_checkpoint_resumes_on_another_number_of_devices(steps, tmp_path, devices):
    whole = wander()
    stop_after(steps, tmp_path, 8 * 7, period=3600)
    script = (
        "from tests.engine.test_journal import *; import pathlib\n"
        "from rcjax.engine import context, progress\n"
        "place = pathlib.Path(sys.argv[1])\n"
        "with kept(place, 3600), context.changed(console=progress.new_console()):\n"
        "    np.save(place / 'found', wander())"
    )
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": str(devices)}
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], env=environment, capture_output=True, text=True
    )
    assert done.stderr.count("at step 7") == {1: 2, 3: 1}[devices]
    np.testing.assert_allclose(np.load(tmp_path / "found.npy"), whole, rtol=1e-6)
