import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

import rcjax
from rcjax.core.dynamics import separate


@struct.dataclass
class State:
    obs: dict
    reward: float
    done: float
    info: dict


class Slider:
    """Playground's interface: observations by key, and a step that changes `info` in place."""

    action_size = 1
    _config = types.SimpleNamespace(episode_length=6, action_repeat=2, impl="jax")

    def reset(self, rng):
        x = jax.random.uniform(rng, (1,))
        return State({"state": x, "privileged": -x}, 0.0, 0.0, {"steps": 0})

    def step(self, state, action):
        state.info["steps"] += 1
        x = state.obs["state"] + action
        return State({"state": x, "privileged": -x}, 1, x[0] > 2, state.info)


@struct.dataclass
class Params:
    gain: float = 1.0
    max_steps_in_episode: int = 3


@struct.dataclass
class Clock:
    time: int
    total: float


class Counter:
    """gymnax's interface before version 1, whose `done` includes the time limit."""

    default_params = Params()

    def reset_env(self, key, params):
        return jnp.zeros(2), Clock(0, 0.0)

    def step_env(self, key, state, action, params):
        state = Clock(state.time + 1, state.total + params.gain * action)
        done = (state.time >= params.max_steps_in_episode) | (state.total > 5)
        return jnp.array([state.time, state.total]), state, jnp.array([state.total]), done, {}

    def action_space(self, params):
        return types.SimpleNamespace(n=2)

    def observation_space(self, params):
        return types.SimpleNamespace(low=0, high=1, shape=(2,))


class Doubled:
    """As gymnax's wrappers do, it passes on what it does not define."""

    def __getattr__(self, name):
        return getattr(Counter(), name)


def steps_of(task, actions):
    dynamics, params = separate(task)
    state, _ = dynamics.reset(jax.random.key(3), params)
    outcomes = []
    for action in actions:
        state, *outcome = dynamics.step(jax.random.key(0), state, action, params)
        outcomes.append(outcome)
    return state, *map(np.array, zip(*outcomes, strict=True))


def native_brax(name):
    from brax import envs

    return envs.get_environment(name, backend="mjx")


def native_playground():
    from mujoco_playground import registry

    return registry.load("CartpoleBalance", config_overrides={"impl": "jax"})


@pytest.mark.parametrize(
    ("name", "native"),
    [
        ("brax/fast", lambda: native_brax("fast")),
        pytest.param("brax/reacher", lambda: native_brax("reacher"), marks=pytest.mark.long),
        pytest.param("Playground/cartpolebalance", native_playground, marks=pytest.mark.long),
    ],
)
def test_steps_are_those_of_the_library(name, native):
    task, environment = rcjax.make_task(name), native()
    shape = (20, environment.action_size)
    actions = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    _, observations, rewards, terminated = steps_of(task, actions)

    state, step = jax.jit(environment.reset)(jax.random.PRNGKey(3)), jax.jit(environment.step)
    for action, seen, reward, ended in zip(actions, observations, rewards, terminated, strict=True):
        state = step(jax.tree.map(lambda x: jnp.asarray(x, x.dtype), state), action)
        np.testing.assert_allclose(seen, state.obs, atol=1e-4)
        assert reward == pytest.approx(float(state.reward), abs=1e-5)
        assert ended == bool(state.done)
    assert task.horizon == 1000


def test_brax_training_wrappers_come_off_and_leave_their_time_limit():
    from brax import envs

    task = rcjax.make_task(envs.create("fast", episode_length=40, batch_size=8))
    assert (task.horizon, task.observation_space.shape) == (40, (2,))


def test_observations_are_chosen_by_key_and_actions_repeat():
    task = rcjax.environment_task(Slider(), observation="privileged+state")
    state, observations, rewards, terminated = steps_of(task, np.full((2, 1), 0.5, np.float32))
    start = float(jax.random.uniform(jax.random.key(3), (1,))[0])
    np.testing.assert_allclose(observations, np.outer([start + 1, start + 2], [-1, 1]), rtol=1e-6)
    assert (rewards.tolist(), terminated.tolist()) == ([2, 2], [False, True])
    assert (task.horizon, state.info["steps"]) == (3, 4)
    assert rcjax.make_task(Slider()).observation_space.shape == (1,)


@pytest.mark.parametrize(("gain", "ends"), [(1.0, [False] * 3), (3.0, [False, True])])
def test_the_time_limit_of_gymnax_is_no_termination(gain, ends):
    task = rcjax.environment_task(Counter(), params=Params(gain=gain))
    _, _, rewards, terminated = steps_of(task, np.ones(len(ends), np.int32))
    assert terminated.tolist() == ends
    assert rewards.tolist() == [gain * (step + 1) for step in range(len(ends))]
    assert (task.horizon, task.action_space) == (3, rcjax.Discrete(2))


def test_a_termination_at_the_time_limit_stays_one():
    task = rcjax.environment_task(Counter(), params=Params(gain=2.0))
    assert steps_of(task, np.ones(3, np.int32))[-1].tolist() == [False, False, True]


def test_since_version_1_gymnax_says_itself_what_a_termination_is():
    class Chain(Counter):
        def is_truncated(self, state, params):
            return state.time >= params.max_steps_in_episode

    assert steps_of(rcjax.make_task(Chain()), np.ones(3, np.int32))[-1].tolist() == [0, 0, 1]


@pytest.mark.parametrize("horizon", [None, 3, 9])
def test_a_float_parameter_of_gymnax_stays_a_float(horizon):
    class Bandit(Counter):
        default_params = Params(max_steps_in_episode=3.0)

        def observation_space(self, params):
            jax.lax.select(True, params.gain, params.max_steps_in_episode)
            return super().observation_space(params)

    task = rcjax.environment_task(Bandit(), params=Params(2, 3.0), horizon=horizon)
    assert (task.horizon, task.params) == (horizon or 3, Params(2.0, horizon or 3))


def test_a_whole_number_in_a_state_may_grow_by_fractions():
    class Odometer(Slider):
        _config = None

        def reset(self, rng):
            return State(jnp.zeros(2), 0, 0, {"travelled": 0, "before": 0})

        def step(self, state, action):
            info = {"travelled": state.info["travelled"] + 0.3, "before": state.info["travelled"]}
            return State(jnp.array([info["travelled"], state.info["before"]]), 0.5, 0, info)

    _, seen, rewards, _ = steps_of(rcjax.make_task(Odometer()), np.zeros((3, 1), np.float32))
    np.testing.assert_allclose(seen, [[0.3, 0], [0.6, 0], [0.9, 0.3]], rtol=1e-6)
    assert rewards.tolist() == [0.5] * 3


def randomized(library):
    """An environment whose reward is the mass of its model, of which there are three."""
    from brax.envs.wrappers import training
    from mujoco_playground import wrapper

    field = {"brax": "sys", "playground": "_mjx_model"}[library]

    class Scales(Slider):
        sys = _mjx_model = mjx_model = None
        unwrapped = property(lambda self: self)

        def step(self, state, action):
            model = getattr(self, field)
            return state.replace(reward=model["mass"] * model["gravity"])

    def three(_):
        return {"mass": np.array([1.0, 2, 3]), "gravity": 10.0}, {"mass": 0, "gravity": None}

    wrap = training.wrap if library == "brax" else wrapper.wrap_for_brax_training
    return wrap(Scales(), episode_length=50, randomization_fn=three)


@pytest.mark.parametrize("library", ["brax", "playground"])
def test_a_randomised_environment_draws_a_model_for_each_episode(library):
    task = rcjax.make_task(randomized(library))
    dynamics, params = separate(task)
    keys, action = jax.random.split(jax.random.key(0), 60), np.zeros(1, np.float32)
    states = jax.vmap(dynamics.reset, (0, None))(keys, params)[0]
    step = jax.vmap(dynamics.step, (0, 0, None, None))
    states, _, first, _ = step(keys, states, action, params)
    assert (task.horizon, {*first.tolist()}) == (50, {10, 20, 30})
    np.testing.assert_array_equal(step(keys[::-1], states, action, params)[2], first)


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (lambda: rcjax.environment_task(Slider(), observation="stat"), "did you mean state"),
        (lambda: rcjax.environment_task(Counter(), observation="x"), "leave out observation"),
        (lambda: rcjax.environment_task(Slider(), params=Params()), "only a gymnax"),
        (lambda: rcjax.make_task(Doubled()), "Doubled would have no effect"),
        (lambda: rcjax.make_task("arm.xml"), "mjcf_task"),
        (lambda: rcjax.environment_task(object()), "no environment"),
        (lambda: rcjax.make_task("brax/antt"), "did you mean ant"),
        (lambda: rcjax.make_task("playground/CartpoleBalance,ctrl_dx=1"), "did you mean ctrl_dt"),
    ],
)
def test_bad_input_names_its_cause(build, advice):
    with pytest.raises(ValueError, match=advice):
        build()


def test_a_fault_in_gymnax_itself_is_not_blamed_on_the_user():
    class Swaps(Counter):
        """As SimpleBandit does before version 1, it fills its state's fields in another order."""

        __module__ = "gymnax.environments"

        def reset_env(self, key, params):
            return jnp.zeros(2), Clock(jnp.zeros(2), 0.0)

        def step_env(self, key, state, action, params):
            return jnp.zeros(2), state, state.total[action], True, {}

    with pytest.raises(ValueError, match=r"gymnax's own step fails .*--upgrade gymnax"):
        rcjax.make_task(Swaps())
