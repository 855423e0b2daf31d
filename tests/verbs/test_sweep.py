import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rcjax
from rcjax.engine import programs
from rcjax.estimate.grid import Playing

ROOT = Path(__file__).parents[2]
TASKS = """
import numpy as np
from tests import probes

def quiz(shift=0, scale=1.0):
    return probes.quiz(float(scale) * np.roll(probes.MATCHING, shift, axis=1))

def hopeless():
    return probes.quiz(np.full((3, 3), np.nan), threshold=None)
"""
# The command, killed as it goes to make a file or a folder of some pattern for the third time.
KILLED = """
import os, pathlib, signal, sys
from rcjax import cli
from rcjax.engine import programs

programs.Iteration.steps_in = lambda self, seconds: 7
pattern, made = sys.argv.pop(1), set()

def watch(event, details):
    if event in ("open", "os.mkdir") and pathlib.Path(str(details[0])).match(pattern):
        made.add(str(details[0]))
        if len(made) == 3:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(watch)
cli.main()
"""


@pytest.fixture
def write(tmp_path):
    (tmp_path / "tasks.py").write_text(TASKS)

    def write(shifts=(0, 1, 2), **changes):
        settings = {
            "task1": "tasks.py:quiz",
            "task2": "tasks.py:quiz",
            "encoder": "affine",
            "decoder": "affine",
            "method": "paper",
            "learner": "ppo",
            "preset": "quick",
            "iterations": 30,
            "seeds": 2,
            "alphas": [0.01, 1],
            **changes,
        }
        lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
        if shifts:
            lines += ["[vary.task1]", f"shift = {[*shifts]}"]
        (tmp_path / "sweep.toml").write_text("\n".join(lines))
        return tmp_path / "sweep.toml"

    return write


@pytest.fixture
def start():
    started = []

    def start(*arguments, program=("-m", "rcjax"), **variables):
        environment = {**os.environ, "PYTHONPATH": str(ROOT), "JAX_NUM_CPU_DEVICES": "2"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, *program, *map(str, arguments)]
        started.append(subprocess.Popen(command, env=environment | variables, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def games(monkeypatch):
    """How many cells begin a game."""
    advance, counts = programs.Iteration.advance, []

    def counted(self, cells, state, count, start, stop):
        counts.append(count * (start == 0 and isinstance(self._algorithm, Playing)))
        return advance(self, cells, state, count, start, stop)

    monkeypatch.setattr(programs.Iteration, "advance", counted)
    return counts


def ended(process, status=0):
    output, errors = process.communicate(timeout=900)
    assert process.returncode == status, errors
    assert "Traceback" not in errors
    return output, errors


def wait_for(folder, pattern, process):
    while not any(folder.glob(pattern)):
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.005)


def assert_same(first, second):
    tables = (rcjax.load(each).to_dataframe() for each in (first, second))
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    policies = [sorted(each.glob("comparisons/*/policy.npz")) for each in (first, second)]
    assert policies[0]
    for pair in zip(*policies, strict=True):
        one, other = (rcjax.load(each.parent)._policy.arrays for each in pair)
        assert all((one[name] == other[name]).all() for name in one)


@pytest.mark.long
def test_more_seeds_and_alphas_compute_only_what_is_new(write, tmp_path, games):
    rcjax.sweep(write(shifts=(1,)), out=tmp_path / "grown")
    assert sum(games) == 4
    larger = write(shifts=(1,), seeds=3, alphas=[0.01, 0.1, 1])
    grown = rcjax.sweep(larger, out=tmp_path / "grown")
    assert (sum(games), grown.cells["total"], grown.finished) == (9, 9, True)
    assert rcjax.sweep(larger, out=tmp_path / "grown") == grown == rcjax.load(tmp_path / "grown")
    assert sum(games) == 9
    rcjax.sweep(larger, out=tmp_path / "whole")
    assert_same(tmp_path / "grown", tmp_path / "whole")
    left = {each.name for each in (tmp_path / "grown" / "work").iterdir()}
    assert left == {"results", "written.json"}


def test_any_other_change_is_refused_by_name(write, tmp_path):
    out = tmp_path / "run"
    before = rcjax.sweep(write(), out=out)
    for changes, message in (
        ({"seeds": 1}, "2 seeds, which are now 1"),
        ({"alphas": [1, 2]}, "include 0.01"),
        ({"iterations": 31}, "iterations 30, which is now 31"),
        ({"encoder": "mlp:4"}, "encoder 'affine', which is now 'mlp:4'"),
        ({"shifts": (0, 1)}, "3 comparisons"),
        ({"shifts": (0, 1, 3)}, "task1 'tasks.py:quiz,shift=2'"),
    ):
        with pytest.raises(ValueError, match=message):
            rcjax.sweep(write(**changes), out=out)
    with pytest.raises(ValueError, match="use fewer seeds"):
        rcjax.sweep(write(seeds=50), out=out, memory="1GB")
    assert rcjax.sweep(write(), out=out) == before
    (tmp_path / "tasks.py").write_text(TASKS.replace("scale=1.0", "scale=1.25"))
    with pytest.raises(ValueError, match=r"task1 .* changed its code or values"):
        rcjax.sweep(write(), out=out)
    with pytest.raises(ValueError, match="a run of `sweep`, and this is `compare`"):
        rcjax.compare("cartpole-up", "cartpole-up", out=out)
    with pytest.raises(ValueError, match="not empty"):
        rcjax.sweep(write(), out=tmp_path)
    assert rcjax.load(out) == before
    assert not (tmp_path / ".lock").exists()


@pytest.mark.slow
def test_failures_are_shown_and_keep_no_other_comparison_from_finishing(write, tmp_path):
    tasks = ["tasks.py:hopeless", "tasks.py:quiz,scale=nan", "tasks.py:quiz"]
    result = rcjax.sweep(write(shifts=(), task1=tasks), out=tmp_path / "run")
    assert [each["status"] for each in result.comparisons] == ["failed", "finished", "finished"]
    assert [each["cells"]["failed"] for each in result.comparisons] == [4, 4, 0]
    assert [each["complexity"] is None for each in result.comparisons] == [True, True, False]
    assert "its experts diverged" in str(result)
    assert "failed: all 4 games" in (tmp_path / "run" / "report.html").read_text("utf-8")

    (tmp_path / "tasks.py").write_text(TASKS.replace("np.nan), threshold=None", "1.0)"))
    next((tmp_path / "run").glob("comparisons/002*/result.json")).write_text("{")
    assert "damaged" in rcjax.load(tmp_path / "run").comparisons[2]["reason"]
    repaired = rcjax.sweep(tmp_path / "sweep.toml", out=tmp_path / "run")
    assert [each["status"] for each in repaired.comparisons] == ["finished"] * 3


@pytest.mark.parametrize(
    ("learner", "iterations"), [("ppo", 150), pytest.param("sac", 220, marks=pytest.mark.long)]
)
@pytest.mark.slow
def test_a_killed_sweep_ends_like_one_that_ran_through(write, start, tmp_path, learner, iterations):
    file = write(shifts=(1,), learner=learner, iterations=iterations)
    out = tmp_path / "a run [1] é"
    rcjax.sweep(file, out=tmp_path / "whole")
    # Between two checkpoints, and then in the middle of one.
    for pattern in ("scratch/*/0*", "scratch/*/0*/index.json"):
        flags = "--out", out, "--checkpoint-every=0"
        ended(start("sweep", file, *flags, program=("-c", KILLED, pattern)), -signal.SIGKILL)
        assert any(out.glob("work/checkpoints/*"))
    assert any(out.glob("work/scratch/*/0*/cells"))
    assert not rcjax.load(out).finished
    rcjax.sweep(file, out=out)
    assert_same(out, tmp_path / "whole")


@pytest.mark.long
def test_a_running_sweep_can_be_read_refuses_a_rival_and_saves_on_sigterm(write, start, tmp_path):
    file, out = write(iterations=10**7), tmp_path / "run"
    process = start("sweep", file, "--out", out, "--checkpoint-every=0")
    wait_for(out, "work/checkpoints/*", process)
    with pytest.raises(ValueError, match="another process is doing this work"):
        rcjax.sweep(file, out=out, shard="1/3")
    output, imports = ended(start("report", out, PYTHONPROFILEIMPORTTIME="1"))
    assert output.count("missing: all 4 games") == 3
    assert "jax" not in {line.split("|")[-1].strip() for line in imports.splitlines()}
    process.terminate()
    assert "Repeat the command to resume" in ended(process, 128 + signal.SIGTERM)[1]


@pytest.mark.long
def test_shards_fill_one_folder(write, start, tmp_path):
    file, out = write(), tmp_path / "shared"
    rcjax.sweep(file, out=tmp_path / "whole")
    for process in [start("sweep", file, "--out", out, f"--shard={i}/3") for i in (0, 2)]:
        ended(process)
    partial = rcjax.load(out)
    assert [each["cells"]["missing"] for each in partial.comparisons] == [0, 4, 0]
    assert rcjax.sweep(file, out=out, shard="1/3").finished
    assert_same(out, tmp_path / "whole")


@pytest.mark.slow
def test_two_processes_give_the_cells_of_one(write, start, tmp_path):
    file, out = write(shifts=(1,), alphas=[1], seeds=3), tmp_path / "shared"
    rcjax.sweep(file, out=tmp_path / "whole")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--coordinator=127.0.0.1:{port}", "--processes=2", "--json"
    bound = {"JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}"}
    both = [start("sweep", file, "--out", out, *flags, f"--process={i}", **bound) for i in (0, 1)]
    answers = [json.loads(ended(process)[0]) for process in both]
    assert answers[0]["machines"][0]["processes"] == 2
    assert_same(out, tmp_path / "whole")


def test_a_dry_run_counts_and_writes_nothing(write, start, tmp_path):
    arguments = "sweep", write(), "--dry-run", "--json", "--memory=2GB", "--out", tmp_path / "run"
    forecast = json.loads(ended(start(*arguments))[0])
    assert (forecast["cells"], forecast["cells_at_once"]) == (12, 8)
    assert 0 < forecast["memory"] < forecast["memory_limit"] == 2 * 10**9
    assert not (tmp_path / "run").exists()


@pytest.mark.long
def test_two_processes_give_the_map_of_one(write, start, tmp_path):
    tasks, out = [f"{tmp_path / 'tasks.py'}:quiz,shift={n}" for n in range(3)], tmp_path / "shared"
    whole = rcjax.distance(*tasks, solvers=2, radii=[0.5], preset="quick", progress=False)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = "--solvers=2", "--radii=0.5", "--preset=quick", "--out", out, "--processes=2"
    command = "distance", *tasks, *flags, f"--coordinator={address}"
    bound = {"JAX_COORDINATOR_BIND_ADDRESS": address}
    for process in [start(*command, f"--process={i}", **bound) for i in (0, 1)]:
        ended(process)
    np.testing.assert_array_equal(rcjax.load(out).gaps, whole.gaps)
    assert whole.zero_shot[0, 1] == 1
