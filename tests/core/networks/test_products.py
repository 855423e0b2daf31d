import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rcjax.core.networks.distributions import Categorical
from rcjax.core.networks.products import product


@pytest.mark.parametrize("shape", [(3, 4), (2, 9), (9, 2), (9, 9)])
def test_a_product_and_its_gradients_are_those_of_matmul(shape):
    generator = np.random.default_rng(0)
    given = [generator.normal(size=each).astype("f4") for each in (shape, (shape[1], 7))]

    def outcome(multiply):
        return jax.value_and_grad(lambda *pair: jnp.sin(multiply(*pair)).sum(), (0, 1))(*given)

    chex.assert_trees_all_close(outcome(product), outcome(jnp.matmul), atol=1e-5)


@pytest.mark.parametrize("shares", [[0.2, 0, 0.8], [0, 0.1, 0.2, 0, 0.3, 0.4, 0]])
def test_choices_follow_their_probabilities(shares):
    distribution = Categorical(jnp.tile(jnp.array(shares)[:, None], 40_000))
    chosen = distribution.sample(distribution.noise(jax.random.key(0), 1)[0])
    np.testing.assert_allclose(chosen.mean(1), shares, atol=0.01)
    assert (chosen.sum(1) == 0).tolist() == [share == 0 for share in shares]
