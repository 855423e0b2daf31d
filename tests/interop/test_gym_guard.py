import functools
import gc
import itertools
import random
import secrets
import sys
import threading

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import wrappers

import rcjax
from rcjax.interop.gymnasium import guard, pool
from tests.gym_probes import Echo, earned, episodes, limited


def task(kind, *arguments):
    return rcjax.environment_task(lambda: limited(kind(*arguments)))


def shares(what, draw=Echo.draw):
    """A kind of Echo that keeps this attribute where all its copies do."""
    world = {}
    kept = property(lambda self: world[what], lambda self, value: world.update({what: value}))
    return type("Shared", (Echo,), {what: kept, "draw": draw})


class Late(Echo):
    """The place that it shares shows only after 100 steps."""

    world = [0.0]  # noqa: RUF012

    def step(self, action):
        seen, *rest = super().step(action)
        before, self.world[0] = self.world[0], self.shown
        return seen + before * (self.time > 100), *rest


def on_a_descriptor(file):
    """Its simulator is outside Python, and its sensor has noise that nothing can seed."""

    class Outside(Echo):
        def reset(self, **options):
            super().reset(**options)
            return self.moved(0.0), {}

        def step(self, action):
            file.seek(0)
            return self.moved(float(file.read()) + action[0]), 0.0, False, False, {}

        def moved(self, place):
            file.seek(0)
            file.write(f"{place:30.9f}")
            return np.float32([place + secrets.randbelow(1000) / 1e6])

    return Outside


def entropy(self):
    return np.random.default_rng().uniform(-1, 1)


@pytest.mark.parametrize(
    "kind",
    [
        shares("shown"),
        shares("shown", lambda self: np.random.uniform(-1, 1)),  # noqa: NPY002
        shares("shown", entropy),
    ],
)
def test_copies_that_share_a_simulator_are_refused(kind):
    with pytest.raises(ValueError, match="copies disturb each other.*give each its own"):  # noqa: RUF043
        task(kind)


def test_sharing_is_found_late_in_an_episode_and_outside_python(tmp_path, monkeypatch):
    monkeypatch.setattr(guard, "QUICK_SECONDS", np.inf)  # slow steps get no long episodes
    with pytest.raises(ValueError, match="copies disturb each other"):
        rcjax.environment_task(Late, horizon=150)
    with (tmp_path / "one").open("w+") as file, pytest.raises(ValueError, match="disturb"):
        task(on_a_descriptor(file))
    files = ((tmp_path / str(index)).open("w+") for index in itertools.count())
    assert task(lambda: on_a_descriptor(next(files))()).horizon == 10


@pytest.mark.parametrize(
    "wrap", [lambda env: env, wrappers.ClipAction, wrappers.FlattenObservation]
)
def test_a_function_that_returns_one_object_gives_the_true_return_and_leaves_it_alone(wrap):
    one = limited(Echo(100))
    assert earned(rcjax.environment_task(lambda: wrap(one))) == 110
    assert vars(one.unwrapped) == {"held": 100}


class Private(Echo):
    def __init__(self, generator):
        self.held, self.generator = 0, generator

    def draw(self):
        return self.generator.uniform(-1, 1)


class SeedsNumpy(Echo):
    def reset(self, *, seed=None, options=None):
        np.random.seed(seed if self.held is None else self.held)  # noqa: NPY002
        return super().reset()

    def draw(self):
        return np.tanh(np.random.normal())  # noqa: NPY002

    def bonus(self):
        return 0


class DropsItsSeed(Echo):
    def reset(self, *, seed=None, options=None):
        return super().reset()


@pytest.mark.parametrize(
    "kind",
    [
        lambda: Private(np.random),
        lambda: Private(random),
        lambda: Private(np.random.default_rng(42)),
        lambda: Private(np.random.RandomState(42)),
        functools.partial(Private, np.random.default_rng(42)),
        lambda: SeedsNumpy(None),
        DropsItsSeed,
    ],
)
def test_other_generators_are_seeded_so_that_episodes_differ_and_repeat(kind):
    made = task(kind)
    users = np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002
    seen, rewards, *_ = episodes(made)
    assert len(np.unique(seen)) == seen.size
    assert rewards.all()
    np.testing.assert_array_equal(episodes(made, count=8)[0], seen)
    assert (np.random.get_state()[1].tolist(), random.getstate()) == users  # noqa: NPY002


def test_noise_that_the_environment_fixes_itself_stays_as_it_is():
    wanted = np.tanh(np.random.RandomState(7).normal(size=10)).astype(np.float32)
    np.testing.assert_array_equal(episodes(task(SeedsNumpy, 7))[0][:, 3, 0], wanted)


def test_noise_that_nothing_can_seed_is_no_fault():
    assert earned(task(type("Noisy", (Echo,), {"draw": entropy}))) == 10


@pytest.mark.parametrize("wrapper", [wrappers.NormalizeObservation, wrappers.NormalizeReward])
def test_running_statistics_are_refused_until_they_are_frozen(wrapper):
    environment = wrapper(limited(Echo()))
    for seed in range(20):
        environment.step(environment.reset(seed=seed)[0].clip(-1, 1))
    with pytest.raises(ValueError, match=f"{wrapper.__name__} .* update_running_mean = False"):
        rcjax.make_task(environment)
    environment.update_running_mean = False
    made = rcjax.make_task(environment)
    state, seen = made.reset(key := jax.random.key(0), made.params)
    assert seen == environment.reset(seed=int(state.seed))[0]
    reward = made.step(key, state, seen.clip(-1, 1), made.params)[2]
    assert reward == np.float32(environment.step(np.clip(seen, -1, 1))[1])


class Curriculum(Echo):
    """Its numbers shrink after so many episodes, unless that is frozen."""

    def __init__(self, after, pace=1):
        self.held, self.after, self.pace, self.count = 0, after, pace, 0

    def reset(self, **options):
        self.count += self.pace
        return super().reset(**options)

    def draw(self):
        return super().draw() / max(1, self.count - self.after)


def centred():
    past = []
    return wrappers.TransformObservation(
        Echo(), lambda x: past.append(x) or x - np.mean(past), None
    )


@pytest.mark.parametrize(
    ("kind", "path"), [(lambda: Curriculum(0), "Curriculum.count"), (centred, "Observation.func")]
)
def test_whatever_else_one_episode_leaves_to_the_next_is_named(kind, path):
    with pytest.raises(ValueError, match=f"depends on the past of its copy, through .*{path}"):
        task(kind)


def test_a_drift_that_begins_late_ends_the_run(monkeypatch):
    monkeypatch.setattr(pool, "RESETS_PER_INSPECTION", 5)
    drifting, frozen = task(Curriculum, 100), task(Curriculum, 100, 0)
    with pytest.raises(ValueError, match=r"Curriculum failed: .* through Curriculum\.count"):
        [episodes(drifting, 128) for _ in range(2)]
    assert episodes(frozen, 128)[1].all()


def test_a_loops_variable_is_noticed_where_no_sample_shows_it_and_a_partial_cures_it():
    def make(bonus):
        return limited(Echo(bonus))

    late = [rcjax.environment_task(lambda: make(bonus)) for bonus in (0, 100)]  # noqa: B023
    with pytest.raises(ValueError, match=r"unlike each other in Echo\.held.*functools\.partial"):
        earned(late[0])
    bound = [rcjax.environment_task(functools.partial(make, bonus)) for bonus in (0, 100)]
    assert [*map(earned, bound)] == [10, 110]


@pytest.mark.parametrize("scales", [itertools.count(1), itertools.chain([2], itertools.repeat(1))])
def test_copies_that_are_made_unlike_are_refused(scales):
    class Scaled(Echo):
        def draw(self):
            return super().draw() / self.held

    with pytest.raises(ValueError, match=r"unlike each other|through Scaled\.held"):
        task(lambda: Scaled(next(scales)))


def test_counters_and_monitors_are_no_fault():
    class Logged(Curriculum):
        everyones = 0

        def step(self, action):
            Logged.everyones += 1
            return super().step(action)

    made = task(lambda: wrappers.RecordEpisodeStatistics(limited(Logged(np.inf))))
    assert episodes(made, 128)[1].all()


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda e: wrappers.TransformReward(e, lambda r: np.nan), "its reward is NaN after 1 "),
        (lambda e: wrappers.TransformReward(e, lambda r: -np.inf), "its reward is -inf after 1 "),
        (
            lambda e: wrappers.TransformObservation(
                e, lambda x: np.where(x > 0.9, np.nan, x), None
            ),
            r"entry 0 of its observation is NaN after .*reset\(seed=\d+\)",
        ),
    ],
)
def test_a_number_that_is_not_finite_is_named_when_the_task_is_made(wrap, message):
    with pytest.raises(ValueError, match=message):
        task(lambda: wrap(Echo()))


def test_an_exit_is_no_silent_end():
    with pytest.raises(ValueError, match="Quits raised SystemExit"):
        task(type("Quits", (Echo,), {"step": lambda self, action: sys.exit(0)}))


@pytest.mark.parametrize(
    "wrap",
    [
        wrappers.RecordEpisodeStatistics,
        lambda env: wrappers.TransformReward(env, lambda reward: reward + entropy(None)),
        lambda env: wrappers.TransformReward(env, lambda reward: reward + random.random()),
    ],
)
def test_an_edited_robot_keeps_its_edit_and_is_left_as_it_was(wrap):
    robot = wrap(gymnasium.make("InvertedPendulum-v5"))
    robot.unwrapped.model.body_mass[:] *= 3
    robot.unwrapped.frame_skip = 5
    robot.reset(seed=0)
    before = robot.unwrapped.state_vector(), robot.np_random.bit_generator.state
    made = rcjax.make_task(robot)
    np.testing.assert_equal(
        (robot.unwrapped.state_vector(), robot.np_random.bit_generator.state), before
    )
    state, _ = made.reset(key := jax.random.key(0), made.params)
    robot.reset(seed=int(state.seed))
    seen = made.step(key, state, push := np.float32([1]), made.params)[1]
    np.testing.assert_array_equal(seen, np.float32(robot.step(push)[0]))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: wrappers.FrameStackObservation(env, 3),
        lambda env: wrappers.RescaleAction(env, -1, 1),
        lambda env: wrappers.RescaleObservation(env, -1, 1),
        lambda env: wrappers.StickyAction(env, 0.3),
        lambda env: wrappers.DiscretizeObservation(env, 4),
        wrappers.TimeAwareObservation,
    ],
)
def test_an_object_under_gymnasiums_wrappers_is_no_fault(wrap):
    used = wrap(gymnasium.make("Pendulum-v1"))
    used.reset()
    used.step(used.action_space.sample())
    assert rcjax.make_task(used).horizon == 200


def reads_itself():
    inner = Echo(100)
    return wrappers.TransformReward(limited(inner), lambda reward: reward + inner.time)


def with_attribute(make):
    environment = Echo()
    vars(environment).update(make())
    return limited(environment)


def views_its_model():
    robot = gymnasium.make("InvertedPendulum-v5")
    robot.unwrapped.angles = robot.unwrapped.data.qpos[1:]
    return robot


class Forgets(Echo):
    def __getstate__(self):
        return {"held": 0.0}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (reads_itself, r"TransformReward\.func\.inner is still the original"),
        (lambda: with_attribute(lambda: {"lock": threading.Lock()}), "cannot be copied"),
        (
            lambda: with_attribute(lambda: {"x": (x := np.ones(2)), "y": x[1:]}),
            r"Echo\.y would not",
        ),
        (views_its_model, r"\.angles would not follow"),
        (lambda: limited(Forgets(100)), r"loses Forgets\.held"),
    ],
)
def test_an_object_that_a_copy_would_falsify_is_refused_and_its_function_is_not(make, cause):
    with pytest.raises(ValueError, match=f"{cause}.*; pass a function that makes it"):
        rcjax.make_task(make())
    assert rcjax.environment_task(make).horizon in (10, 1000)


def test_the_users_simulator_outlives_the_copies_of_their_object():
    servers = []

    class Client(Echo):
        shown = property(lambda s: servers[s.port][0], lambda s, x: servers[s.port].insert(0, x))

        def __init__(self):
            self.held, self.port = 0, len(servers)
            servers.append([])

        def __del__(self):
            self.close()

        def close(self):
            servers[self.port] = None

    with pytest.raises(ValueError, match="pass a function that makes one"):
        rcjax.make_task(own := limited(Client()))
    gc.collect()
    assert own.step(own.reset(seed=0)[0])[1] == 1
    assert earned(task(Client)) == 10
