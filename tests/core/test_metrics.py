"""A task's metrics and the names of its entries, through variants, ranges and wrappers."""

import dataclasses

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax.core import episodes
from rcjax.core.environment import Environment
from rcjax.core.networks.policies import Memoryless
from rcjax.core.seeds import Seed
from tests.probes import counter

KEY = Seed.of("metrics").key()
FILE = """
import jax.numpy as jnp
import rcjax

def make(gain=1.0):
    return rcjax.Task(
        reset=lambda key, params: (0.0, jnp.zeros(1)),
        step=lambda key, x, action, params: (x + 1, x[None], gain * action[0], False),
        metrics=lambda x, action, params: {"push": gain * action[0], "count": x},
        observation_space=rcjax.Box([0], [9]),
        action_space=rcjax.Box([-1], [1]),
        horizon=4,
        observation_names=["steps"],
        action_names=["push"],
    )
"""


class Ones(Memoryless):
    def __init__(self, size):
        self.size = size

    def act(self, inputs):
        return jnp.ones((self.size, inputs.shape[1]))


def measured(task, count=2):
    environment = Environment.of(task)
    rows = episodes.measure(environment, Ones(environment.actions.size), KEY, count)
    names = "return", "terminated", *environment.dynamics.metrics
    return dict(zip(names, np.asarray(rows), strict=True))


def steps(count, action, params):
    return {"steps": count}


@pytest.fixture
def pusher(tmp_path):
    (tmp_path / "pusher.py").write_text(FILE)
    return f"{tmp_path}/pusher.py:make"


@pytest.mark.parametrize(("ends_at", "early", "mean"), [(3, 1, 2), (5, 0, 3), (9, 0, 3)])
def test_a_metric_is_averaged_over_the_steps_that_were_played(ends_at, early, mean):
    found = measured(counter(ends_at=ends_at, metrics=steps))
    assert (found["terminated"][0], found["steps"][0]) == (early, mean)
    assert measured(counter(ends_at=ends_at))["terminated"][0] == early


def test_an_episode_that_diverged_has_no_metrics():
    assert np.isnan([*measured(counter(reward=np.nan, metrics=steps)).values()]).all()


def test_metrics_see_the_action_that_the_task_got(pusher):
    found = measured(rcjax.make_task(f"{pusher},gain=2,act.scale=0.5,act.delay=1,obs.history=2"))
    assert [*found] == ["return", "terminated", "push", "count"]
    assert (found["push"][0], found["count"][0]) == (0.75, 2.5)


def test_metrics_follow_the_value_that_each_episode_drew(pusher):
    found = measured(rcjax.make_task(f"{pusher},gain=1..3,act.delay=0..2"), 32)
    assert len(set(found["push"])) > 16
    np.testing.assert_allclose(4 * found["push"], found["return"], rtol=1e-6)


def test_tasks_that_differ_only_in_metrics_are_told_apart():
    def varied(factor):
        task = rcjax.make_task("cartpole-up")
        task = dataclasses.replace(task, metrics=lambda *_: {"constant": factor})
        return measured(rcjax.make_task(task, "obs.delay=1"))["constant"][0]

    assert (varied(1.0), varied(2.0)) == (1, 2)


def test_playing_leaves_the_metrics_out():
    def program(task):
        environment = Environment.of(rcjax.make_task(task, "act.delay=1"))
        return str(jax.make_jaxpr(lambda key: episodes.play(environment, Ones(2), key, 2))(KEY))

    assert program(counter(metrics=steps)) == program(counter())


def test_a_gymnasium_environments_metrics_get_its_observation():
    def radius(seen, action, params):
        return {"radius": jnp.hypot(seen[0], seen[1]), "torque": action[0]}

    task = rcjax.environment_task(gymnasium.make("Pendulum-v1"), horizon=4, metrics=radius)
    found = measured(rcjax.make_task(task, "act.delay=1"))
    assert (found["radius"][0], found["torque"][0]) == pytest.approx((1, 1.5))


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        (lambda *_: 1.0, "must return a dictionary"),
        (lambda *_: {"terminated": 1.0}, "every task has the metric 'terminated'"),
        (lambda *_: {"pair": jnp.zeros(2)}, "metrics returns 'pair' with shape"),
        (lambda state: {}, "metrics fails under jax.jit"),
        ({"speed": 1}, "metrics must be a function"),
    ],
)
def test_bad_metrics_are_refused(metrics, message):
    with pytest.raises(ValueError, match=message):
        Environment.of(counter(metrics=metrics))


def test_names_pass_through_variants_and_ranges(pusher):
    task = rcjax.make_task(f"{pusher},gain=1..2,obs.noise=0.1,obs.history=2")
    assert (task.observation_names, task.action_names) == (("steps", "steps, 1 back"), ("push",))


def test_a_task_that_is_given_another_space_loses_its_names():
    cartpole = rcjax.make_task("cartpole-up")
    narrowed = dataclasses.replace(cartpole, observation_space=rcjax.Box([0, 0], 1))
    assert (narrowed.observation_names, narrowed.action_names) == (None, cartpole.action_names)


@pytest.mark.parametrize(
    ("names", "message"),
    [(["go"], "1 names, but action_space has 2 elements"), ("ab", "a list"), ([1, 2], "a list")],
)
def test_bad_names_are_refused(names, message):
    with pytest.raises(ValueError, match=message):
        counter(action_names=names)
