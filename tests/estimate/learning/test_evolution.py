import jax
import jax.numpy as jnp
import numpy as np

from rcjax.estimate.learning.evolution import Population

GOAL = np.array([3.0, 3.0, 3.0, 3.0])


def valley(members):
    """Highest at `GOAL`, and a hundred times as steep across the diagonal as along it."""
    offsets = members - GOAL[:, None]
    return -(offsets.mean(0) ** 2) - 1e4 * offsets.var(0)


def searched(remembered):
    generator = np.random.default_rng(0)
    population = Population(np.zeros(4), generator.normal(size=(4, remembered)))
    for generation in range(40):
        noise = generator.normal(size=(population.draws, 20))
        members = population.members(noise, 0.02 * 0.9**generation)
        population = population.after(members, valley(members))
    return population.mean


def test_remembered_deviations_follow_a_narrow_valley():
    np.testing.assert_allclose(searched(32), GOAL, atol=0.05)
    assert (searched(0) < 1).all()


def test_a_plateau_leaves_the_mean_and_a_diverged_member_loses():
    population = Population(np.ones(2), np.zeros((2, 0)))
    members = population.members(np.array([[1.0], [2.0]]), 1.0)
    np.testing.assert_allclose(population.after(members, np.zeros(2)).mean, [1, 1])
    moved = population.after(members, np.array([np.nan, -1e9]))
    np.testing.assert_allclose(moved.mean, [0, -1], atol=1e-4)


def test_a_traced_generation_is_the_one_in_numpy():
    generator = np.random.default_rng(0)
    population = Population(np.zeros(4), generator.normal(size=(4, 8)))
    noise = generator.normal(size=(population.draws, 10))

    def generation(population, noise):
        members = population.members(noise, 0.1)
        return population.after(members, valley(members))

    traced = jax.jit(generation)(population, jnp.asarray(noise))
    for found, wanted in zip(traced, generation(population, noise), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)
