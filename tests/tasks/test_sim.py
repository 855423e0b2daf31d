"""The `sim.*` variants, against models that MuJoCo compiled with the changed numbers."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import rcjax
from rcjax import make_task
from rcjax.core import trees
from rcjax.core.dynamics import separate
from rcjax.tasks.robots import mjx_engine
from rcjax.tasks.robots.conditions import INVERSE_WEIGHTS, NEUTRAL, Physics
from rcjax.tasks.robots.model import State

KEY = jax.random.key(0)
ALL = {"payload": 2.0, "mass": 1.5, "friction": 0.3, "motor": 0.5, "damping": 4.0, "slope": 20.0}


def sled(payload=0, mass=1, friction=1, motor=1, damping=1, slope=0):
    """A ball lies before it, so that the base is not the first body. The servo saturates."""
    angle = np.radians(slope)
    return f"""<mujoco><option gravity="{-9.81 * np.sin(angle)} 0 {-9.81 * np.cos(angle)}"/>
    <default><geom friction="{0.9 * friction}"/><joint damping="{0.02 * damping}"/></default>
    <worldbody><geom name="floor" type="plane" size="0 0 1"/>
    <body pos="2 0 0.0995"><freejoint/><geom size="0.1" mass="{mass}"/></body>
    <body name="sled" pos="0 0 0.0495"><freejoint/>
      <geom name="skid" type="capsule" fromto="-.2 0 0 .2 0 0" size=".05"
        mass="{3 * mass + payload}"/>
      <body pos="0 0.1 0"><joint name="a" axis="0 1 0" armature="0.01"/>
        <geom size="0.05" pos="0.1 0 0" mass="{0.5 * mass}"/></body>
      <body pos="0 -0.1 0"><joint name="b" axis="0 1 0" actuatorfrcrange="{-motor} {motor}"/>
        <geom size="0.05" pos="-0.1 0 0" mass="{0.5 * mass}"/></body>
    </body></worldbody>
    <contact><pair geom1="floor" geom2="skid"
      friction="{0.4 * friction} {0.4 * friction}"/></contact>
    <tendon><fixed><joint joint="a" coef="1"/><joint joint="b" coef="2"/></fixed></tendon>
    <actuator><position joint="a" kp="{4 * motor}" kv="{0.1 * motor}"
      forcerange="{-2 * motor} {2 * motor}"/><general joint="b" gainprm="{2 * motor}"/></actuator>
    </mujoco>"""


def task_of(text, **options):
    options = {"reward": lambda *_: 0.0, "spread": 0, "substeps": 10, "horizon": 10, **options}
    return rcjax.mjcf_task(text, **options)


def named(values):
    return ",".join(f"sim.{option}={value}" for option, value in values.items())


def played(task, action, count=1):
    """A function from the task's params to `[episodes, steps, observation]`."""
    dynamics, _ = separate(task)

    def episode(key, params):
        def step(state, _):
            return dynamics.step(key, state, jnp.float32(action), params)[:2]

        return jax.lax.scan(step, dynamics.reset(key, params)[0], length=task.horizon)[1]

    return jax.jit(
        lambda params: jax.vmap(episode, (0, None))(jax.random.split(KEY, count), params)
    )


def in_mujoco(values, action):
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(sled(**values)))
    data.ctrl[:] = action
    mujoco.mj_step(model, data, 100)
    return np.append(data.qpos, data.qvel)


def test_each_option_is_the_model_that_has_those_numbers():
    base, action = task_of(sled()), [0.9, -0.8]
    play, plain = played(make_task(base, named(NEUTRAL)), action), in_mujoco({}, action)
    for values in [*({option: value} for option, value in ALL.items()), ALL]:
        dynamics, params = separate(make_task(base, named(NEUTRAL | values)))
        right = in_mujoco(values, action)
        np.testing.assert_allclose(play(params)[0, -1], right, atol=2e-4, err_msg=str(values))
        assert np.abs(right - plain).max() > 0.02
    assert dynamics == separate(make_task(base, named(NEUTRAL)))[0]


@pytest.mark.long
def test_warp_takes_the_options_too():
    pytest.importorskip("warp")
    task, action = make_task(task_of(sled(), physics="warp"), named(ALL)), [0.9, -0.8]
    last = played(task, action, 2)(separate(task)[1])[:, -1]
    np.testing.assert_allclose(last, [in_mujoco(ALL, action)] * 2, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_on_a_device_the_arrays_are_those_that_mujoco_compiles(order):
    model, right = (
        mjx_engine.Engine(mujoco.MjModel.from_xml_string(sled(**each)), 1, False).params
        for each in ({}, ALL)
    )

    @jax.jit
    def changed(model):
        for option, value in [*ALL.items()][::order]:
            model = model.changed(option, value)
        return model.arrays

    # No step reads these, and the override of friction is off.
    unread = ("stat__", "dof_M0", "actuator_acc0", "opt__o_friction")
    for name, array in changed(model).items():
        if not name.startswith(unread):
            np.testing.assert_allclose(array, right.arrays[name], 1e-3, 1e-6, err_msg=name)
    assert all(not np.allclose(model.arrays[x], right.arrays[x], 0.01) for x in INVERSE_WEIGHTS)


RAIL = """<mujoco><option gravity="0 0 0" timestep="0.01"/><worldbody><body name="cart">{joint}
<geom size="0.1" mass="2"/><site name="s"/></body></worldbody>
<actuator>{drive}</actuator></mujoco>"""
SLIDE = '<joint name="x" type="slide" axis="1 0 0"/>'
THRUST = '<motor site="s" gear="1 0 0 0 0 0"/>'


def cart(joint=SLIDE, drive=THRUST, **options):
    return task_of(RAIL.format(joint=joint, drive=drive), **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "drive",
    [
        '<pid joint="x" kp="9" kv="1" ki="70" imax="0.01"/>',
        '<muscle joint="x" lengthrange="-1 1"/>',
        '<intvelocity joint="x" kp="20" actrange="-2 2"/>',
    ],
)
def test_a_weak_motor_moves_half_the_mass_as_before(drive):
    task = cart(drive=drive, horizon=2)
    action = np.ones(task.action_space.shape)
    play = played(make_task(task, "sim.motor=1,sim.mass=1"), action)
    whole, halved = (
        play(separate(make_task(task, f"sim.motor={x},sim.mass={x}"))[1]) for x in (1, 0.5)
    )
    np.testing.assert_allclose(halved, whole, 1e-5)
    assert abs(whole[0, -1, 0]) > 1e-3


@pytest.mark.parametrize("joint", ["<freejoint/>", SLIDE])
def test_a_push_comes_once_at_a_random_time_and_in_a_level_direction(joint):
    task = make_task(cart(joint, horizon=20), "sim.push=1.5")
    seen = played(task, [0], 64)(separate(task)[1])
    speeds = seen[..., 1:] if joint == SLIDE else seen[..., 7:]
    kicks = np.linalg.norm(np.diff(speeds, axis=1), axis=2)
    np.testing.assert_allclose(np.sort(kicks)[:, -2:], [[0, 1.5]] * 64, atol=1e-5)
    assert {*(kicks.argmax(1) + 1).tolist()} == {*range(4, 12)}
    assert not speeds[..., 2:].any()
    assert len({*map(tuple, np.sign(speeds[:, -1, :2]).tolist())}) == (2 if joint == SLIDE else 4)


def loaded(kg=2.0, gain=1.0):
    """`gain` lies in a closure, so a range of it is traced."""
    return cart(masses={"cart": kg}, observation=lambda state, _: gain * state.qvel, horizon=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "lightest", "heaviest"),
    [
        ("act.scale=1,sim.payload=1..3,sim.mass=2", 5, 7),
        ("kg=2..4,sim.payload=1", 3, 5),
        ("gain=0.9999..1.0002,sim.payload=-1..0", 1, 2),
    ],
)
def test_options_join_ranges_and_other_variants(options, lightest, heaviest):
    task = make_task(f"{__name__}:loaded,{options}")
    masses = 0.1 / played(task, [1], 256)(separate(task)[1]).ravel()
    quantiles = np.quantile(masses, [0, 0.5, 1])
    np.testing.assert_allclose(quantiles, np.linspace(lightest, heaviest, 3), atol=0.15)


@pytest.mark.slow
def test_the_rows_of_a_range_are_changed_each_by_its_own_masses():
    rows = [
        mjx_engine.Engine(mujoco.MjModel.from_xml_string(sled(payload=kg)), 1, False).params
        for kg in (0, 1, 3)
    ]
    stacked = jax.tree.map(lambda a, b: a if np.array_equal(a, b) else np.stack([a, b]), *rows[:2])
    found = jax.jit(lambda model: model.changed("payload", 2.0).arrays)(stacked)
    for name in ("body_mass", "body_inertia", "body_subtreemass", *INVERSE_WEIGHTS):
        np.testing.assert_allclose(found[name][1], rows[2].arrays[name], 1e-3, err_msg=name)


def test_a_variant_keeps_the_threshold_and_reaches_into_a_wrapper():
    inner = cart(threshold=3, horizon=1)
    wrapper = dataclasses.replace(
        inner,
        reset=lambda key, params: inner.reset(key, params["inner"]),
        step=lambda key, state, action, params: inner.step(key, state, action, params["inner"]),
        params={"inner": inner.params},
    )
    task = make_task(wrapper, "sim.payload=3")
    assert played(task, [1])(separate(task)[1])[0, 0, 1] == pytest.approx(0.1 / 5)
    assert (task.threshold, task._base.step) == (3, wrapper.step)


def test_the_built_in_robots_have_a_base():
    for name in ("hopper", "ant", "inverted-pendulum"):
        task = make_task(name)
        [model] = trees.nodes(task.params, Physics)
        assert (model.lacks, np.flatnonzero(model.facts["per_kg"]).tolist()) == ((), [1])


@pytest.mark.parametrize(
    ("task", "options", "advice"),
    [
        (lambda: "cartpole-up", "sim.mass=2", "needs a built-in robot"),
        (cart, "sim.payload=-2", "base, which has 2 kg"),
        (cart, "sim.payload=-1.5..1,sim.mass=0.5", "base, which has 1 kg"),
        (cart, "sim.friction=0", "above 0"),
        (cart, "sim.slope=100", "in degrees"),
        (cart, "sim.payload=heavy", "finite number"),
        (
            lambda: cart('<joint name="x"/>', '<motor joint="x"/>'),
            "sim.push=1",
            "no joint lets the base, body 'cart'",
        ),
        (lambda: cart(drive='<general joint="x" gaintype="user"/>'), "sim.motor=0.5", "actuator 0"),
    ],
)
def test_an_option_that_does_not_fit_says_why(task, options, advice):
    with pytest.raises(ValueError, match=advice):
        make_task(task(), options)


def test_an_episode_that_has_ended_takes_no_physics():
    """The state counts what the engine does, since a cart that is stepped moves on."""
    seen = []

    def reward(state, action, params):
        jax.debug.callback(lambda x: seen.append(float(x)), state.qpos[0])
        return 1.0

    def start(key, params):
        return jnp.zeros(1), jax.random.choice(key, jnp.array([0.1, 10.0]), (1,))

    task = cart(reward=reward, start=start, terminated=lambda state, _: state.qpos[0] > 0.5)
    returns = rcjax.evaluate(lambda _: jnp.zeros(1), task, KEY, episodes=8)
    jax.effects_barrier()
    assert {*returns.tolist()} == {1, 10}
    assert max(seen) == pytest.approx(1.0)


def test_functions_see_the_time_and_the_action_that_was_sent():
    task = cart(
        observation=lambda state, _: jnp.hstack([state.time, state.last_action, state.qvel]),
        control=lambda state, action, _: action.sum(keepdims=True) * 10,
        action_space=rcjax.Box([-1, -1], 1),
        metrics=lambda state, action, _: {"landed": action[1]},
        horizon=3,
    )
    late = make_task(task, "act.scale=0.5,sim.mass=1,act.delay=2")
    dynamics, params = separate(late)
    state, first = dynamics.reset(KEY, params)
    assert not first.any()
    for step, speed in enumerate([0, 0, 0.075], 1):
        state, seen, *_, metrics = dynamics.measure(
            KEY, state, step * jnp.array([0.1, 0.2]), params
        )
        np.testing.assert_allclose(seen, [step / 10, step / 10, step / 5, speed], atol=1e-6)
    assert metrics["landed"] == pytest.approx(0.1)
    assert State.within(state).time == pytest.approx(0.3)
