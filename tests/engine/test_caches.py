"""What is kept between runs, and what makes it stale."""

import dataclasses
import os
import subprocess
import sys
import threading

import flax.linen as nn
import jax
import numpy as np
import pytest

import rcjax
from rcjax.core.environment import Environment
from rcjax.core.networks import policies
from rcjax.core.networks.modules import Custom
from rcjax.core.seeds import Seed
from rcjax.engine import context, programs, ram, rehearsal, stages
from rcjax.estimate.learning import evaluation
from tests import probes

TASK = """
import dataclasses
from tests import probes

def make():
    task = probes.quiz()

    def step(*arguments):
        {remark}
        *rest, reward, terminated = task.step(*arguments)
        return *rest, {factor} * reward, terminated

    return dataclasses.replace(task, step=step)
"""


def test_a_users_task_is_known_by_what_it_does(tmp_path):
    def fingerprint(name, remark, factor):
        (tmp_path / name).write_text(TASK.format(remark=remark, factor=factor))
        return Environment.of(rcjax.make_task(f"{tmp_path / name}:make")).dynamics.fingerprint

    first = fingerprint("a.py", "", 2.0)
    assert fingerprint("b.py", '"""Doubled."""\n\n        # on purpose', 2.0) == first
    assert fingerprint("c.py", "", 3.0) != first


@pytest.fixture
def scored(tmp_path, monkeypatch):
    """Scores a policy as a new process would. Gives the returns, and whether it had to trace."""
    monkeypatch.setenv("RCJAX_CACHE", str(tmp_path))
    traces, play = [], evaluation.measure
    monkeypatch.setattr(evaluation, "measure", lambda *a, **k: traces.append(1) or play(*a, **k))

    def score(environment, policy):
        programs.program.cache_clear()
        programs._made.cache_clear()
        traces.clear()
        return evaluation.returns(environment, [policy], 1, Seed.of()).tolist(), bool(traces)

    return score


def test_a_program_is_traced_once_until_its_task_changes_or_its_file_is_damaged(scored, tmp_path):
    first, traced = scored(*probes.ready(probes.counter()))
    assert traced
    assert scored(*probes.ready(probes.counter())) == (first, False)
    [path] = tmp_path.glob("traces/*")
    path.write_bytes(path.read_bytes()[:-100])
    assert scored(*probes.ready(probes.counter())) == (first, True)

    def step(*arguments):
        *rest, reward, terminated = probes.counter().step(*arguments)
        return *rest, 2 * reward, terminated

    doubled, traced = scored(*probes.ready(dataclasses.replace(probes.counter(), step=step)))
    assert (doubled, traced) == ((2 * np.array(first)).tolist(), True)


def test_a_program_with_a_users_module_is_never_kept(scored, tmp_path):
    environment, _ = probes.ready(probes.counter())
    ends = environment.observations, environment.actions
    scored(environment, policies.new_policy(Custom(nn.Dense(2)), *ends, Seed.of()))
    assert [*tmp_path.glob("traces/*")] == []


def test_a_rehearsal_compiles_a_stage_and_computes_nothing(compilations):
    calls, ended = [], threading.Event()

    def function(cell):
        jax.debug.callback(lambda: calls.append(1))
        return cell + 1

    def stage():
        return stages.apply(function, [1.0], label="")

    roomy = context.changed(ram=ram.ROOM_TO_REHEARSE)  # a small machine rehearses nothing
    with roomy, rehearsal.ahead([stage, lambda: 1 / 0, ended.set]):
        ended.wait()
    assert compilations
    assert calls == []
    compilations.clear()
    assert stage() == [2]
    assert calls
    assert compilations == []


def test_a_compiled_program_that_was_cut_short_is_replaced(tmp_path):
    script = (
        "import jax, jax.numpy as jnp; from rcjax.engine import caches\n"
        "with caches.compiled_programs():\n"
        "    jax.config.update('jax_persistent_cache_min_compile_time_secs', 0)\n"
        "    print(jax.jit(jnp.negative)(1.0))"
    )
    own = {key: x for key, x in os.environ.items() if "CACHE" not in key}

    def run():
        variables = own | {"RCJAX_CACHE": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True)
        assert (done.stdout.strip(), done.stderr) == (b"-1.0", b"")

    run()
    [entry] = tmp_path.glob("programs/*")
    entry.write_bytes(entry.read_bytes()[:100])
    run()
    assert not entry.exists() or entry.stat().st_size > 100
