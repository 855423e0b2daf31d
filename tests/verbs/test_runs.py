import dataclasses
import signal

import flax.linen as nn
import jax
import pytest

import rcjax
from rcjax import Discrete
from rcjax.engine import programs
from rcjax.results import folder
from tests import probes

SMALL = {"preset": "quick", "seeds": 1, "encoder": "affine", "decoder": "affine"}
FIRST, SECOND = probes.quiz(name="first"), probes.quiz(probes.TWO_SUFFICE, name="second")


def stop_at_call(monkeypatch, number):
    advance, calls = programs.Iteration.advance, iter(range(10**6))

    def counted(*arguments):
        if next(calls) == number:
            signal.raise_signal(signal.SIGINT)
        return advance(*arguments)

    monkeypatch.setattr(programs.Iteration, "advance", counted)


def timeless(result):
    return dataclasses.replace(result, seconds=0)


@pytest.mark.long
@pytest.mark.parametrize("command", ["compare", "order"])
@pytest.mark.usefixtures("uncached", "whole_chunks")
def test_a_command_that_is_stopped_again_and_again_ends_the_same(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = getattr(rcjax, command)
    whole, stops = run(FIRST, SECOND, **SMALL), 0
    while True:
        with monkeypatch.context() as patch:
            stop_at_call(patch, 4)
            try:
                resumed = run(FIRST, SECOND, **SMALL, out=(out := folder.DefaultPath("x")))
                break
            except KeyboardInterrupt:
                stops += 1
                assert not rcjax.load(out).finished
    assert stops >= 2
    assert len([*(tmp_path / "runs").iterdir()]) == 1
    assert timeless(resumed) == timeless(whole)
    assert run(FIRST, SECOND, **SMALL, out=out.path) == rcjax.load(out) == resumed


@pytest.mark.slow
@pytest.mark.usefixtures("uncached", "whole_chunks")
def test_training_that_is_stopped_ends_the_same(tmp_path, monkeypatch):
    task = probes.quiz(threshold=None)
    with monkeypatch.context() as patch:
        stop_at_call(patch, 2)
        with pytest.raises(KeyboardInterrupt):
            rcjax.train(task, preset="quick", out=tmp_path)
    assert not rcjax.load(tmp_path).finished
    resumed = rcjax.train(task, preset="quick", out=tmp_path)
    assert timeless(resumed) == timeless(rcjax.train(task, preset="quick"))


def test_a_task_that_proves_faulty_leaves_its_folder_free(tmp_path):
    narrow = dataclasses.replace(FIRST, observation_space=Discrete(2))
    with pytest.raises(ValueError, match="observes an integer outside"):
        rcjax.compare(narrow, SECOND, **SMALL, out=tmp_path / "new" / "run")
    assert [*tmp_path.iterdir()] == []


@pytest.mark.long
def test_an_edited_module_is_noticed(tmp_path, monkeypatch):
    def options(activation):
        return {**SMALL, "encoder": nn.Sequential([nn.Dense(3), activation]), "method": "paper"}

    stop_at_call(monkeypatch, 0)
    with pytest.raises(KeyboardInterrupt):
        rcjax.compare(FIRST, SECOND, **options(jax.nn.relu), out=tmp_path)
    with pytest.raises(ValueError, match="encoder 'flax:Sequential' changed its code"):
        rcjax.compare(FIRST, SECOND, **options(jax.nn.tanh), out=tmp_path)


@pytest.mark.slow
def test_a_verification_is_kept_until_its_policy_changes(tmp_path):
    kept = rcjax.verify(FIRST, FIRST, policies=lambda cue: cue, out=tmp_path)
    assert rcjax.load(tmp_path) == kept
    with pytest.raises(ValueError, match=r"policies .* changed its code"):
        rcjax.verify(FIRST, FIRST, policies=lambda cue: 2 - cue, out=tmp_path)
