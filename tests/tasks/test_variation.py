import jax
import numpy as np
import pytest

import rcjax
from rcjax.tasks import dynamics
from rcjax.tasks.variation import Variation


@pytest.fixture
def traces(monkeypatch):
    made, trace = [], dynamics._dynamics
    monkeypatch.setattr(dynamics, "_dynamics", lambda *x: made.append(x) or trace(*x))
    return made


def first_step(built):
    functions, params = built
    state, _ = functions.reset(key := jax.random.key(0), params)
    return functions.step(key, state, np.ones(1, np.float32), params)[1:3]


@pytest.mark.parametrize(
    ("task", "vary"),
    [
        ("tests.limited:echo", ["gain=0..2", "obs.bias=-1..1", "act.delay=0..3"]),
        ("tests.limited:closed,obs.noise=0.1", ["gain=0..2", "scale=0..2"]),
        ("inverted-pendulum", ["mass=0.5..2"]),
    ],
)
def test_variants_share_a_trace_and_are_the_tasks_that_their_names_say(task, vary, traces):
    variation = Variation(task, vary)
    variation.at(variation.named)
    traces.clear()
    points = [tuple(x.at(share) for x in variation.axes) for share in np.linspace(0.3, 0.9, 20)]
    assert len({variation.at(point)[0] for point in points}) == 1
    assert not traces
    alone = dynamics.separate(rcjax.make_task(variation.name(points[-1])))
    for ours, theirs in zip(first_step(variation.at(points[-1])), first_step(alone), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_code_that_differs_only_inside_the_range_is_not_shared():
    variation = Variation("tests.limited:notched", "gain=0..2")
    assert [first_step(variation.at((x,)))[1] for x in (1.1, 1.3, 1.5)] == [1, 0, 1]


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
def test_the_value_as_named_and_the_name_of_the_low_end(task, vary, named, name):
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
        ("cartpole-up", "obs.history=1..3", "spaces or the horizon .* change with obs.history"),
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
