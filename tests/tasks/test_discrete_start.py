import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

import rcjax
from rcjax.core.networks import policies
from rcjax.core.networks.function_spaces import Identity
from rcjax.core.networks.maps import Map
from rcjax.core.networks.wrapped import Adapter, Wrapped
from rcjax.core.seeds import Seed
from rcjax.estimate.experts import given
from rcjax.estimate.learning import evaluation
from rcjax.estimate.problem import Problem, profiles
from rcjax.policies import names, storage
from tests import probes
from tests.gym_probes import episodes, limited


class Sign(gymnasium.Env):
    """Shows 4, 5 or 6, and pays for -1, 0 or 1."""

    action_space = gymnasium.spaces.Discrete(3, start=-1)

    def __init__(self, discrete):
        spaces = gymnasium.spaces
        self.observation_space = spaces.Discrete(3, start=4) if discrete else spaces.Box(4, 6, ())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.integers(4, 7)
        return self.shown, {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = float(action == self.shown - 5)
        return self.reset()[0], reward, False, False, {}


def sign(discrete=True):
    return rcjax.environment_task(lambda: limited(Sign(discrete)), threshold=9, name="sign")


def right(seen):
    return jnp.round(seen).astype(int) - 5


def logits(seen):
    return -jnp.abs(jnp.arange(4, 7) - seen).astype(float)


def as_policy(function, task):
    environment = probes.ready(task)[0]
    ends = environment.observations, environment.actions
    return environment, policies.unrestricted(Map(names.read(function, task), {}, *ends))


@pytest.mark.parametrize(("function", "discrete"), [(right, True), (right, False), (logits, True)])
def test_a_function_sees_and_gives_the_environments_own_numbers(function, discrete):
    environment, policy = as_policy(function, task := sign(discrete))
    assert (evaluation.returns(environment, [policy], 1, Seed.of()) == 10).all()
    assert [rcjax.import_policy(function, task)(seen) for seen in (4, 5, 6)] == [-1, 0, 1]


def test_a_stored_policy_keeps_them():
    environment, policy = as_policy(right, sign())
    same = (Map(Identity(), {}, e, e) for e in (environment.observations, environment.actions))
    stored = storage.store(Wrapped(policy, Adapter(*same, np.zeros((3, 1)))))
    assert [storage.restore(stored, True, policy=right)(seen) for seen in (4, 5, 6)] == [-1, 0, 1]


def test_an_action_outside_the_space_is_an_error():
    def from_zero(seen):
        return right(seen) + 1

    with pytest.raises(ValueError, match="takes 6 to 2; return -1 to 1"):
        rcjax.import_policy(from_zero, sign())
    [profile] = profiles(sign(discrete=False))
    with pytest.raises(ValueError, match=r"takes 6\.? to 2; return -1 to 1"):
        given.as_policy(
            names.read(from_zero, profile.task), profile.unscaled, profile.effort, Seed.of()
        )
    with pytest.raises(ValueError, match="action outside its action_space"):
        episodes(sign(), act=lambda seen: seen - 7)


def test_it_is_not_clipped_where_a_policy_only_plays():
    def beyond(seen):
        return jnp.where(seen[2] > 0, 3, 1)

    assert np.isnan(rcjax.evaluate(beyond, "cartpole-up", jax.random.key(0), episodes=8)).any()
    with pytest.raises(ValueError, match="to 3; return 0 to 2"):
        rcjax.envelope("cartpole-up", policies=beyond, vary="force=5,10", preset="quick")


@pytest.mark.slow
def test_variants_and_check_keep_to_them():
    def played(options, act=lambda seen: np.zeros_like(seen)):
        return episodes(rcjax.make_task(sign(), options), act=act)

    assert {*played("obs.hide=0")[0].flat} == {4}
    assert {*played("obs.noise=1")[0].flat} == {4, 5, 6}
    assert {*played("obs.history=2")[0].flat} == {*range(4, 13)}
    seen, rewards, *_ = played("act.drop=0", right)
    np.testing.assert_array_equal(rewards, seen != 4)
    checkup = rcjax.check(sign())
    assert (checkup.passed, checkup.random_return) == (True, pytest.approx(10 / 3, abs=1.5))


def test_sets_that_start_elsewhere_have_a_permutation_but_no_identity():
    pair = profiles(sign(), probes.quiz())
    assert Problem.checked(*pair, "permutation", "permutation")
    with pytest.raises(ValueError, match=r"Discrete\(3, start=4\) and .* has Discrete\(3\)"):
        Problem.checked(*pair, "identity", "permutation")


@pytest.mark.parametrize("discrete", [True, False])
@pytest.mark.long
def test_a_transfer_and_its_export_keep_them(discrete, tmp_path):
    options = {"ladder": "identity", "preset": "quick", "expert_steps": 4096, "iterations": 1}
    run = rcjax.transfer(right, task := sign(discrete), task, progress=False, **options)
    assert (run.source_return, run.smallest) == (10, "identity")
    rcjax.export(run, path := tmp_path / "sign.onnx", policy=right)
    seen = np.array([4, 5, 6], np.int64 if discrete else np.float32)
    [actions] = onnxruntime.InferenceSession(path).run(None, {"observation": seen})
    assert actions.tolist() == [-1, 0, 1]
