import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rcjax import Box
from rcjax.core.networks import coordinates
from rcjax.core.networks.function_spaces import Perceptron
from rcjax.core.networks.maps import Map
from rcjax.core.seeds import Seed

PLANE = Box(np.full(3, -np.inf), np.inf)


@given(st.integers(0, 1000))
def test_mixed_rescaled_and_offset_samples_come_out_white(seed):
    generator = np.random.default_rng(seed)
    mixing = 10 ** generator.uniform(-2, 2, (3, 1)) * (
        np.eye(3) + generator.uniform(0, 0.7, (3, 3))
    )
    samples = mixing @ generator.normal(size=(3, 500)) + generator.normal(size=(3, 1))
    space = coordinates.from_samples(PLANE, samples)
    features = space.features(samples)
    np.testing.assert_allclose(features @ features.T / 500, np.eye(3), atol=1e-3)
    np.testing.assert_allclose(space.elements(features), samples, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("space", [Perceptron(()), Perceptron((5, 4)), Perceptron((5,), True)])
def test_a_network_is_the_same_function_in_other_coordinates(space):
    generator = np.random.default_rng(0)
    samples = generator.normal(size=(3, 3)) @ generator.normal(size=(3, 50)) + 2
    white = coordinates.from_samples(PLANE, samples)
    raw = Map.random(space, white.raw(), coordinates.OneHot(2), Seed.of())
    raw = raw.replace(weights=jax.tree.map(lambda x: generator.normal(size=x.shape), raw.weights))
    np.testing.assert_allclose(raw.source.features(samples), samples, rtol=1e-6)
    np.testing.assert_allclose(raw.rebased(white)(white.features(samples)), raw(samples), atol=1e-4)


def test_constant_and_repeated_entries_stay_finite():
    column = np.linspace(-1, 1, 50)
    samples = np.stack([column, column, np.full(50, 7.0)])
    features = coordinates.from_samples(PLANE, samples).features(samples + 0.01)
    assert np.abs(features).max() < 3


def test_actions_reach_both_bounds_and_no_further():
    space = coordinates.from_bounds(Box([0, -np.inf, 5], [2, np.inf, np.inf]))
    elements = space.elements(np.tile([-9.0, -1.0, 0.0, 1.0, 9.0], (3, 1)))
    np.testing.assert_array_equal(elements, [[0, 0, 1, 2, 2], [-9, -1, 0, 1, 9], [5, 5, 5, 6, 14]])


def test_confining_passes_only_gradients_that_lead_back_inside():
    space = coordinates.from_bounds(Box([0.0], [2.0]))
    features = np.array([[-3.0, 0.5, 3.0]])
    np.testing.assert_array_equal(space.confine(features), [[-1, 0.5, 1]])
    lowering = jax.grad(lambda values: space.confine(values).sum())(features)
    np.testing.assert_array_equal(lowering, [[0, 1, 1]])
