import jax
import numpy as np
import pytest

from rcjax import Box
from rcjax.core.networks import balls, coordinates
from rcjax.core.networks.function_spaces import Diagonal, NearIdentity, Perceptron
from rcjax.core.networks.maps import Map
from rcjax.core.networks.wrapped import Adapter
from rcjax.core.seeds import Seed

FREE = Box(np.full(2, -np.inf), np.inf)
ONE, OTHER = (
    coordinates.Standardised.of(FREE, np.array(centre), np.array(colouring))
    for centre, colouring in [([1.0, -2], [[2.0, 1], [0, 1]]), ([0.0, 3], [[1.0, 0], [4, 0.5]])]
)
POINTS = np.random.default_rng(0).normal(size=(2, 5)).astype(np.float32)


@pytest.mark.parametrize("space", [NearIdentity(0.5), Diagonal(), Perceptron(())])
def test_a_map_in_the_tasks_own_units_and_lifted_is_the_same_map(space):
    near = Map.random(space, ONE, OTHER, Seed.of())
    matrix, offset = near.own_units()
    images = OTHER.elements(near(ONE.features(POINTS)))
    np.testing.assert_allclose(images, matrix @ POINTS + offset[:, None], atol=1e-4)
    larger = Map.random(Perceptron((4,)), ONE, OTHER, Seed.of()).lifted(near)
    np.testing.assert_allclose(larger(POINTS), near(POINTS), atol=1e-4)
    kept = OTHER.elements(near.identity()(ONE.features(POINTS)))
    np.testing.assert_allclose(kept, POINTS, atol=1e-4)


def test_the_encoder_and_the_decoder_share_one_radius():
    far = Map(NearIdentity(0.5), np.ones((2, 3), np.float32), ONE, OTHER)
    maps = Adapter(far, far, np.zeros((2, 1))).confined()
    assert np.linalg.norm([each.weights for each in maps]) == pytest.approx(0.5)


@pytest.mark.parametrize(("slope", "kept"), [([1.0, 1.0], [1, 1]), ([-1.0, 1.0], [0, 1])])
def test_outside_the_ball_only_a_gradient_that_leads_back_is_kept_whole(slope, kept):
    gradient = jax.grad(lambda weights: balls.confine(weights) @ np.array(slope))
    np.testing.assert_allclose(gradient(np.array([3.0, 0.0])), kept, atol=1e-6)
