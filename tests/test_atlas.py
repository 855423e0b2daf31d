"""The atlas's page, and the runs that it is made from."""

import jax
import numpy as np
import pytest

import rcjax
from docs import make_atlas


def test_the_tables_are_those_of_the_stored_runs():
    assert make_atlas.page() == make_atlas.PAGE.read_text("utf-8")


@pytest.mark.long
@pytest.mark.parametrize("name", make_atlas.stored_names())
def test_a_stored_solver_reaches_its_threshold_on_new_episodes(name):
    result = rcjax.load(make_atlas.STORED / make_atlas.slug(name))
    [found] = result.tasks
    if found["smallest"] is None:
        pytest.skip("the atlas claims no solver")
    policy, task = rcjax.load_policy(result), make_atlas.task(name)
    returns = np.asarray(rcjax.evaluate(policy, task, jax.random.key(1), episodes=32))
    passing = found["threshold"] - result.tolerance * (found["threshold"] - found["floor"])
    assert returns.mean() + 3 * returns.std() / len(returns) ** 0.5 >= passing
