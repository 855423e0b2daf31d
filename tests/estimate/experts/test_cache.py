import dataclasses

import jax
import numpy as np
import pytest

from rcjax.estimate.experts import training
from tests import probes


@pytest.fixture
def experts(tmp_path, monkeypatch):
    """Gives a task's experts, and whether they had to be trained."""
    monkeypatch.setenv("RCJAX_CACHE", str(tmp_path / "cache"))
    trainings, train = [], training.train_experts
    monkeypatch.setattr(training, "train_experts", lambda *a: trainings.append(a) or train(*a))

    def obtain(task, preset="quick", seed=0):
        trainings.clear()
        return probes.profiled(task, preset, seed).train_experts(), bool(trainings)

    return obtain


def numbers(experts):
    ranked = [(each.policy, each.critic, each.mean_return) for each in experts.ranked]
    return jax.tree.leaves({**vars(experts), "ranked": ranked})


@pytest.mark.parametrize("make", [probes.quiz, probes.aim])
def test_experts_are_trained_once_and_come_back_whole(experts, make):
    first, trained = experts(make())
    again, trained_again = experts(dataclasses.replace(make(), name="renamed"))
    assert (trained, trained_again) == (True, False)
    for one, other in zip(numbers(first), numbers(again), strict=True):
        np.testing.assert_array_equal(one, other)


def edited(task):
    def step(*arguments):
        *rest, reward, terminated = task.step(*arguments)
        return *rest, 1.001 * reward, terminated

    return dataclasses.replace(task, step=step)


@pytest.mark.parametrize(
    "changes",
    [
        {"task": probes.quiz(probes.MATCHING[::-1])},
        {"task": probes.quiz(threshold=0.9)},
        {"task": edited(probes.quiz())},
        {"preset": "standard"},
        {"seed": 1},
    ],
)
@pytest.mark.slow
def test_a_change_never_gets_stale_experts(experts, changes):
    experts(probes.quiz())
    assert experts(**{"task": probes.quiz(), **changes})[1]


def test_a_damaged_entry_is_replaced(experts, tmp_path):
    experts(probes.quiz())
    [entry] = tmp_path.rglob("*.npz")
    entry.write_bytes(entry.read_bytes()[:1000])
    assert [experts(probes.quiz())[1] for _ in range(2)] == [True, False]


@pytest.mark.parametrize("place", ["off", "a file"])
def test_without_a_usable_cache_experts_are_trained(experts, place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a file").touch()
    monkeypatch.setenv("RCJAX_CACHE", place)
    assert [experts(probes.quiz())[1] for _ in range(2)] == [True, True]
    assert [path.name for path in tmp_path.iterdir()] == ["a file"]
