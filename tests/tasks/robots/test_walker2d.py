"""Walker2d against Gymnasium's own, in both engines."""

import warnings
from pathlib import Path

import gymnasium
import jax
import mujoco
import numpy as np
import pytest

from rcjax import make_task
from rcjax.core import backend
from rcjax.core.dynamics import separate
from rcjax.engine import compiler
from rcjax.tasks.robots import c_engine, model
from rcjax.tasks.robots.built_in import CONSTRAINT_SOLVERS
from rcjax.tasks.robots.model import State
from tests.gymnasium_steps import transitions

KEY = jax.random.key(0)


def reference(xml=None):
    with warnings.catch_warnings(action="ignore"):  # that v5 exists
        walker = gymnasium.make("Walker2d-v4").unwrapped
    if xml:
        walker.model = mujoco.MjModel.from_xml_string(xml)
        walker.data = mujoco.MjData(walker.model)
    return walker


def step(name, qpos, qvel, actions):
    dynamics, params = separate(make_task(name))
    nothing = np.zeros((len(qpos), 0), np.float32)
    each = jax.vmap(dynamics.step, (None, 0, 0, None))
    program = jax.jit(each, compiler_options=compiler.options())
    return program(KEY, State(qpos, qvel, nothing, nothing), actions, params)[1:]


@pytest.fixture(scope="module")
def stock():
    return transitions(reference())


def assert_matches(name, expected):
    outputs = step(name, *expected[:3])
    for ours, theirs in zip(outputs, expected[3:], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)


def test_the_c_engine_matches_gymnasium(stock):
    assert 0 < stock[-1].sum() < 50
    assert_matches("walker2d,physics=c", stock)


def test_the_c_engine_matches_by_the_route_that_an_accelerator_takes(stock, monkeypatch):
    monkeypatch.setattr(backend, "on_cpu", lambda: False)
    assert_matches("walker2d,solver=stock,physics=c", stock)


def test_mjx_matches_gymnasium_to_the_precision_of_float32(stock):
    observations, rewards, fell = step("walker2d,solver=stock,physics=mjx", *stock[:3])
    errors = np.abs(observations - stock[3])
    assert errors[:, :8].max() < 1e-5
    assert errors[:, 8:].max() < 1e-3
    np.testing.assert_allclose(rewards, stock[4], atol=1e-4)
    np.testing.assert_array_equal(fell, stock[5])


@pytest.mark.slow
def test_the_fast_solver_stops_at_the_same_point_in_both_engines(stock):
    ours, right = (
        step(f"walker2d,solver=fast,physics={each}", *stock[:3])[0] for each in ("mjx", "c")
    )
    np.testing.assert_allclose(ours, right, rtol=0, atol=1e-3)


def test_a_gpu_need_not_wait_for_the_host_in_a_step():
    dynamics, params = separate(make_task("walker2d,speed=1,physics=mjx"))
    state = jax.eval_shape(dynamics.reset, KEY, params)[0]
    text = str(dynamics.step.trace(KEY, state, np.zeros(6, "f"), params).jaxpr)
    assert [word for word in ("scan[", "while[", "cond[", "cholesky") if word in text] == ["scan["]


def test_the_fast_solver_stays_near_the_stock_one(stock):
    seen = step("walker2d,solver=fast", *stock[:3])[0]
    np.testing.assert_array_equal(step("walker2d,speed=1", *stock[:3])[0], seen)
    errors = np.linalg.norm(seen[:, 8:] - stock[3][:, 8:], axis=1)
    change = np.linalg.norm(stock[3][:, 8:] - stock[1].clip(-10, 10), axis=1).mean()
    assert 0 < np.median(errors) / change < 0.1


@pytest.mark.parametrize(
    ("options", "edits"),
    [
        ("torso_mass=9", {'name="torso_geom"': 'mass="9" name="torso_geom"'}),
        (
            "foot_mass=1",
            {f'name="foot{s}_geom"': f'mass="1" name="foot{s}_geom"' for s in ("", "_left")},
        ),
        ("mass=1.5", {'density="1000"': 'density="1500"'}),
        ("gravity=3", {"<option ": '<option gravity="0 0 -3" '}),
        ("friction=0.1", {'"0.9"': '"0.09"', '"1.9"': '"0.19"', '".7 .1': '".07 .1'}),
    ],
)
def test_a_parameter_equals_the_same_change_in_the_xml(options, edits, stock):
    xml = Path(reference().fullpath).read_text()
    for old, new in edits.items():
        xml = xml.replace(old, new)
    edited = transitions(reference(xml))
    assert np.abs(edited[3] - stock[3]).max() > 1
    assert_matches(f"walker2d,solver=stock,{options}", edited)


def test_the_reward_at_a_speed_is_the_papers(stock):
    qpos, qvel, actions, _, forward_reward, fell = stock
    cost = 1e-3 * (actions**2).sum(1)
    speed = forward_reward - 1 + cost
    rewards = step("walker2d,solver=stock,speed=0.6", qpos, qvel, actions)[1]
    np.testing.assert_allclose(rewards, ~fell * (2 - np.abs(speed - 0.6) - cost), atol=1e-5)


def test_starts_are_spread_as_in_gymnasium():
    task, qpos = make_task("walker2d"), model.from_gymnasium("walker2d.xml").qpos0
    states, observations = jax.vmap(task.reset, (0, None))(jax.random.split(KEY, 500), task.params)
    noise = np.hstack([states.qpos - qpos, states.qvel])
    np.testing.assert_allclose(np.abs(noise).max(0), 5e-3, rtol=0.03)
    assert observations.shape == (500, 17)


@pytest.mark.parametrize("physics", ["c", "mjx"])
def test_variants_share_their_programs(physics):
    names = ("speed=1", "speed=0.6,mass=2,leg_mass=1,friction=0.5,gravity=3")
    one, other = (separate(make_task(f"walker2d,physics={physics},{n}"))[0] for n in names)
    assert one == other
    assert (one.costly, one.opaque) == (True, False)


def test_cartpole_is_not_costly_in_mjx():
    assert not separate(make_task("cartpole-up,physics=mjx"))[0].costly


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("speed=fast", "speed must be a finite number"),
        ("speed=-2.5", "speed must be below 2 m/s"),
        ("mass=0", "mass must be above 0"),
        ("foot_mass=-1", "foot_mass must be above 0"),
        ("physics=bullet", "c, mjx, warp"),
        ("solver=rk4", "fast, stock"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        make_task(f"walker2d,{options}")


@pytest.mark.parametrize("substeps", [1, 2])
def test_the_c_engine_notices_when_mujoco_resets(substeps):
    walker = model.from_gymnasium("walker2d.xml", **CONSTRAINT_SOLVERS["fast"])
    engine, nothing = c_engine.Engine(walker, substeps, False), np.zeros(0, "f")
    for speed in (1e8, 0):
        state = State(np.float32(walker.qpos0), np.full(9, speed, "f"), nothing, nothing)
        diverged = np.isnan(engine.step(state, np.zeros(6, "f"), engine.params).qpos)
        assert diverged.tolist() == [speed > 0] * 9
