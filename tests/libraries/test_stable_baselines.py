"""Run by `.ci/libraries --all`. The reference is always the library's own `predict`."""

import functools
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

import rcjax
from tests import documented
from tests.policies.test_recurrent import played

pytest.importorskip("sb3_contrib")
import sb3_contrib
import stable_baselines3
import torch
from stable_baselines3 import PPO
from stable_baselines3.common import torch_layers, vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

STEPS, FRAMES = 6, 3
SEEN = spaces.Box(np.float32([-1, 0, -4]), np.float32([1, 9, 104]))
NARROW = spaces.Box(np.float32([-0.004, -0.75]), np.float32([0.004, 1.25]))
THREE = spaces.Discrete(3)
IMAGE = spaces.Box(0, 255, (5, 4, 3), np.uint8)
# In an order that is not the alphabet's.
GOAL = spaces.Dict([("place", SEEN), ("goal", spaces.Box(-5, 5, (2,)))])
OFF = {"buffer_size": 20}
ALGORITHMS = {
    **dict.fromkeys(("SAC", "TD3", "DDPG", "TQC", "CrossQ"), (NARROW, OFF)),
    **{name: (NARROW, {"n_steps": 8, "batch_size": 8}) for name in ("PPO", "TRPO", "RecurrentPPO")},
    **dict.fromkeys(("DQN", "QRDQN"), (THREE, OFF)),
    "A2C": (THREE, {}),
    "ARS": (NARROW, {"n_delta": 2}),
    "MaskablePPO": (THREE, {"n_steps": 8, "batch_size": 8}),
}


class Rig(gymnasium.Env):
    def __init__(self, seen, acted):
        self.observation_space, self.action_space = seen, acted

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), {}

    def step(self, action):
        self.steps += 1
        return self.draw(), float(np.sum(action)), self.steps == STEPS, False, {}

    def draw(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()

    def action_masks(self):
        return np.ones(spaces.flatdim(self.action_space), bool)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)


def trained(name, make, *outside, policy=None, steps=8, settings=None, **options):
    """With random weights, so that each of them counts. It is saved as model.zip."""
    environment = DummyVecEnv([make])
    for wrapper in outside:
        environment = wrapper(environment)
    algorithm = getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name)
    options |= {"n_quantiles": 3} if name == "QRDQN" else {}
    is_dict = isinstance(environment.observation_space, spaces.Dict)
    memory = "Lstm" * (name == "RecurrentPPO")
    model = algorithm(
        policy or f"{'MultiInput' if is_dict else 'Mlp'}{memory}Policy",
        environment,
        policy_kwargs=options if policy == "LinearPolicy" else {"net_arch": [16, 15]} | options,
        seed=0,
        **ALGORITHMS[name][1] | (settings or {}),
    )
    if steps:
        model.learn(steps)
    # Large weights, and rows that sum to 0, keep one choice from always winning.
    is_continuous = isinstance(model.action_space, spaces.Box)
    torch.manual_seed(1)
    for path, weights in model.policy.state_dict().items():
        if path.endswith("ra_var"):
            torch.nn.init.uniform_(weights, 0.5, 2)
        elif weights.ndim > 1:
            torch.nn.init.orthogonal_(weights, 1 if is_continuous else 3)
            weights -= weights.mean(1, keepdim=True) * (weights.shape[1] > 12)
        elif weights.is_floating_point():
            torch.nn.init.normal_(weights, mean=path.endswith("scale"), std=0.05)
    model.save("model.zip")
    return model


def predicted(model):
    """Over two episodes of its own environment."""
    environment, actions = model.get_env(), []
    if normaliser := model.get_vec_normalize_env():
        normaliser.training = False
    for seed in range(2):
        environment.seed(seed)
        seen, state = environment.reset(), None
        for _ in range(STEPS):
            action, state = model.predict(seen, state, deterministic=True)
            actions.append(action[0])
            seen, *_ = environment.step(action)
    space = model.action_space
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        counts = getattr(space, "nvec", [2] * space.shape[0])
        return np.ravel_multi_index(np.array(actions, int).T, counts)
    return np.array(actions)


def observed(environment):
    """The same two episodes, as a task shows them."""
    space, found = environment.observation_space, []
    is_plain = isinstance(space, spaces.Box | spaces.Discrete)
    for seed in range(2):
        seen, _ = environment.reset(seed=seed)
        for _ in range(STEPS):
            found.append(seen if is_plain else spaces.flatten(space, seen))
            seen, *_ = environment.step(environment.action_space.sample())
    return np.array(found, np.int32 if isinstance(space, spaces.Discrete) else np.float32)


def saved_statistics(model):
    if (normaliser := model.get_vec_normalize_env()) is None:
        return ",stats=none"
    words = "mean/" if isinstance(normaliser.obs_rms, dict) else "mean=env.obs_rms.mean"
    documented.run(documented.block("gymnasium.md", words), numpy=np, env=normaliser)
    return ",stats=stats.npz"


def assert_acts(policy, task, seen, wanted):
    found = played(rcjax.import_policy(policy, task), seen)
    np.testing.assert_allclose(found, wanted, rtol=2e-4, atol=1e-6)


def assert_held_to_predict(model, make, options=""):
    task, seen, wanted = rcjax.environment_task(make), observed(make()), predicted(model)
    assert len(np.unique(wanted, axis=0)) > 1
    policies = [f"model.zip{saved_statistics(model)}{options}", model]
    if isinstance(model, sb3_contrib.MaskablePPO):
        for policy in policies:
            with pytest.raises(ValueError, match=r"a mask allows.* ,masks=none"):
                rcjax.import_policy(policy, task)
        policies = [f"{policies[0]},masks=none"]
    for policy in policies:
        assert_acts(policy, task, seen, wanted)


def stacking(make, flat=False):
    """The source that shows a model its frames."""

    def stacked():
        environment = wrappers.FrameStackObservation(make(), FRAMES, padding_type="zero")
        return wrappers.FlattenObservation(environment) if flat else environment

    return stacked


normalise = functools.partial(VecNormalize, clip_obs=1.25, epsilon=0.1)
stack = functools.partial(VecFrameStack, n_stack=FRAMES)
CENTRED = spaces.Box(np.float32([-1, -2, -3]), np.float32([2, 4, 3]))


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize(
    "outside",
    [(), (normalise,), (stack, normalise), (normalise, stack)],
    ids=["plain", "normalised", "normalised stack", "stack of normalised"],
)
def test_each_algorithm_is_held_to_predict(name, outside):
    acted, settings = ALGORITHMS[name]
    make = functools.partial(Rig, SEEN if outside else CENTRED, acted)
    # The library cannot fill a replay buffer under a stack of normalised frames.
    cannot_learn = outside == (normalise, stack) and settings is OFF
    model = trained(name, make, *outside, steps=0 if cannot_learn else 8)
    for seed in range(4 * cannot_learn):
        model.get_env().seed(seed)
        model.get_env().reset()
    assert_held_to_predict(model, make)
    if stack in outside:
        assert_held_to_predict(model, stacking(make, flat=True))


@pytest.mark.parametrize(
    ("name", "seen", "acted"),
    [
        ("PPO", spaces.MultiDiscrete([3, 4, 2]), spaces.MultiDiscrete([2, 3, 2])),
        ("A2C", spaces.MultiBinary([2, 2]), spaces.MultiBinary(3)),
        ("MaskablePPO", CENTRED, spaces.MultiDiscrete([3, 2])),
        ("PPO", spaces.Discrete(5), spaces.Box(-1, 3, (2, 2))),
        ("PPO", IMAGE, NARROW),
        ("DQN", spaces.Box(-2, 2, (2, 3), np.int64), THREE),
        ("TQC", spaces.Dict(z=THREE, y=spaces.MultiDiscrete([2, 2]), x=CENTRED), NARROW),
        ("ARS", CENTRED, THREE),
        ("RecurrentPPO", spaces.Dict(z=THREE, x=CENTRED), spaces.MultiDiscrete([3, 3])),
    ],
)
def test_each_space_is_held_to_predict(name, seen, acted):
    make = functools.partial(Rig, seen, acted)
    assert_held_to_predict(trained(name, make), make)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(
            ("SAC", {"activation_fn": getattr(torch.nn, each)})
            for each in ("PReLU", "GELU", "CELU")
        ),
        *(("TD3", {"activation_fn": getattr(torch.nn, each)}) for each in ("Hardswish", "ReLU6")),
        ("PPO", {"settings": {"use_sde": True}, "squash_output": True}),
        ("TQC", {"settings": {"use_sde": True}, "clip_mean": 0.5}),
        ("CrossQ", {"batch_norm_eps": 0.5}),
        ("CrossQ", {"batch_norm": False}),
        ("RecurrentPPO", {"n_lstm_layers": 2, "lstm_hidden_size": 4, "enable_critic_lstm": False}),
        (
            "RecurrentPPO",
            {"lstm_kwargs": {"bias": False}, "shared_lstm": True, "enable_critic_lstm": False},
        ),
        ("ARS", {"policy": "LinearPolicy"}),
        ("ARS", {"policy": "LinearPolicy", "squash_output": True, "with_bias": True}),
    ],
)
def test_each_option_is_held_to_predict(name, options):
    make = functools.partial(Rig, CENTRED, NARROW)
    assert_held_to_predict(trained(name, make, **options), make)


@pytest.mark.parametrize(
    ("seen", "outside", "options"),
    [
        (GOAL, (functools.partial(normalise, norm_obs_keys=["place"]),), ""),
        (GOAL, (normalise, stack), ""),
        (GOAL, (stack, normalise), ""),
        (IMAGE, (stack,), ",stack=3"),
        (spaces.Box(-2, 2, (2, 4)), (normalise, stack), ""),
        (
            spaces.Box(-2, 2, (3, 6)),
            (functools.partial(stack, channels_order="first"),),
            ",stack=3",
        ),
    ],
)
def test_entries_and_grids_are_normalised_and_stacked(seen, outside, options):
    make = functools.partial(Rig, seen, NARROW)
    model = trained("PPO", make, *outside)
    assert_held_to_predict(model, make, options)
    if len(outside) > 1 or options:
        assert_held_to_predict(model, stacking(make), options)


def test_entries_are_matched_by_key():
    model = trained("SAC", functools.partial(Rig, GOAL, NARROW), normalise)
    other = Rig(spaces.Dict(dict(GOAL.spaces)), NARROW)
    seen = np.roll(observed(Rig(GOAL, NARROW)), 2, 1)
    for policy in (f"model.zip{saved_statistics(model)}", model):
        assert_acts(policy, rcjax.environment_task(other), seen, predicted(model))


def test_a_history_is_turned_round_or_refused():
    make = functools.partial(Rig, spaces.Box(-2, 2, (3,)), NARROW)
    model = trained("PPO", make, stack)
    task = rcjax.make_task(rcjax.environment_task(make), f"obs.history={FRAMES}")
    seen = observed(stacking(make)())[:, ::-1].reshape(2 * STEPS, -1)
    with pytest.raises(ValueError, match=r"newest frame first.* ,stack=3"):
        rcjax.import_policy("model.zip", task)
    for policy in ("model.zip,stack=3", model):
        assert_acts(policy, task, seen, predicted(model))
    with pytest.raises(ValueError, match=r"takes 9 observations, and the task has 3.* ,stack=3"):
        rcjax.import_policy("model.zip", rcjax.environment_task(make))


def test_bounds_are_the_models_own_however_numpy_prints_them():
    make = functools.partial(Rig, CENTRED, NARROW)
    wide = rcjax.environment_task(Rig(CENTRED, spaces.Box(-9, 9, (2,))))
    for name in ("PPO", "SAC"):
        with np.printoptions(precision=1, suppress=True, threshold=1, edgeitems=0):
            model = trained(name, make)
            for policy in ("model.zip,stats=none", model):
                assert_acts(policy, wide, observed(make()), predicted(model))


def test_an_entry_that_never_varies_is_normalised_as_in_64_bits():
    make = functools.partial(Rig, spaces.Box(np.float32([0, 9.81]), np.float32([1, 9.81])), NARROW)
    model = trained("PPO", make, VecNormalize)
    moments = model.get_vec_normalize_env().obs_rms
    moments.mean[1], moments.var[1] = 9.81, 1e-10
    assert_held_to_predict(model, make)


@pytest.mark.parametrize("name", ["SAC", "TD3", "TQC", "DQN", "ARS", "PPO", "A2C"])
def test_missing_statistics_are_asked_for(name):
    """Normalised, these observations keep their type and stay within their bounds."""
    make = functools.partial(Rig, spaces.Box(-50, 50, (3,)), ALGORITHMS[name][0])
    source, model = rcjax.environment_task(make), trained(name, make, VecNormalize)
    load = functools.partial(type(model).load, "model.zip")
    for policy in ("model.zip", load(), load(env=make())):
        with pytest.raises(ValueError, match=r"VecNormalize.* ,stats=none .* ,stats=FILE"):
            rcjax.import_policy(policy, source)

    # Without it, only the file of an on-policy learner shows that there is nothing to ask.
    model = trained(name, make)
    for policy in (model, "model.zip" if name in ("PPO", "A2C") else "model.zip,stats=none"):
        assert_acts(policy, source, observed(make()), predicted(model))


def test_what_vecnormalize_cannot_wrap_needs_no_statistics():
    make = functools.partial(Rig, spaces.Discrete(5), THREE)
    model = trained("DQN", make)
    assert_acts("model.zip", rcjax.environment_task(make), observed(make()), predicted(model))


def test_a_model_is_loaded_with_its_statistics_as_the_docs_say():
    make = functools.partial(Rig, SEEN, NARROW)
    model = trained("PPO", make, normalise)
    model.get_vec_normalize_env().save("stats.pkl")
    Path("model.zip").rename("ppo.zip")
    names = {"PPO": PPO, "VecNormalize": VecNormalize, "env": DummyVecEnv([make])}
    loaded = documented.run(documented.block("gymnasium.md", "stats.pkl"), **names)["model"]
    before = loaded.get_env().obs_rms.count
    assert_acts(loaded, rcjax.environment_task(make), observed(make()), predicted(model))
    assert loaded.get_env().obs_rms.count == before


class Features(torch_layers.BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 4)
        self.layer = torch.nn.Linear(spaces.flatdim(space), 4)
        self.slope = torch.nn.PReLU()

    def forward(self, seen):
        parts = seen.values() if isinstance(seen, dict) else [seen]
        units = self.slope(self.layer(torch.cat([each.flatten(1) for each in parts], 1)))
        return torch.nn.functional.normalize(torch.nn.functional.hardswish(units))


@pytest.mark.parametrize(
    ("name", "seen", "outside", "is_newer"),
    [
        ("PPO", IMAGE, (), False),
        ("PPO", SEEN, (normalise,), True),
        ("SAC", GOAL, (normalise,), False),
        ("TD3", CENTRED, (), True),
        ("DQN", spaces.Discrete(5), (), False),
        ("A2C", CENTRED, (), False),
    ],
)
def test_a_network_of_ones_own_comes_in_as_the_docs_say(name, seen, outside, is_newer):
    make = functools.partial(Rig, seen, ALGORITHMS[name][0])
    model = trained(name, make, *outside, features_extractor_class=Features)
    task, code = rcjax.environment_task(make), documented.block("policies.md", "class Determin")
    with pytest.raises(ValueError, match=r"Features'>; export it to ONNX, as docs/policies\.md"):
        rcjax.import_policy(model, task)
    if is_newer:
        pytest.importorskip("onnxscript")
        torch.distributions.Distribution.set_default_validate_args(False)
    documented.run(code.replace("dynamo=False", f"dynamo={is_newer}"), model=model)
    assert_acts(f"policy.onnx{saved_statistics(model)}", task, observed(make()), predicted(model))


class Doubled(vec_env.VecEnvWrapper):
    def reset(self):
        return 2 * self.venv.reset()

    def step_wait(self):
        seen, *rest = self.venv.step_wait()
        return 2 * seen, *rest


def test_what_would_act_otherwise_is_refused_by_its_cause():
    make = functools.partial(Rig, CENTRED, NARROW)
    changed, deeper = trained("SAC", make), trained("SAC", make)
    changed.policy.actor.latent_pi[1] = torch.nn.Tanh()
    deeper.policy.actor.latent_pi.append(torch.nn.LayerNorm(15))
    forgetful = trained("RecurrentPPO", make)
    forgetful.policy.lstm_actor.register_forward_pre_hook(lambda _, given: given[:1])
    leaky = functools.partial(torch.nn.LeakyReLU, 0.3)
    shifted = functools.partial(Rig, CENTRED, spaces.Discrete(3, start=-1))
    for model, cause in [
        (changed, "its own predict"),
        (forgetful, r"its own predict does; write it in JAX, as an rcjax\.Recurrent"),
        (deeper, r"such as actor\.latent_pi\.4\.weight"),
        (trained("SAC", make, activation_fn=leaky), "its activation is functools.partial"),
        (trained("A2C", make, Doubled), "wrapped in Doubled"),
        (trained("A2C", shifted), "does not start at 0"),
        (
            trained("A2C", functools.partial(Rig, GOAL, NARROW)),
            "takes 5 observations, and the task",
        ),
    ]:
        with pytest.raises(ValueError, match=cause):
            rcjax.import_policy(model, rcjax.environment_task(make))


@pytest.mark.slow
def test_the_pendulum_is_carried_as_the_docs_say(monkeypatch):
    documented.run(documented.block("gymnasium.md", ".learn("))
    Path("rig.py").write_text(documented.block("gymnasium.md", "# rig.py"))
    for line in documented.block("gymnasium.md", "--out carried").splitlines():
        subprocess.run([sys.executable, "-m", *line.split()], check=True)
    monkeypatch.syspath_prepend(".")
    names = documented.run(documented.block("gymnasium.md", "InferenceSession"))
    session, environment, total = names["session"], names["env"], 0
    for seed in range(20):
        seen, _ = environment.reset(seed=seed)
        for _ in range(200):
            [actions] = session.run(None, {"observation": seen[None]})
            seen, reward, *_ = environment.step(actions[0])
            total += reward
    assert total / 20 > -300
