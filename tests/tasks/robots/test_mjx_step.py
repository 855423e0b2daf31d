"""The stages that rcjax puts in place of MJX's own, against MuJoCo's C engine."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec

from rcjax import make_task
from rcjax.core.dynamics import separate
from rcjax.engine import compiler
from rcjax.interop.mjx import mjx
from rcjax.tasks.robots import algebra, mjx_engine, mjx_step, newton, scalars, tree
from rcjax.tasks.robots.model import State
from tests.tasks.robots.test_physics import pendulum, task_of

# Every kind of joint, several in a body, bodies with none, two trees, and each kind of constraint.
ZOO = """<mujoco><compiler angle="radian"/><option timestep="0.004" {option}/>
<default><joint damping="0.1" armature="0.02"/><geom contype="0" conaffinity="1"/></default>
<worldbody><geom type="plane" size="3 3 1" contype="1" euler="0.1 0.05 0"/>
<body name="marker" mocap="true" pos="1 0 0.5" euler="0.3 0 0"><site name="mark"/></body>
<body pos="0 0 0.2"><freejoint/><geom size="0.15" condim="6"/><site name="imu" euler="0 1 0"/>
  <body pos="0.2 0 0" euler="0.2 0.3 0" gravcomp="0.5">
    <joint name="ball" type="ball" pos="-0.05 0 0" range="0 0.5" stiffness="1"/>
    <geom type="capsule" fromto="0 0 0 0.05 0.02 -0.2" size="0.03"/>
    <body pos="0 0.1 0"><geom size="0.04" condim="1"/></body></body>
  <body pos="-0.2 0 0"><joint name="a" axis="0 1 1" pos="0 0 0.1" range="-0.2 0.4" ref="0.1"/>
    <joint name="b" type="slide" axis="1 0 0" frictionloss="0.5" stiffness="50"/>
    <geom type="capsule" fromto="0 0 0 0 0.1 -0.15" size="0.03" condim="4"/></body></body>
<body name="arm" pos="1 0 0.5"><joint name="c" axis="1 0 0"/><joint name="d" axis="0 1 0"/>
  <geom size="0.05" pos="0 0 -0.2"/><site name="hand" pos="0 0 -0.2"/></body></worldbody>
<tendon><spatial name="cord" stiffness="5" range="0 0.99">
  <site site="hand"/><site site="imu"/></spatial></tendon>
<equality><joint joint1="c" joint2="d"/></equality>
<actuator><motor joint="a" gear="2"/><motor joint="ball" gear="0 1 0"/><motor tendon="cord"/>
  <general joint="d" dyntype="filter" dynprm="0.05"/><velocity joint="b" kv="2"/></actuator>
<sensor><accelerometer site="imu"/><gyro site="imu"/><subtreecom body="arm"/><clock/>
  <framequat objtype="site" objname="imu" reftype="site" refname="mark"/></sensor></mujoco>"""


def jit(function):
    return jax.jit(function, compiler_options=compiler.options())


def moments(model, count=40):
    """MuJoCo after a forward pass, all through a tumble, at states that a float32 holds."""
    data, generator = mujoco.MjData(model), np.random.default_rng(0)
    data.qvel[:] = generator.normal(0, 2, model.nv)
    for _ in range(count):
        data.ctrl[:] = generator.uniform(-1, 1, model.nu).astype("f")
        mujoco.mj_step(model, data, 5)
        now = mujoco.MjData(model)
        now.qpos, now.qvel, now.act, now.ctrl = map(
            np.float32, (data.qpos, data.qvel, data.act, data.ctrl)
        )
        mujoco.mj_forward(model, now)
        yield now


def test_the_passes_over_the_tree_are_mujocos():
    model = mujoco.MjModel.from_xml_string(ZOO.format(option=""))
    *_, right = moments(model, 5)
    ours = jit(lambda m, d: tree.dynamics(m, tree.kinematics(m, d)))(
        mjx_engine.converted(model), mjx.make_data(model).replace(qpos=right.qpos, qvel=right.qvel)
    )
    poses = "xpos xquat xmat xipos ximat xanchor xaxis geom_xpos geom_xmat site_xpos site_xmat"
    for name in f"{poses} subtree_com cdof cvel cdof_dot qfrc_bias cinert".split():
        value = getattr(ours._impl if name == "cinert" else ours, name).ravel()
        np.testing.assert_allclose(value, getattr(right, name).ravel(), 1e-5, 1e-5, err_msg=name)
    mass = np.zeros((model.nv, model.nv))
    for row, unit in zip(mass, np.eye(model.nv), strict=True):
        mujoco.mj_mulM(model, right, row, unit)
    np.testing.assert_allclose(ours._impl.M, mass, atol=1e-5)


@pytest.mark.parametrize("size", [1, 7, algebra.MAX_ELIMINATED + 1])
def test_a_system_is_solved_as_by_numpy(size):
    root, vector = np.split(np.random.default_rng(0).normal(size=(size + 1, size)), [size])
    matrix = root @ root.T + np.eye(size)
    ours = jit(algebra.solve)(matrix, vector[0])
    np.testing.assert_allclose(ours, np.linalg.solve(matrix, vector[0]), atol=1e-5)


def test_a_line_search_ends_at_the_least_cost_on_its_line():
    generator, kinds = np.random.default_rng(1), np.arange(30) % 3
    low, high = np.array([-np.inf, -0.5, 0])[kinds], np.array([np.inf, 0.5, np.inf])[kinds]
    jacobian, reference = generator.normal(size=(30, 4)), generator.normal(size=30)
    problem = newton._Problem(jnp.eye(4), 1.0, jacobian, reference, 1.0 + 4 * kinds, low, high)

    def costs(start):
        end = newton._improved(problem, start, two_sided=True)[0]
        line = start + np.linspace(0, 2, 201)[:, None] * (end - start)
        return jax.vmap(problem.cost, (0, None))(line, jnp.ones(4))

    assert jit(jax.vmap(costs))(generator.normal(size=(20, 4))).argmin(1).tolist() == [100] * 20


def test_friction_lies_along_a_capsule_however_steep_and_mjx_itself_is_unchanged():
    leans = ("0 0 0", "5 10 0", "70 20 0")
    bodies = "".join(
        f'<body pos="{x} 0 0" euler="{lean}"><joint/><geom type="capsule" size="0.1 0.3"/></body>'
        for x, lean in enumerate(leans)
    )
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><worldbody><geom type="plane" size="9 9 1"/>{bodies}</worldbody></mujoco>'
    )
    mujoco.mj_forward(model, right := mujoco.MjData(model))

    def frames(m, d):
        d = mjx.collision(m, tree.kinematics(m, d))
        return d._impl.contact, mjx_step._along_capsules(m, d)._impl.contact

    theirs, ours = jit(frames)(mjx_engine.converted(model), mjx.make_data(model))
    assert {*right.contact.geom[:, 1]} == {1, 2, 3}
    for pair, frame in zip(right.contact.geom, right.contact.frame, strict=True):
        row = (ours.geom == pair).all(1).argmax()
        np.testing.assert_allclose(ours.frame[row].ravel(), frame, atol=1e-5)
        assert np.allclose(theirs.frame[row].ravel(), frame, atol=1e-5) == (pair[1] == 3)


def stepped_by_both(model, datas):
    """One step from each of `datas`, which MuJoCo then takes in place."""
    names = "qpos", "qvel", "act", "sensordata", "ctrl"
    *state, control = (np.float32([getattr(d, name) for d in datas]) for name in names)
    engine = mjx_engine.Engine(model, 1, False)
    for data in datas:
        mujoco.mj_step(model, data)
    return jit(jax.vmap(engine.step, (0, 0, None)))(State(*state), control, engine.params)


def test_a_capsule_that_stands_square_on_any_wall_sticks():
    normals = "1 0 0", "-1 0 0", "0 1 0", "1 1 0"
    scenes = "".join(
        f"""<frame zaxis="{normal}"><geom type="plane" size="9 9 1" contype="{2**i}"
        conaffinity="0"/><body pos="0 0 0.149"><joint type="slide" axis="0 0 1"/>
        <joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/>
        <geom type="capsule" size="0.05 0.1" contype="0" conaffinity="{2**i}"/></body></frame>"""
        for i, normal in enumerate(normals)
    )
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><option gravity="0 0 0"/><worldbody>{scenes}</worldbody></mujoco>'
    )
    data = mujoco.MjData(model)
    data.qvel[:] = np.tile([-0.5, 0.1, 0.1], len(normals))
    ours = stepped_by_both(model, [data]).qvel[0]
    assert (data.qvel.reshape(-1, 3)[:, 1:] < 0.09).all()
    np.testing.assert_allclose(ours, data.qvel, atol=1e-4)


# Servos that are held by each kind of limit, a muscle, and a loose body that spins.
SERVOS = """<mujoco><option integrator="implicitfast" timestep="0.004"/>
<default><geom size="0.1" contype="0" conaffinity="0"/><joint armature="0.1"/>
<position kp="500" kv="30"/></default><worldbody>
<body><joint name="a"/><geom/></body>
<body><joint name="b" actuatorfrcrange="-10 10"/><geom/></body>
<body><joint name="c"/><geom/></body><body><joint name="d"/><geom/></body>
<body><freejoint/><geom type="box" size="0.1 0.2 0.4" pos="0.1 0 0"/></body></worldbody>
<tendon><fixed name="t" actuatorfrclimited="true" actuatorfrcrange="-10 10">
<joint joint="c" coef="1"/></fixed></tendon>
<actuator><position joint="a" forcerange="-10 10"/><position joint="b"/><position tendon="t"/>
<muscle joint="d" lengthrange="-2 2" force="500"/></actuator></mujoco>"""


def test_implicit_steps_are_mujocos_whether_or_not_a_servo_is_saturated():
    model = mujoco.MjModel.from_xml_string(SERVOS)
    datas = [*moments(model)]
    saturated = np.array([abs(data.qfrc_actuator[:3]) > 9.99 for data in datas])
    assert saturated.any(0).all()
    assert not saturated.all(0).any()
    ours = stepped_by_both(model, datas)
    np.testing.assert_allclose(ours.qvel, [data.qvel for data in datas], atol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "option",
    ["", 'integrator="RK4"', 'integrator="implicitfast"', 'cone="elliptic"', 'solver="CG"'],
)
def test_a_model_of_many_features_steps_as_in_mujoco(option):
    text = ZOO.format(option=option)
    model = mujoco.MjModel.from_xml_string(
        text.replace(' condim="1"', "") if "cone" in option else text
    )
    datas = [*moments(model)]
    met = {mujoco.mjtConstraint(kind).name[8:] for data in datas for kind in data.efc_type}
    assert {"EQUALITY", "FRICTION_DOF", "LIMIT_JOINT", "LIMIT_TENDON"} <= met
    assert max(data.ncon for data in datas) > 1
    names = "qpos", "qvel", "act", "sensordata"
    ours = stepped_by_both(model, datas)
    # These go to MJX's own solver, which stops further from the answer in float32.
    factor = 10 if option.startswith(("cone", "solver")) else 1
    for name, allowed in zip(names, factor * np.array([1e-5, 1e-3, 1e-6, 2e-2]), strict=True):
        right = [getattr(data, name) for data in datas]
        np.testing.assert_allclose(getattr(ours, name), right, atol=allowed, err_msg=name)


@pytest.mark.parametrize(
    "name", ["cartpole-up", "walker2d,speed=1", pytest.param("ant", marks=pytest.mark.slow)]
)
def test_a_task_is_built_in_a_trace_and_steps_in_a_shard_map(name):
    mesh, split = Mesh(np.array(jax.devices()[:1]), ("worlds",)), PartitionSpec("worlds")

    def play(keys):
        with jax.core.eval_context():
            task = make_task(f"{name},physics=mjx")
            dynamics, params = separate(task)

        def one(key):
            action = np.zeros(task.action_space.shape, "f" if task.action_space.shape else "i")
            return dynamics.step(key, dynamics.reset(key, params)[0], action, params)[2]

        return jax.shard_map(jax.vmap(one), mesh=mesh, in_specs=split, out_specs=split)(keys)

    assert jax.eval_shape(play, jax.random.split(jax.random.key(0), 3)).shape == (3,)


@pytest.mark.slow
def test_a_users_model_is_checked_while_the_caller_traces():
    def build(x):
        with jax.core.eval_context(), pytest.raises(ValueError, match="ignores the damping"):
            task_of(pendulum(motor='damping="5"'), physics="mjx")
        return x

    jax.eval_shape(build, 0.0)


def test_a_function_that_is_written_out_keeps_its_values_and_loses_its_zeros():
    def function(x):
        picked = x[np.array([2, 0, 9])] + x.at[np.array([1, 7])].get(mode="fill", fill_value=4)[1]
        spread = jnp.zeros((3, 3)).at[np.array([0, 0, 2, 5]), 1].add(jnp.append(picked, 1.0))
        product = jnp.einsum("ij,kj->ki", spread, jnp.tile(x, (2, 1)))
        return product.sum(), jnp.where(x[0] > 1, product[1, 1], jnp.insert(x, 1, 5.0)[1])

    short = scalars.written_out(function, np.zeros(3, "f"))
    for x in np.float32([[0.5, 2, 3], [1.5, -1, 7]]):
        np.testing.assert_allclose(jit(short)(x), jit(function)(x), rtol=1e-6)
    assert len(jax.make_jaxpr(short)(x).eqns) < 25


def test_a_function_that_was_kept_is_not_traced_again(tmp_path):
    def written(function):
        short = scalars.written_out(function, np.zeros(2, "f"), kept=tmp_path / "kept.json")
        return jit(short)(np.float32([3, 5]))

    assert written(lambda x: (x[0] * x[1] + 0.5, 0 * x[0])) == (15.5, 0)
    assert written(lambda x: (x[0], x[1])) == (15.5, 0)
    (tmp_path / "kept.json").write_text('{"given": [')
    assert written(lambda x: (x[0], x[1])) == (3, 5)


def test_a_function_with_an_unknown_operation_stays_as_it_is():
    for function in (lambda x: jnp.tanh(x[0]), lambda x: x[x[1].astype(int)]):
        x = jnp.array([0.5, 0.0])
        assert scalars.written_out(function, x)(x) == function(x)
