import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax.tasks.names import BUILT_IN


def walk(
    start=lambda key: jax.random.uniform(key, (1,)),
    move=lambda x, action: x + 0.1 * action,
    reward=lambda x: jnp.exp(-jnp.abs(x[0] - 2)),
    **fields,
):
    def step(key, x, action, params):
        x = move(x, action)
        return x, x, reward(x), False

    defaults = {"observation_space": rcjax.Box([-9], [9]), "action_space": rcjax.Box([-1], [1])}
    return rcjax.Task(
        reset=lambda key, params: (start(key),) * 2, step=step, horizon=20, **defaults | fields
    )


def on_host(function):
    return lambda x, action: jax.pure_callback(
        function, x, x + action / 10, vmap_method="expand_dims"
    )


CALLS = itertools.count()
BROKEN = {
    "wrong shape": ("shapes and jit", {"observation_space": rcjax.Box([-9, -9], [9, 9])}),
    "a Python if": ("shapes and jit", {"move": lambda x, a: x + 1 if a[0] > 0 else x}),
    "a vector reward": ("shapes and jit", {"reward": lambda x: x}),
    "a Python counter": ("purity", {"move": lambda x, a: x + a / (10 + next(CALLS))}),
    "a random callback": ("purity", {"move": on_host(lambda x: x + np.float32(next(CALLS) / 1e3))}),
    "rows mixed": ("vmap", {"move": on_host(lambda x: x - x.mean())}),
    "one start": ("resets", {"start": lambda key: jnp.zeros(1)}),
    "a key of its own": (
        "resets",
        {"start": lambda _: jax.random.uniform(jax.random.key(0), (1,))},
    ),
    "idle actions": ("actions", {"move": lambda x, a: 0.9 * x}),
    "a NaN reward": ("finite values", {"reward": lambda x: jnp.log(x[0])}),
    "a NaN state": ("finite values", {"move": lambda x, a: jnp.sqrt(x + a)}),
    "a narrow space": ("observation space", {"observation_space": rcjax.Box([0], [1])}),
    "costs above no floor": ("floor", {"reward": lambda x: -(x[0] ** 2), "floor": 0.0}),
    "a floor far too low": ("floor", {"floor": -1e6, "threshold": 15.0}),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_each_fault_is_caught_with_its_remedy(fault):
    check, fields = BROKEN[fault]
    checkup = rcjax.check(walk(**fields))
    errors = [each for each in checkup.findings if each["level"] == "error"]
    assert not checkup.passed
    assert [*{each["check"] for each in errors}] == [check]
    assert all("; " in each["message"] for each in errors)


def test_a_doubt_is_a_warning_with_its_remedy():
    idle = walk(reward=lambda x: 0.0)
    brief = dataclasses.replace(idle, step=lambda *given: (*idle.step(*given)[:3], True))
    checkup = rcjax.check(brief)
    remedies = {each["check"]: each["message"].partition("; ")[2] for each in checkup.findings}
    assert checkup.passed
    assert [*remedies] == ["actions", "floor"]
    assert "`terminated`" in remedies["actions"]
    assert "add a reward" in remedies["floor"]


def test_the_task_without_a_fault_has_no_finding():
    checkup = rcjax.check(walk(threshold=15.0))
    assert (checkup.passed, checkup.findings) == (True, [])
    assert 0 < checkup.random_return < 15
    assert checkup.steps_per_second > 0


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.long)
        if name in ("ant", "half-cheetah", "hopper")
        else name
        for name in BUILT_IN
    ],
)
def test_every_built_in_task_passes(name):
    checkup = rcjax.check(name)
    assert checkup.passed, checkup
