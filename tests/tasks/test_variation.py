import jax
import numpy as np
import pytest

import rcjax
from rcjax.core import dynamics
from rcjax.tasks.variation import Variation


def first_step(built):
    functions, params = built
    state, _ = functions.reset(key := jax.random.key(0), params)
    return functions.step(key, state, np.ones(1, np.float32), params)[1:3]


@pytest.mark.parametrize(
    ("task", "vary"),
    [
        ("tests.limited:echo", ["gain=0..2", "obs.bias=-1..1", "act.delay=0..3"]),
        ("tests.limited:closed,obs.noise=0.1", ["gain=0..2", "scale=0..2"]),
        ("tests.limited:held", ["gain=0.5..2", "scale=0.5..2"]),
        ("tests.limited:closed,scale=0.9..1.1", ["gain=0..2"]),
        ("inverted-pendulum", ["mass=0.5..2"]),
    ],
)
def test_variants_share_a_program_and_are_the_tasks_that_their_names_say(task, vary):
    variation = Variation(task, vary)
    points = [tuple(x.at(share) for x in variation.axes) for share in np.linspace(0.3, 0.9, 20)]
    assert len({variation.at(point)[0] for point in points}) == 1
    alone = dynamics.separate(rcjax.make_task(variation.name(points[-1])))
    for ours, theirs in zip(first_step(variation.at(points[-1])), first_step(alone), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_code_that_differs_only_inside_the_range_is_not_shared():
    variation = Variation("tests.limited:notched", "gain=0..2")
    assert [first_step(variation.at((x,)))[1] for x in (1.1, 1.3, 1.5)] == [1, 0, 1]


def test_options_whose_ratio_is_the_same_at_both_ends_still_count():
    variation = Variation("tests.limited:held", ["gain=0.5..2", "scale=0.5..2"])
    start = variation.at((1.0, 1.0))[0].reset(jax.random.key(0), variation.at((1.0, 1.0))[1])[0]
    for gain, scale in [(2.0, 2.0), (2.0, 0.5), (0.7, 1.9)]:
        reward = first_step(variation.at((gain, scale)))[1]
        assert reward == pytest.approx(1 - 2 * abs(gain / scale - float(start[0])), rel=1e-5)


def test_a_function_that_keeps_its_option_in_a_global_gives_each_point_its_own():
    variation = Variation("tests.limited:through_a_global", "gain=0..2")
    built = [variation.at((gain,)) for gain in (0.25, 1.5, 0.75)]
    assert [first_step(each)[1] for each in built] == [0.25, 1.5, 0.75]


def test_options_too_close_for_float32_stay_apart():
    variation = Variation("tests.limited:offset", "origin=100000000..100000001")
    built = [variation.at((1e8 + part,)) for part in (0.25, 0.5)]
    assert [first_step(each)[1] for each in built] == [0.25, 0.5]


def test_a_whole_number_that_int32_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="3000000000, a whole number too large for int32"):
        Variation("tests.limited:counted", "count=1,3000000000").at((3e9,))


@pytest.mark.parametrize(
    ("task", "vary", "named", "name"),
    [
        ("cartpole-up,force=3,gravity=9", "force=2..5", 3, "cartpole-up,force=2.0,gravity=9"),
        ("cartpole-up,ACT.delay=2", "act.Delay=1..3", 2, "cartpole-up,act.delay=1"),
        ("tests.limited:echo", "obs.noise=0..1", 0, "tests.limited:echo"),
        ("tests.limited:echo", {"gain": [0.5, 3]}, 1, "tests.limited:echo,gain=0.5"),
        ("gym/Pendulum-v1", "g=5..15:3", 10, "gym/Pendulum-v1,g=5.0"),
    ],
)
def test_the_nominal_value_and_the_name_of_the_low_end(task, vary, named, name):
    variation = Variation(task, vary)
    assert variation.named == (named,)
    assert variation.name((variation.axes[0].low,)) == name


@pytest.mark.parametrize(
    ("task", "vary", "message"),
    [
        ("cartpole-up", "forse=1..20", "no option 'forse'; did you mean force"),
        ("cartpole-up", "act.dely=0..2", "did you mean act.delay"),
        ("cartpole-up", "force=20..30", "force=10, which is outside 20..30"),
        ("cartpole-up", "force=-1..30", "force must be 0 or more"),
        (
            "cartpole-up",
            "obs.history=1..3",
            "action space or the horizon .* change with obs.history",
        ),
        ("parity", "n=4..8", "change with n"),
        ("cartpole-up", "obs.hide=0,1", "no one number for obs.hide"),
        ("cartpole-up,act.delay=0..2", "act.delay=0..4", "no one number for act.delay"),
        ("cartpole-up", "act.delay=0..2.5", "act.delay is a whole number"),
        ("cartpole-up", "actions=discrete,continuous", "cannot vary actions"),
        ("cartpole-up", "force=10", "two or more numbers"),
        ("cartpole-up", "force=1,2..30", "give one range"),
        ("cartpole-up", "threshold=1..300", "the same at every point"),
        ("cartpole-up", ["force=1..20", "force=2..30"], "force is varied twice"),
        ("cartpole-up", [], "1 to 12 options, not 0"),
        (rcjax.make_task("cartpole-up"), "force=1..20", "force cannot be set on a Task"),
    ],
)
def test_a_bad_option_is_refused_by_name(task, vary, message, compilations):
    with pytest.raises(ValueError, match=message):
        Variation(task, vary)
    assert not compilations
