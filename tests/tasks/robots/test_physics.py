"""Users' models against plain MuJoCo, in both engines."""

import warnings

import jax
import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rcjax
from rcjax.core import backend
from rcjax.core.dynamics import COSTLY_OPERATIONS, separate
from rcjax.tasks.robots import agreement, c_engine, mjx_engine
from rcjax.tasks.robots.model import from_gymnasium
from rcjax.tasks.robots.notes import physics_notes

KEY = jax.random.key(0)


def pendulum(motor="", sensor="", joint="", option=""):
    return f"""<mujoco><option timestep="0.01" {option}/><worldbody><body>
    <joint name="j" axis="0 1 0" damping="0.1" {joint}/><site name="tip" pos="0 0 -1"/>
    <geom type="capsule" fromto="0 0 0 0 0 -0.5" size="0.02" mass="0.2"/></body></worldbody>
    <actuator><motor name="m" joint="j" ctrlrange="-1 1" {motor}/></actuator>
    <sensor>{sensor}</sensor></mujoco>"""


def puck(floor="", option=""):
    return f"""<mujoco><option {option}/><worldbody>
    <geom name="belt" type="plane" size="1 1 1" {floor}/><body pos="0 0 0.3">
    <joint name="x" type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/>
    <geom size="0.1" mass="1"/></body></worldbody>
    <actuator><motor joint="x" ctrlrange="-1 1"/></actuator></mujoco>"""


def task_of(text, **options):
    return rcjax.mjcf_task(text, reward=lambda state, action, params: 1.0, **options)


def numbers(state):
    return np.concatenate([state.qpos, state.qvel, state.act, state.sensordata])


def both(text, actions, substeps=2, physics="c"):
    """Our states and MuJoCo's, each running freely from the same start."""
    task = task_of(text, spread=0, substeps=substeps, physics=physics)
    model = mujoco.MjModel.from_xml_string(text)
    data, step = mujoco.MjData(model), jax.jit(task.step)
    state, rows = jax.jit(task.reset)(KEY, task.params)[0], []
    for action in np.float32(actions):
        state = step(KEY, state, action, task.params)[0]
        data.ctrl[:] = action
        mujoco.mj_step(model, data, substeps)
        rows.append([numbers(state), numbers(data)])
    return np.swapaxes(rows, 0, 1)


TIP = '<framepos objtype="site" objname="tip"/>'
MODELS = {
    "delay": pendulum(motor='delay="0.01" nsample="3"'),
    "long delay": pendulum(motor='delay="0.03" nsample="5"'),
    "late sensor": pendulum(sensor='<jointpos joint="j" delay="0.03" nsample="5"/>'),
    "interval": pendulum(sensor='<jointpos joint="j" interval="0.05" nsample="2"/>'),
    "clock": pendulum(sensor="<clock/>"),
    "plastic": pendulum(joint='stiffness="2" springyield="0.1"'),
    "warm start": puck(option='iterations="1" ls_iterations="2"'),
    "RK4": pendulum(sensor=TIP + "<clock/>", option='integrator="RK4"'),
    "RK4 with no memory": pendulum(sensor=TIP, option='integrator="RK4"'),
}


@pytest.mark.parametrize(
    ("name", "physics"),
    [*((name, "c") for name in MODELS), pytest.param("clock", "mjx", marks=pytest.mark.slow)],
    ids=str,
)
def test_an_episode_is_mujocos(name, physics):
    actions = np.random.default_rng(0).uniform(0, 1, (80, 1))
    np.testing.assert_allclose(*both(MODELS[name], actions, physics=physics), atol=1e-4)


def test_a_delayed_motor_moves_as_far_as_in_mujoco():
    ours, _ = both(MODELS["delay"], np.full((20, 1), 0.5))
    assert ours[-1, 0] == pytest.approx(0.8855, abs=1e-4)


def test_only_a_model_that_needs_its_internals_carries_them():
    plain, delayed = (task_of(text) for text in (pendulum(), MODELS["delay"]))
    assert plain.reset(KEY, plain.params)[0].internals is None
    assert delayed.reset(KEY, delayed.params)[0].internals.size


@given(st.lists(st.floats(1e-12, 1e12), min_size=1, max_size=5))
def test_the_internals_lose_no_bit(values):
    pieces = c_engine.split(np.array(values))
    assert (pieces.dtype, c_engine.joined(pieces).tolist()) == (np.float32, values)


def test_each_row_of_a_batch_keeps_its_own_internals_and_divergence(monkeypatch):
    monkeypatch.setattr(c_engine, "_CORES", 2)
    dynamics, params = separate(task_of(MODELS["long delay"], spread=0, substeps=2))
    states = jax.vmap(dynamics.reset, (0, None))(jax.random.split(KEY, 64), params)[0]
    states = states.replace(qvel=states.qvel.at[3].set(9e9))
    actions = np.linspace(-1, 1, 64, dtype=np.float32)[:, None]
    step = jax.jit(jax.vmap(dynamics.step, (None, 0, 0, None)))
    for _ in range(5):
        states = step(KEY, states, actions, params)[0]
    assert np.flatnonzero(np.isnan(states.qpos)).tolist() == [3]
    for row in (4, 63):
        right = both(MODELS["long delay"], [actions[row]] * 5)[1]
        assert states.qpos[row, 0] == pytest.approx(right[-1, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (pendulum(motor='damping="5"'), "ignores the damping of actuator 'm'"),
        (pendulum(motor='damping="0.01"'), "ignores the damping of actuator 'm'"),
        (pendulum(motor='armature="0.1"'), "ignores the armature of actuator 'm'"),
        (puck(floor='surfacevel="1 0 0 0 0 0"'), "the surfacevel of geom 'belt'"),
        (MODELS["delay"], "the delay of actuator 'm'"),
        (MODELS["interval"], "the interval of sensor 0"),
        (MODELS["plastic"], "Plastic"),
    ],
    ids=["damping", "faint damping", "armature", "surfacevel", "delay", "interval", "plastic"],
)
def test_mjx_refuses_what_it_would_step_wrongly(text, cause):
    with pytest.raises(ValueError, match=f"{cause}.*physics=c"):
        task_of(text, physics="mjx")


def test_mjx_is_held_to_mujoco_as_an_accelerators_default(monkeypatch):
    monkeypatch.setattr(backend, "accelerated", lambda: True)
    with pytest.raises(ValueError, match="ignores the damping"):
        task_of(pendulum(motor='damping="5"'))
    assert not separate(task_of(pendulum()))[
        0
    ].one_per_device  # so it makes no call to the C engine


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (pendulum(joint='stiffness="1 2 3"'), "stiffnesspoly of joint 'j'"),
        (puck(option='noslip_iterations="3"'), "noslip_iterations"),
        (puck(option='integrator="discrete"'), "discrete integrator"),
    ],
    ids=["polynomial", "noslip", "discrete"],
)
def test_what_mjx_never_reads_is_refused_with_no_trial(text, cause):
    with pytest.raises(ValueError, match=f"MJX lacks .*{cause}.*physics=c"):
        task_of(text, physics="mjx")


CUBE = """<body pos="1 0 0.05"><joint type="slide" axis="0 0 1"/>
<geom name="cube" type="box" size="0.05 0.05 0.05"/></body></worldbody>"""


def spoil(monkeypatch, field, factor):
    """Gives MJX, and not MuJoCo, another value: a fault that no feature of the model explains."""
    converted = mjx_engine.converted

    def spoiled(model):
        return converted(model).replace(**{field: np.float32(getattr(model, field) * factor)})

    monkeypatch.setattr(mjx_engine, "converted", spoiled)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "field", "factor"),
    [
        (puck().replace("</worldbody>", CUBE), "actuator_gear", 1.05),
        (puck().replace("</worldbody>", CUBE), "geom_friction", 0.01),
        (puck(option='iterations="5"'), "actuator_gear", 1.05),
        (puck(option='iterations="5"'), "geom_friction", 0.01),
    ],
    ids=["cube, motor", "cube, friction", "few iterations, motor", "few iterations, friction"],
)
def test_a_resting_box_or_few_iterations_excuse_no_other_fault(text, field, factor, monkeypatch):
    text = text.replace("0 0 0.3", "0 0 0.1")
    with warnings.catch_warnings(action="error", category=UserWarning):
        warnings.filterwarnings("ignore", "Error reading persistent")  # another worker is writing
        task_of(text, physics="mjx")
    spoil(monkeypatch, field, factor)
    with pytest.raises(ValueError, match=r"of joint .* in MJX and .* in MuJoCo.*physics=c"):
        task_of(text, physics="mjx")


ROUGH = """
import dataclasses
import rcjax
from tests.tasks.robots.test_physics import pendulum

def make(mass=0.2, bonus=1.0):
    text = pendulum().replace('mass="0.2"', f'mass="{mass}"')
    reward = lambda state, action, params: bonus + state.qpos[0]
    inner = rcjax.mjcf_task(text, reward=reward, horizon=5, physics="mjx")
    return rcjax.Task(
        reset=lambda key, params: inner.reset(key, params["inner"]),
        step=lambda key, state, action, params: inner.step(key, state, action, params["inner"]),
        params={"inner": inner.params},
        observation_space=inner.observation_space,
        action_space=inner.action_space,
        horizon=5,
        threshold=4,
    )
"""
BRIEF = {"preset": "quick", "progress": False}
VERBS = {
    "envelope": lambda name, out: rcjax.envelope(
        name, policies=lambda seen: seen[:1], vary="mass=0.2,0.3", out=out, **BRIEF
    ),
    "train": lambda name, out: rcjax.train(name, expert_steps=2000, out=out, **BRIEF),
    "distance": lambda name, out: rcjax.distance(
        name, vary="mass=0.2,0.3", zero_shot=True, expert_steps=2000, out=out, **BRIEF
    ),
}


@pytest.mark.parametrize(
    "verb",
    [
        pytest.param(x, marks=pytest.mark.slow if x == "envelope" else pytest.mark.long)
        for x in VERBS
    ],
)
def test_a_stored_result_keeps_a_mismatch_that_only_warned(verb, tmp_path, monkeypatch):
    monkeypatch.setattr(agreement, "mismatch", lambda *_: agreement.Mismatch("it is rough", False))
    (tmp_path / "rough.py").write_text(ROUGH)
    with pytest.warns(UserWarning, match="it is rough"):
        VERBS[verb](f"{tmp_path}/rough.py:make", tmp_path / "run")
    stored = rcjax.load(tmp_path / "run")
    [note] = [each for each in stored.to_dict()["notes"] if each.endswith(", it is rough.")]
    assert "rough.py:make" in note
    assert note in repr(stored)


@pytest.mark.slow
def test_a_range_that_is_traced_keeps_the_mismatch_too(tmp_path, monkeypatch):
    monkeypatch.setattr(agreement, "mismatch", lambda *_: agreement.Mismatch("it is rough", False))
    (tmp_path / "rough.py").write_text(ROUGH)
    with pytest.warns(UserWarning, match="it is rough"):
        task = rcjax.make_task(f"{tmp_path}/rough.py:make,bonus=1..2")
    assert physics_notes({"the range": task.params}) == ["On the range, it is rough."]


def resisted(amount=0.0, by="frictionloss", physics="c"):
    return rcjax.mjcf_task(
        pendulum(joint=f'{by}="{amount}"'),
        reward=lambda state, action, params: state.qpos[0],
        spread=0,
        horizon=20,
        physics=physics,
    )


@pytest.mark.parametrize(
    ("by", "physics"),
    [
        ("stiffness", "c"),
        ("armature", "c"),
        pytest.param("frictionloss", "mjx", marks=pytest.mark.slow),
    ],
)
def test_a_range_in_the_models_text_may_start_where_its_feature_is_off(by, physics):
    def in_mujoco(amount):
        model = mujoco.MjModel.from_xml_string(pendulum(joint=f'{by}="{amount}"'))
        data, total = mujoco.MjData(model), 0.0
        data.ctrl[:] = 1
        for _ in range(20):
            mujoco.mj_step(model, data)
            total += data.qpos[0]
        return total

    name = f"{__file__}:resisted,amount=0..0.5,by={by},physics={physics}"
    returns = rcjax.evaluate(lambda seen: np.ones(1), name, KEY, episodes=1024)
    levels = [in_mujoco(each) for each in (np.arange(64) + 0.5) / 128]
    np.testing.assert_allclose(np.unique(returns), np.sort(levels), rtol=2e-3)


@pytest.mark.slow
def test_other_contact_points_in_mjx_give_a_warning():
    text = """<mujoco><worldbody><geom name="table" type="cylinder" size="1 0.2" pos="0 0 -0.2"/>
    <body pos="0 0 0.11"><freejoint/>
    <geom name="can" type="cylinder" size="0.1 0.1" mass="1"/><site name="s"/></body></worldbody>
    <actuator><motor site="s" gear="3 0 0 0 0 0.1" ctrlrange="-1 1"/></actuator></mujoco>"""
    with pytest.warns(UserWarning, match="other contact points than MuJoCo on geom 'can'"):
        task = task_of(text, physics="mjx", horizon=800)
    [note] = physics_notes({"the can": task.params})
    assert note.startswith("On the can, MJX finds other contact points")


@pytest.mark.long
def test_a_users_ant_steps_in_mjx_as_in_mujoco():
    rig = task_of(from_gymnasium("ant.xml"), physics="c", substeps=5, spread=0.1)._rig
    steps = agreement.side_by_side(rig, "mjx", 200)
    np.testing.assert_allclose(steps.after, steps.repeated(rig.model), atol=1e-3)


@pytest.mark.parametrize("physics", ["c", "mjx"])
def test_a_small_model_is_costly_in_any_engine(physics):
    dynamics = separate(task_of(pendulum(), physics=physics))[0]
    assert dynamics.costly
    assert dynamics.operations < COSTLY_OPERATIONS


def test_a_divergence_is_not_logged_and_mujocos_warnings_stay_the_users(tmp_path, monkeypatch):
    mujoco.set_mju_user_warning(None)  # some libraries set one as they are imported
    monkeypatch.chdir(tmp_path)
    task = task_of(pendulum())
    wild = task.reset(KEY, task.params)[0].replace(qvel=np.float32([1e11]))
    assert np.isnan(task.step(KEY, wild, np.zeros(1, "f"), task.params)[2])
    assert (mujoco.get_mju_user_warning(), [*tmp_path.iterdir()]) == (None, [])


def test_a_variants_model_takes_little_room_and_outlives_its_task():
    before = len(c_engine._pages)
    params = [rcjax.make_task(f"hopper,mass={1 + i / 7},physics=c").params for i in range(20)]
    size = mujoco.mj_sizeModel(from_gymnasium("hopper.xml"))
    assert (len(c_engine._pages) - before) * c_engine.PAGE_BYTES < 2 * size

    c_engine._loaded.cache_clear()
    light, heavy = (rcjax.make_task(f"hopper,mass={mass},physics=c") for mass in (1, 2))
    state, push = light.reset(KEY, light.params)[0], np.ones(3, "f")
    seen = [light.step(KEY, state, push, each)[1] for each in (light.params, params[7])]
    assert (
        seen[0].tolist()
        != seen[1].tolist()
        == heavy.step(KEY, state, push, heavy.params)[1].tolist()
    )


def test_models_with_other_shapes_step_side_by_side():
    texts = puck(), puck().replace("</body>", '<geom size="0.2" mass="1"/></body>')
    tasks = [task_of(text, spread=0) for text in texts]
    params = jax.tree.map(lambda *each: np.stack(each), *(task.params for task in tasks))
    state = tasks[0].reset(KEY, tasks[0].params)[0]
    step = jax.vmap(tasks[0].step, (None, None, None, 0))
    speeds = step(KEY, state, np.ones(1, "f"), params)[0].qvel[:, 0]
    np.testing.assert_allclose(speeds, [0.002, 0.001], rtol=1e-6)


def test_sleep_is_refused_by_name():
    text = pendulum().replace("/><worldbody>", '><flag sleep="enable"/></option><worldbody>')
    with pytest.raises(ValueError, match='take out sleep="enable"'):
        task_of(text)


def some(*choices):
    return st.sampled_from(("", *choices))


@st.composite
def models(draw, histories=True):
    """A chain of up to three links, each with an actuator and a sensor, over a floor or none."""
    delay = some('delay="0.004" nsample="2"', 'delay="0.013" nsample="6" interp="linear"')
    delay = delay if histories else some()
    interval = some('interval="0.012" nsample="2"') if histories else some()
    plastic = ['stiffness="3" springyield="0.05"'] if histories else []
    bodies = actuators = sensors = ""
    for link in range(draw(st.integers(1, 3))):
        kind = draw(st.sampled_from(['type="hinge"', 'type="slide"']))
        axis = draw(st.sampled_from(["1 0 0", "0 1 0", "1 0 1"]))
        extra = draw(some('range="-0.02 0.02"', 'frictionloss="0.2"', 'stiffness="5"', *plastic))
        bodies = f"""<body pos="0.2 0 0"><site name="s{link}"/>
        <joint name="j{link}" {kind} axis="{axis}" damping="0.3" armature="0.05" {extra}/>
        <geom size="0.05" pos="0.1 0 0" mass="{draw(st.integers(2, 9)) / 10}"/>{bodies}</body>"""
        drives = ["motor", 'position kp="5"', 'general dyntype="filter" dynprm="0.05"']
        extra = draw(some('damping="0.5"', 'armature="0.1"', 'forcerange="-0.3 0.3"'))
        actuators += f'<{draw(st.sampled_from(drives))} joint="j{link}" {extra} {draw(delay)}/>'
        site = f'objtype="site" objname="s{link}"'
        reading = draw(st.sampled_from(["clock", f'jointvel joint="j{link}"', f"framepos {site}"]))
        sensors += f"<{reading} {draw(delay | interval)}/>"
    integrator = draw(st.sampled_from(["Euler", "RK4", "implicitfast"]))
    solver = draw(some('iterations="2"', 'solver="CG"')) if histories else ""
    floor = draw(some('<geom type="plane" size="1 1 1" pos="0 0 -0.06"/>'))
    return f"""<mujoco><compiler angle="radian"/>
    <option timestep="0.004" integrator="{integrator}" {solver}/>
    <worldbody>{floor}{bodies}</worldbody>
    <actuator>{actuators}</actuator><sensor>{sensors}</sensor></mujoco>"""


def random_actions(text):
    return np.random.default_rng(0).uniform(-1, 1, (12, mujoco.MjModel.from_xml_string(text).nu))


@settings(max_examples=8)
@given(models(), st.integers(1, 4))
def test_the_c_engine_steps_any_model_as_mujoco_does(text, substeps):
    np.testing.assert_allclose(*both(text, random_actions(text), substeps), atol=1e-4)


@pytest.mark.long
@settings(max_examples=6)
@given(models(histories=False))
def test_mjx_steps_any_model_as_mujoco_does_or_refuses_for_a_reason(text):
    actuators = text.partition("<actuator>")[2]
    if lacked := [name for name in ("damping", "armature") if name in actuators]:
        with pytest.raises(ValueError, match=f"({'|'.join(lacked)}) of actuator"):
            task_of(text, physics="mjx")
    else:
        np.testing.assert_allclose(*both(text, random_actions(text), physics="mjx"), atol=2e-3)
