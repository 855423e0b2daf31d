import itertools

import jax
import numpy as np
import pytest
from scipy import ndimage

from rcjax import make_task
from rcjax.tasks import frames

GOALS = {"north": (0, 2), "east": (2, 0), "south": (0, -2), "west": (-2, 0)}
KEY = jax.random.key(0)


def starts(task, count):
    reset = jax.vmap(task.reset, (0, None))
    return np.asarray(reset(jax.random.split(KEY, count), task.params)[1]).astype(int)


def stepped(task, places, actions):
    return jax.vmap(task.step, (None, 0, 0, None))(KEY, places, actions, task.params)[1:]


def test_each_of_the_552_starts_is_equally_likely():
    places = starts(make_task("navigation,goal=East"), 200_000)
    assert (places[:, 1] == GOALS["east"]).all()
    cases, counts = np.unique(places, axis=0, return_counts=True)
    assert len(cases) == 24 * 23
    np.testing.assert_allclose(counts, counts.mean(), rtol=0.25)


@pytest.mark.parametrize(("size", "obstacles"), [(3, 1), (5, 3), (7, 6)])
def test_there_is_always_a_way_to_the_goal(size, obstacles):
    for places in starts(make_task(f"navigation,size={size},obstacles={obstacles}"), 500):
        free = np.ones((size, size))
        free[*(places[2:] + size // 2).T] = 0
        assert len(np.unique(places, axis=0)) == 2 + obstacles
        assert ndimage.label(free)[1] == 1


@pytest.mark.parametrize(
    ("robot", "action", "reached", "reward", "ended"),
    [
        ((0, 1), 0, (0, 2), 1, True),
        ((0, 1), 1, (1, 1), 0, True),
        ((0, 1), 2, (0, 0), 0, False),
        ((-2, 0), 3, (-2, 0), 0, False),
    ],
)
def test_a_step(robot, action, reached, reward, ended):
    places = np.array([[robot, (0, 2), (1, 1)]], np.float32)
    outcome = stepped(make_task("navigation"), places, np.array([action]))
    assert (tuple(outcome[0][0, 0]), outcome[1][0], outcome[2][0]) == (reached, reward, ended)


@pytest.mark.parametrize(("goal1", "goal2"), [*itertools.product(GOALS, repeat=2)])
def test_the_change_of_frame_commutes_with_every_step(goal1, goal2):
    first, second = (make_task(f"navigation,goal={goal}") for goal in (goal1, goal2))
    known = frames.reduction(first, second)

    def encode(places):
        return (places.reshape(-1, 6) @ known.matrix.T + known.offset).reshape(-1, 3, 2)

    places, actions = starts(first, 400).astype(np.float32), np.arange(400) % 4
    assert (encode(places)[:, 1] == GOALS[goal2]).all()
    one, two = (
        stepped(first, places, known.table[actions]),
        stepped(second, encode(places), actions),
    )
    np.testing.assert_array_equal(encode(one[0]), two[0])
    np.testing.assert_array_equal(one[1:], two[1:])


def test_east_to_north_is_a_quarter_turn_to_the_left_and_plus_one():
    known = frames.reduction(make_task("navigation,goal=east"), make_task("navigation"))
    assert (known.matrix[:2, :2] @ [3, 5]).tolist() == [-5, 3]
    assert known.table.tolist() == [1, 2, 3, 0]


@pytest.mark.parametrize(
    "other", ["navigation,obstacles=2", "navigation,obs.history=2", "grasp", "cartpole-up"]
)
def test_unlike_tasks_have_no_change_of_frame(other):
    assert frames.reduction(make_task("navigation"), make_task(other)) is None


@pytest.mark.parametrize(
    ("options", "message"),
    [("goal=nort", "did you mean north"), ("size=4", "odd"), ("obstacles=4", "from 0 to 3")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        make_task(f"navigation,{options}")
