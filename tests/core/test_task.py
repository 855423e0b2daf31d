import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rcjax import Box, Discrete
from rcjax.core.dynamics import separate
from tests import probes


def changed(**fields):
    return dataclasses.replace(probes.counter(), **fields)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Discrete(0), "whole number from 1"),
        (lambda: Discrete(2.5), "whole number"),
        (lambda: Discrete(10**9), "1,024"),
        (lambda: Box([1], [0]), "low <= high"),
        (lambda: Box([np.nan], [0]), "NaN"),
        (lambda: Box([0, 0], [1, 1, 1]), "one shape"),
        (lambda: Box(np.zeros((64, 64)), 1), "1,024"),
        (lambda: changed(horizon=0), "horizon"),
        (lambda: changed(threshold=-3, floor=0), "threshold -3 is not above floor 0"),
        (lambda: changed(threshold=np.nan), "finite"),
        (lambda: changed(action_space=3), "rcjax.Discrete"),
        (lambda: changed(step=None), "step must be a function"),
    ],
)
def test_bad_fields_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


ONE = np.zeros(1, np.float32)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"step": lambda k, s, a, p: (s, ONE, 1.0)}, "step must return 4 values"),
        ({"step": lambda k, s, a, p: (s, np.zeros(2), 1.0, False)}, r"shape \(2,\).*shape \(1,\)"),
        ({"step": lambda k, s, a, p: (s, ONE, ONE, False)}, "reward with shape"),
        ({"step": lambda k, s, a, p: (s, ONE, 1.0, ONE > 0)}, "terminated with shape"),
        ({"step": lambda k, s, a, p: (s[None], ONE, 1.0, False)}, "same structure, shapes"),
        ({"step": lambda k, s, a, p: (a, ONE, 1.0, False)}, "int32.*float32"),
        ({"step": lambda k, s, a, p: (s, ONE, 1.0 if a else 0.0, False)}, "jnp.where"),
        ({"step": lambda s, a: (s, ONE, 1.0, False)}, "check its arguments"),
        ({"reset": lambda k, p: ONE}, "reset must return 2 values"),
        ({"reset": lambda k, p: (0.0, 0.0), "observation_space": Discrete(2)}, "an integer"),
        ({"params": {"mode": "fast"}}, "params holds 'fast'"),
    ],
)
def test_bad_functions_get_one_line_before_anything_compiles(fields, message, compilations):
    with pytest.raises(ValueError, match=message) as caught:
        separate(changed(name="mine", **fields))
    assert str(caught.value).startswith("task 'mine': ")
    assert "\n" not in str(caught.value)
    assert compilations == []


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit])
def test_fingerprints_see_every_value_that_a_function_closes_over(wrap):
    def paying(entry):
        table = np.zeros(5000, np.float32)
        table[2500] = entry
        step = wrap(lambda key, s, a, p: (s, ONE, jnp.asarray(table)[2500 * a], False))
        return separate(changed(step=step))[0]

    assert paying(1.0) == paying(1.0)
    assert paying(1.0) != paying(2.0)


def test_dynamics_depend_on_the_horizon_but_not_on_parameters():
    assert separate(probes.counter(reward=1.0))[0] == separate(probes.counter(reward=2.0))[0]
    assert separate(probes.counter(horizon=5))[0] != separate(probes.counter(horizon=6))[0]


def calling_back(**options):
    def step(key, count, action, params):
        return count, jax.pure_callback(np.sin, ONE, ONE + count, **options), 1.0, False

    return changed(step=step)


def test_a_callback_must_vmap():
    with pytest.raises(ValueError, match="set its vmap_method"):
        separate(calling_back())


def test_a_users_callback_is_costly_and_beyond_the_fingerprint():
    dynamics, _ = separate(calling_back(vmap_method="expand_dims"))
    assert (dynamics.costly, dynamics.opaque) == (True, True)
