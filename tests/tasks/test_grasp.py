import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rcjax import make_task
from rcjax.tasks import frames

KEYS = jax.random.split(jax.random.key(0), 2000)
VIEWS = st.tuples(st.integers(-360, 360), st.integers(1, 90))


def scenes(azimuth=0, elevation=45):
    task = make_task(f"grasp,azimuth={azimuth},elevation={elevation}")
    return task, *map(np.asarray, jax.vmap(task.reset, (0, None))(KEYS, task.params))


@pytest.mark.slow
def test_some_grasp_always_works_and_none_often():
    task, states, _ = scenes()
    step = jax.vmap(task.step, (0, 0, None, None))
    rewards = np.array([step(KEYS, states, action, task.params)[2] for action in range(8)])
    assert rewards.any(0).all()
    # It reaches 0.185 m of the table's 0.3 along each axis, and two thirds of the yaws.
    np.testing.assert_allclose(rewards.mean(), (0.185 / 0.3) ** 2 * 2 / 3, atol=0.01)


def test_from_above_the_depth_is_one_metre_less_the_height():
    _, states, seen = scenes(elevation=90)
    heights = np.array([0.01, 0.06, 0.03])[states[:, 0].astype(int)]
    np.testing.assert_allclose(seen[:, 0, 2], 1 - heights, atol=1e-6)


@given(VIEWS, VIEWS)
def test_the_change_of_frame_gives_the_other_cameras_view(view1, view2):
    (first, _, seen1), (second, _, seen2) = scenes(*view1), scenes(*view2)
    known = frames.reduction(first, second)
    encoded = seen1.reshape(-1, 9) @ known.matrix.T + known.offset
    np.testing.assert_allclose(encoded, seen2.reshape(-1, 9), atol=1e-5)


@pytest.mark.parametrize("elevation", [0, -30])
def test_a_camera_that_is_not_above_the_table_sees_nothing(elevation):
    assert not scenes(elevation=elevation)[2].any()
