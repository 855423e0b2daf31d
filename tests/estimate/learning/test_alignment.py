import dataclasses

import numpy as np
import pytest

import rcjax
from rcjax import Box
from rcjax.estimate import starts
from rcjax.estimate.prepare import Prepared
from rcjax.estimate.problem import Problem, profiles
from tests.pendulum import energy_shaping, pendulum

TURN = np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 2]])
SHIFT = np.array([0.0, 0.3, -1.0])


def pendulums(turn, shift):
    """The plain one, and one with a skewed sensor and a reversed motor."""
    source = dataclasses.replace(pendulum(), threshold=-200.0, floor=-1200.0)

    def skewed(state, seen, *outcome):
        return state, turn @ seen + shift, *outcome

    return source, dataclasses.replace(
        source,
        reset=lambda key, params: skewed(*source.reset(key, params)),
        step=lambda key, state, action, params: skewed(*source.step(key, state, -action, params)),
        observation_space=Box(np.full(3, -np.inf), np.inf),
    )


@pytest.mark.long
def test_a_transfer_takes_the_plain_rotation_and_not_its_mirror_image():
    turn = np.array([[0.8, -0.6, 0], [0.6, 0.8, 0], [0, 0, 1]])
    budget = rcjax.Budget(expert_steps=20_000, iterations=2, restarts=1)
    result = rcjax.transfer(
        energy_shaping(), *pendulums(turn, 0.0), ladder="affine", budget=budget, progress=False
    )
    assert result.adapters[0]["return"] == pytest.approx(result.source_return, rel=0.1)
    np.testing.assert_allclose(result.matrices["encoder"]["matrix"] @ turn, np.eye(3), atol=0.25)


@pytest.mark.long
def test_a_skewed_sensor_and_a_reversed_motor_are_undone():
    source, target = pendulums(TURN, SHIFT)
    first, second = profiles(target, source)
    problem = Problem.checked(first, second, "affine", "affine")
    adapter = starts.aligned(Prepared.of(problem, (first.scale(), second.scale())))[0]
    (matrix, offset), (gain, bias) = adapter.encoder.own_units(), adapter.decoder.own_units()
    # A pendulum's mirror image moves alike, so that undoes them too.
    mirror = np.diag([1, *[-np.sign(gain.item())] * 2])
    np.testing.assert_allclose(mirror @ matrix @ TURN, np.eye(3), atol=0.03)
    np.testing.assert_allclose(matrix @ SHIFT + offset, 0, atol=0.03)
    np.testing.assert_allclose([abs(gain.item()), bias.item()], [1, 0], atol=0.05)
