import os
import secrets

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv

import rcjax
from rcjax.core.dynamics import separate
from rcjax.core.episodes import Episodes, collect
from rcjax.core.seeds import Seed
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.recording import record
from rcjax.interop.gymnasium import task as gym_task
from rcjax.interop.gymnasium import workers
from rcjax.verbs.check import verb as check
from tests import probes
from tests.policies.test_importing import graph, op


class Walk(gymnasium.Env):
    """A noisy walk of 30 steps, which can be made to misbehave at its fifth, once in a run."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2, start=-1)

    def __init__(self, gain=1.0, fault=None):
        self.gain, self.fault = gain, fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=secrets.randbits(32) if self.fault == "entropy" else seed)
        self.place, self.time = self.np_random.normal(), 0
        return np.float32([self.place]), {}

    def step(self, action):
        self.time += 1
        self.place += self.gain * (2 * action + 1) + self.np_random.normal()
        if self.time == 5 and self.fault in ("raises", "dies") and self.np_random_seed > 2**20:
            if self.fault == "dies":
                os._exit(7)
            raise RuntimeError("the floor gave way")
        return np.float32([self.place]), 1.0, abs(self.place) > 9, False, {}


def walk(gain=1.0, fault=None):
    return gymnasium.wrappers.TimeLimit(Walk(gain, fault), 30)


@pytest.fixture
def in_workers(monkeypatch):
    monkeypatch.setattr(gym_task, "WORKER_STEP_SECONDS", 0)
    monkeypatch.setattr(gym_task, "WORKER_JOB_SECONDS", -1)
    monkeypatch.setattr(gym_task.limits, "cores", lambda: 2)
    yield
    workers.stop()


def returns(task):
    environment, policy = probes.ready(task)
    return evaluation.returns(environment, [policy], 1, Seed.of())


@pytest.mark.parametrize(
    ("name", "options", "action"),
    [
        ("Pendulum-v1", {"g": 12}, np.float32([1.5])),
        ("FrozenLake-v1", {}, np.int32(1)),
        ("CartPole-v1", {}, np.int32(1)),
    ],
)
def test_steps_are_gymnasiums_also_from_a_state_that_was_left_behind(name, options, action):
    text = "".join(f",{key}={value}" for key, value in options.items())
    dynamics, params = separate(rcjax.make_task(f"gym/{name.lower()}{text}"))
    key, plain = jax.random.key(0), gymnasium.make(name, **options)
    state, seen = dynamics.reset(key, params)
    np.testing.assert_array_equal(seen, plain.reset(seed=int(state.seed))[0])
    ended = False
    while not ended:
        wanted, paid, terminated, truncated, _ = plain.step(action)
        for _ in ("live", "played again"):
            following, seen, reward, fell = dynamics.step(key, state, action, params)
            np.testing.assert_array_equal(seen, wanted)
            assert (reward, fell) == (np.float32(paid), terminated)
        state, ended = following, terminated or truncated
    assert state.elapsed == 200 or terminated


@pytest.mark.slow
def test_workers_and_a_fresh_start_give_the_same_episodes(request):
    def steps():
        environment, policy = probes.ready(rcjax.make_task(f"{__file__}:walk"))
        return record([(environment, policy)], Seed.of(), explores=True, steps=40)[0]

    here = steps()
    request.getfixturevalue("in_workers")
    jax.tree.map(np.testing.assert_array_equal, steps(), here)
    assert len(workers._workers) == 2
    assert 1 < here["ended"].sum(0).mean() < 3


@pytest.mark.parametrize(
    ("fault", "apart", "cause"),
    [
        ("raises", False, "RuntimeError: the floor gave way"),
        ("raises", True, "RuntimeError: the floor gave way"),
        ("dies", True, "worker process died with status 7"),
    ],
)
def test_a_fault_names_the_environment_and_leaves_no_process(fault, apart, cause, request):
    if apart:
        request.getfixturevalue("in_workers")
    task, before = rcjax.make_task(f"{__file__}:walk,fault={fault}"), psutil.Process().children()
    with pytest.raises(ValueError, match=f"the environment Walk failed: .*{cause}"):
        returns(task)
    assert {*psutil.Process().children()} <= {*before}  # another test's may have ended
    assert np.isfinite(returns(rcjax.make_task(walk()))).all()


@pytest.mark.slow
def test_a_file_that_was_edited_since_its_task_was_made_stays_out_of_workers(tmp_path, in_workers):
    source = "from tests.interop.test_gym import walk\nmake = lambda: walk({})"
    (file := tmp_path / "rig.py").write_text(source.format(1.0))
    task = rcjax.make_task(f"{file}:make")
    file.write_text(source.format(3.0))
    np.testing.assert_array_equal(returns(task), returns(rcjax.make_task(walk())))


def test_the_vector_implementation_gives_the_plain_ones_episodes(monkeypatch):
    def steps(task):
        return record([probes.ready(task)], Seed.of(), explores=True, environments=5, steps=100)[0]

    plain = steps(rcjax.make_task(gymnasium.make("CartPole-v1", sutton_barto_reward=True)))
    task = rcjax.make_task("gym/CartPole-v1,sutton_barto_reward=true")
    monkeypatch.delattr(CartPoleEnv, "step")
    jax.tree.map(np.testing.assert_array_equal, steps(task), plain)
    assert plain["reward"].sum() == -plain["ended"].sum() < -10


def test_a_vector_implementation_that_disagrees_is_not_used(monkeypatch):
    step = CartPoleEnv.step
    monkeypatch.setattr(CartPoleEnv, "step", lambda self, action: step(self, 0))
    assert returns(rcjax.make_task("gym/CartPole-v1")).max() < 12


@pytest.mark.parametrize(("steps", "shown", "played"), [(1, 1, 1), (10, 3, 2)])
def test_starts_are_drawn_only_when_an_episode_has_ended(steps, shown, played):
    resets = []

    class Counted(Walk):
        def reset(self, **options):
            resets.append(None)
            return super().reset(**options)

    environment, policy = probes.ready(rcjax.environment_task(lambda: Counted(0.0), horizon=5))
    resets.clear()
    record([(environment, policy)], Seed.of(), explores=True, environments=4, steps=steps)
    assert len(resets) == 4 * (shown + played)


def test_episodes_that_end_in_turn_take_their_starts_from_one_draw():
    seeds = []

    class Counted(Walk):
        def reset(self, *, seed=None, **options):
            seeds.append(seed)
            return super().reset(seed=seed, **options)

    environment, policy = probes.ready(rcjax.environment_task(lambda: Counted(0.0), horizon=4))

    @jax.jit
    def ends(key):
        episodes = Episodes.start(environment, policy, key, 4).replace(elapsed=jnp.arange(4))
        return collect(environment, policy, episodes, jax.random.fold_in(key, 1), 8)[1].ended

    seeds.clear()
    assert np.asarray(ends(Seed.of().key())).sum(1).tolist() == [1] * 8
    # The first starts, and one draw for each round of four ends. A new copy is reset with 0.
    assert len(set(seeds) - {0}) == 3 * 4


def test_a_copy_is_of_the_environment_as_it_was_given():
    changed, gains = walk(), [1.0]
    kept, late = rcjax.make_task(changed), rcjax.environment_task(lambda: walk(gains[0] + 0.5))
    changed.unwrapped.gain = gains[0] = 9.0
    np.testing.assert_array_equal(returns(kept), returns(rcjax.make_task(walk())))
    with pytest.raises(ValueError, match="copies act unlike each other"):
        returns(late)


def test_an_environment_that_cannot_be_seeded_still_goes_on_from_the_start_that_was_seen():
    class Still(Walk):
        def step(self, action):
            return np.float32([self.place]), 0.0, False, False, {}

    dynamics, params = separate(rcjax.environment_task(Still(fault="entropy"), horizon=30))
    state, first = dynamics.reset(key := jax.random.key(0), params)
    assert dynamics.step(key, state, np.int32(0), params)[1] == first


def test_check_says_when_episodes_do_not_repeat(monkeypatch):
    monkeypatch.setattr(check, "_speed", lambda *_: 1)
    assert rcjax.check(walk()).passed
    [finding] = rcjax.check(walk(fault="entropy")).findings
    assert "draw from self.np_random" in finding["message"]


def test_check_gives_advice_for_gymnasium_where_copies_meet_only_late(monkeypatch):
    monkeypatch.setattr(check, "_speed", lambda *_: 1)
    crowd = {"steps": 0}

    class Crowded(Walk):
        def step(self, action):
            crowd["steps"] += self.place > 0 and self.time == 204
            return np.float32([self.place]), self.paid(), False, False, {}

        def paid(self):
            self.time += 1
            crowd["steps"] *= self.time > 1
            return float(crowd["steps"] if self.time == 210 else 0)

    findings = rcjax.check(rcjax.environment_task(lambda: Crowded(), horizon=210)).findings
    [message] = [each["message"] for each in findings if each["check"] == "vmap"]
    assert "give each copy its own simulator" in message


def with_spaces(observations, actions):
    class Echo(gymnasium.Env):
        observation_space, action_space = observations, actions

        def reset(self, *, seed=None, options=None):
            observations.seed(0)
            return observations.sample(), {}

        def step(self, action):
            assert actions.contains(action)
            return self.reset()[0], spaces.flatten(actions, action)[-1], False, False, {}

    return gymnasium.wrappers.TimeLimit(Echo(), 3)


UNIT = spaces.Box(0, 1, (2,))


@pytest.mark.parametrize(
    ("actions", "space", "last"),
    [
        (spaces.MultiDiscrete([2, 3]), rcjax.Discrete(6), np.int32(5)),
        (spaces.MultiBinary(2), rcjax.Discrete(4), np.int32(1)),
        (spaces.Dict(a=UNIT, b=UNIT), rcjax.Box(np.zeros(4), 1), np.float32([0, 0, 0, 1])),
    ],
)
def test_other_spaces_are_flattened(actions, space, last):
    task = rcjax.make_task(with_spaces(spaces.Tuple([UNIT, spaces.Discrete(3)]), actions))
    assert (task.observation_space.shape, task.action_space) == ((5,), space)
    dynamics, params = separate(task)
    state = dynamics.reset(key := jax.random.key(0), params)[0]
    assert dynamics.step(key, state, last, params)[2] == 1


class Orders(spaces.Space):
    def sample(self):
        return "go"


@pytest.mark.parametrize(
    ("seen", "entry", "kept"),
    [
        (spaces.Dict(view=UNIT, orders=Orders()), "'orders' (Orders)", ["view"]),
        (spaces.Tuple([spaces.Sequence(UNIT), UNIT]), "0 (Sequence)", [1]),
        (spaces.Dict(a=UNIT, b=spaces.Dict(c=Orders())), "'b' (Dict of Orders)", ["a"]),
        (spaces.Dict(a=UNIT, image=spaces.Box(0, 1, (64, 64))), "'image' (Box of float32)", ["a"]),
    ],
)
def test_an_entry_that_is_no_numbers_is_named_with_the_wrapper_that_drops_it(seen, entry, kept):
    with pytest.raises(ValueError, match="observations") as refusal:
        rcjax.make_task(environment := with_spaces(seen, UNIT))
    assert entry in str(refusal.value)
    assert f"gymnasium.wrappers.FilterObservation(env, {kept})" in str(refusal.value)
    filtered = gymnasium.wrappers.FilterObservation(environment, kept)
    assert rcjax.make_task(filtered).observation_space.shape == (2,)


def test_text_alone_is_refused_until_it_is_turned_into_numbers():
    with pytest.raises(ValueError, match=r"observations are a Orders.*TransformObservation"):
        rcjax.make_task(environment := with_spaces(Orders(), UNIT))
    numbered = gymnasium.wrappers.TransformObservation(environment, len, spaces.Discrete(3))
    assert rcjax.make_task(numbered).observation_space == rcjax.Discrete(3)


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (lambda: "gym/CartPol-v1", "Did you mean: `CartPole`"),
        (lambda: "gym/Pendulum-v1,gravity=3", "gravity"),
        (lambda: "gym/LunarLander-v3", "pip install"),
        (lambda: with_spaces(spaces.Sequence(UNIT), UNIT), "Sequence, which has no fixed size"),
        (
            lambda: with_spaces(UNIT, spaces.Tuple([UNIT, spaces.Discrete(2)])),
            "actions are a Tuple",
        ),
    ],
)
def test_bad_input_names_its_cause(build, advice):
    with pytest.raises(ValueError, match=advice):
        rcjax.make_task(build())


@pytest.mark.parametrize(
    "actions", [spaces.MultiDiscrete([2, 2]), spaces.MultiBinary(2), spaces.MultiDiscrete([3, 1])]
)
def test_a_graph_may_give_the_logits_of_each_choice(actions, tmp_path):
    task = rcjax.make_task(with_spaces(spaces.Box(-1, 1, (4,)), actions))
    path, logits = graph(tmp_path / "policy.onnx", op("Abs", "x")), np.float32([0, 0.9, 0, 0.5])
    counts = getattr(actions, "nvec", (2, 2))
    expected = [each.argmax() for each in np.split(logits, [counts[0]])]
    chosen = rcjax.import_policy(f"{path},logits=each", task)(logits)
    assert [*np.unravel_index(int(chosen), counts)] == expected


def test_four_logits_for_two_choices_of_two_are_ambiguous(tmp_path):
    task = rcjax.make_task(with_spaces(spaces.Box(-1, 1, (4,)), spaces.MultiDiscrete([2, 2])))
    path = graph(tmp_path / "policy.onnx", op("Abs", "x"))
    with pytest.raises(ValueError, match=r"logits=each.*logits=all"):
        rcjax.import_policy(path, task)
    assert rcjax.import_policy(f"{path},logits=all", task)(np.float32([0, 0.9, 0, 0.5])) == 1
