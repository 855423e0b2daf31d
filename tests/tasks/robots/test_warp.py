"""MuJoCo Warp against the C engine. Its kernels take minutes to compile for a CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax.core.dynamics import separate
from rcjax.engine import host_faults
from rcjax.interop import mjx as libraries
from rcjax.tasks import environments
from rcjax.tasks.robots import model, warp_engine
from tests.tasks.robots.test_physics import pendulum, puck, task_of

KEY = jax.random.key(0)
VARIANTS = "speed=1", "speed=0.6,mass=2,gravity=3,friction=0.5"


def play(names, steps, count=3):
    """Observations, with an inner vmap over episodes and an outer one over variants."""
    tasks = [rcjax.make_task(name) if isinstance(name, str) else name for name in names]
    (dynamics, *others), params = zip(*map(separate, tasks), strict=True)
    assert all(other == dynamics for other in others)

    def episode(key, params):
        def step(state, action):
            return dynamics.step(key, state, action, params)[:2]

        actions = jax.random.uniform(key, (steps, *tasks[0].action_space.shape), minval=-1)
        return jax.lax.scan(step, dynamics.reset(key, params)[0], actions)[1]

    keys = jnp.stack([jax.random.split(KEY, count)] * len(tasks))
    program = jax.jit(jax.vmap(jax.vmap(episode, (0, None))))
    return host_faults.run(program, keys, jax.tree.map(lambda *x: np.stack(x), *params))


def test_a_missing_warp_is_named(monkeypatch):
    monkeypatch.setattr(libraries.mjx_warp, "WARP_INSTALLED", False)
    with pytest.raises(ValueError, match="extra `warp`, or use physics=mjx"):
        rcjax.make_task("hopper,physics=warp")


@pytest.mark.parametrize(("file", "room"), [("walker2d.xml", (14, 62)), ("ant.xml", (26, 112))])
def test_a_robot_has_room_for_all_that_can_touch(file, room):
    assert warp_engine.room(model.from_gymnasium(file)) == room


def test_any_nesting_of_vmaps_becomes_one_batch_of_the_right_worlds():
    counts = []

    def world(count, mass, push, shared):
        counts.append(count)
        return push / mass + shared, 0

    step = warp_engine.flattened(world, None, "", "")
    masses, pushes = jnp.array([1.0, 2.0]), jnp.array([2.0, 4.0, 6.0])
    nested = jax.vmap(jax.vmap(step, (None, 0, None)), (0, None, None))
    assert nested(masses, pushes, 10.0).tolist() == [[12, 14, 16], [11, 12, 13]]
    assert counts[-1] == 6


@pytest.mark.parametrize(
    ("flag", "advice"),
    [
        ("HFIELD", "fewer rows and columns"),
        ("CONTACT_MATCH", "contact_sensor_maxmatch"),
        ("EPA_HORIZON", "simplify their meshes"),
        ("NEFC", "more room"),
    ],
)
def test_each_overflow_has_its_own_cure(flag, advice):
    lost = int(libraries.mjx_warp.mjwp_types.OverflowType[flag])
    step = warp_engine.flattened(lambda _, x: (x, lost), None, "more room", "physics=c")
    with pytest.raises(ValueError, match=f"{advice}.*physics=c") as raised:
        host_faults.run(step, 1.0)
    assert ("more room" in str(raised.value)) == (flag == "NEFC")


def test_any_kind_of_sensor_is_traced_and_mjx_is_left_as_it_was():
    from mujoco.mjx.warp import ffi

    theirs, clocked = ffi.jax_callable_variadic_tuple, model.load(pendulum(sensor="<clock/>"))
    engine = warp_engine.Engine(clocked, 1, False)
    state = model.State(*(np.zeros(size, "f") for size in (1, 1, 0, 1)))
    assert jax.eval_shape(engine.step, state, state.qpos, engine.params).sensordata.shape == (1,)
    assert ffi.jax_callable_variadic_tuple is theirs


def test_no_early_stage_of_rk4_can_run_out_of_room():
    def room(option):
        text = puck(option=option).replace("<world", '<size nconmax="1" njmax="2"/><world')
        return warp_engine.room(model.load(text))

    assert (room(""), room('integrator="RK4"')) == ((1, 2), (2, 8))


def test_playground_is_in_mjxs_jax_on_a_gpu_too(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(warp_engine.library(), "is_cuda_available", lambda: True)
    environment, _ = environments.LIBRARIES["playground"]("CartpoleBalance", {})
    assert environment.mjx_model.impl == libraries.mjx.Impl.JAX


@pytest.mark.long
def test_variants_in_one_program_each_step_as_in_the_c_engine(capfd):
    ours, right = (play([f"walker2d,physics={p},{v}" for v in VARIANTS], 15) for p in ("warp", "c"))
    assert np.abs(right[0] - right[1]).max() > 1
    np.testing.assert_allclose(ours, right, atol=2e-3)
    assert not capfd.readouterr().out


@pytest.mark.long
def test_a_task_in_warp_is_known_by_its_settings_and_shares_a_gpu(accelerated):
    texts = puck(), puck(), puck(option='iterations="50"')
    one, same, other = (separate(task_of(text, physics="warp"))[0] for text in texts)
    assert one == same != other
    assert (one.costly, one.one_per_device, one.opaque) == (True, False, False)


@pytest.mark.long
@pytest.mark.parametrize(("size", "flag"), [('njmax="2"', "NEFC"), ('nconmax="1"', "PHASE")])
def test_running_out_of_room_is_an_error(size, flag):
    text = (
        puck().replace("<worldbody>", f"<size {size}/><worldbody>").replace("0 0 0.3", "0 0 0.09")
    )
    text = text.replace("</body>", '<geom size="0.1" pos="0.3 0 0"/></body>')
    with pytest.raises(ValueError, match=f"ran out of room .*{flag}.*<size nconmax"):
        task_of(text, physics="warp")


@pytest.mark.long
def test_check_holds_warp_to_mujoco(monkeypatch):
    tip = '<framepos objtype="site" objname="tip"/><clock/>'
    task = task_of(pendulum(sensor=tip), physics="warp", horizon=10)
    checkup = rcjax.check(task)
    assert ("Warp" in checkup.checks, checkup.findings) == (True, [])

    converted = warp_engine.converted
    weightless = {"opt.gravity": jnp.zeros(3)}
    monkeypatch.setattr(warp_engine, "converted", lambda m: converted(m).tree_replace(weightless))
    assert [(each["check"], each["level"]) for each in rcjax.check(task).findings] == [
        ("Warp", "error")
    ]


@pytest.mark.long
def test_playgrounds_default_configuration_steps_as_mjxs_jax_does():
    from mujoco_playground import registry

    ours = play(
        ["playground/CheetahRun,impl=warp", rcjax.make_task(registry.load("CheetahRun"))], 5
    )
    np.testing.assert_allclose(ours[:1], play(["playground/CheetahRun,impl=jax"], 5), atol=1e-2)


@pytest.mark.long
def test_a_randomised_playground_environment_has_its_own_model_in_each_world():
    from mujoco_playground import registry, wrapper

    def two_gravities(model):
        axes = jax.tree.map(lambda _: None, model).tree_replace({"opt.gravity": 0})
        return model.tree_replace({"opt.gravity": jnp.array([[0, 0, -9.0], [0, 0, -900]])}), axes

    def randomised(impl):
        environment = registry.load("CartpoleBalance", config_overrides={"impl": impl})
        return rcjax.make_task(
            wrapper.wrap_for_brax_training(environment, randomization_fn=two_gravities)
        )

    ours, right = (play([randomised(impl)] * 2, 5, count=6) for impl in ("warp", "jax"))
    np.testing.assert_allclose(ours, right, atol=1e-3)


@pytest.mark.long
def test_playground_runs_out_of_room_with_an_error():
    with pytest.raises(ValueError, match=r"ran out of room .*naconmax"):
        play(["playground/CheetahRun,impl=warp,naconmax=1"], 5)
