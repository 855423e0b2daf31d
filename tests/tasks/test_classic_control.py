"""The pendulum, the mountain car and the acrobot against Gymnasium's own."""

import gymnasium
import jax
import numpy as np
import pytest

import rcjax

IDS = {"pendulum": "Pendulum-v1", "mountain-car": "MountainCar-v0", "acrobot": "Acrobot-v1"}
# States are drawn between these. They reach each limit of speed, the wall and the goals.
STATES = {
    "pendulum": ([-7, -8], [7, 8]),
    "mountain-car": ([-1.2, -0.07], [0.6, 0.07]),
    "acrobot": ([-np.pi, -np.pi, -6, -12], [np.pi, np.pi, 6, 12]),
}
# The name and options, and the attributes of Gymnasium's environment that mean the same.
CASES = [
    ("pendulum", "", {}),
    ("pendulum", "g=7,mass=2,length=0.6,max_torque=3", {"g": 7, "m": 2, "l": 0.6, "max_torque": 3}),
    ("mountain-car", "", {}),
    (
        "mountain-car",
        "goal_velocity=0.03,force=0.002,gravity=0.003",
        {"goal_velocity": 0.03, "force": 0.002, "gravity": 0.003},
    ),
    ("acrobot", "", {}),
    (
        "acrobot",
        "upper_mass=1.5,lower_mass=0.7,torque=2",
        {"LINK_MASS_1": 1.5, "LINK_MASS_2": 0.7, "AVAIL_TORQUE": [-2, 0, 2]},
    ),
]


@pytest.mark.parametrize(("name", "options", "attributes"), CASES)
def test_steps_match_gymnasium(name, options, attributes):
    task, reference = rcjax.make_task(name, options), gymnasium.make(IDS[name]).unwrapped
    vars(reference).update(attributes)
    generator, (low, high), space = np.random.default_rng(0), STATES[name], task.action_space
    states = generator.uniform(low, high, (500, len(low))).astype(np.float32)
    if isinstance(space, rcjax.Box):
        actions = generator.uniform(space.low, space.high, (500, 1)).astype(np.float32)
    else:
        actions = generator.integers(3, size=500)

    step = jax.jit(jax.vmap(task.step, (None, 0, 0, None)))
    _, observations, rewards, ended = step(jax.random.key(0), states, actions, task.params)
    expected = []
    for state, action in zip(states, actions, strict=True):
        reference.state = state.astype(float)
        expected.append(reference.step(action)[:3])
    their_observations, their_rewards, their_ends = zip(*expected, strict=True)

    # The acrobot's step is long, and amplifies float32's rounding.
    tolerance = 1e-4 if name == "acrobot" else 1e-5
    np.testing.assert_allclose(observations, their_observations, atol=tolerance, rtol=0)
    np.testing.assert_allclose(rewards, their_rewards, atol=1e-5, rtol=0)
    np.testing.assert_array_equal(ended, their_ends)
    assert ended.any() == (name != "pendulum")


@pytest.mark.parametrize("name", IDS)
def test_spaces_horizon_threshold_and_starts_are_gymnasiums(name):
    task, reference = rcjax.make_task(name), gymnasium.make(IDS[name])
    assert task.horizon == reference.spec.max_episode_steps
    assert task.threshold == reference.spec.reward_threshold
    for field in ("observation_space", "action_space"):
        ours, theirs = getattr(task, field), getattr(reference, field)
        for key in ("low", "high") if isinstance(ours, rcjax.Box) else ("n", "start"):
            np.testing.assert_array_equal(np.float32(getattr(ours, key)), getattr(theirs, key))

    keys = jax.random.split(jax.random.key(0), 2000)
    ours = jax.jit(jax.vmap(task.reset, (0, None)))(keys, task.params)[1]
    theirs = np.array([reference.reset(seed=seed)[0] for seed in range(2000)])
    apart = np.abs(np.sort(ours, axis=0) - np.sort(theirs, axis=0))
    assert (apart <= 0.08 * np.ptp(theirs, axis=0)).all()


@pytest.mark.parametrize("name", ["mountain-car", "acrobot"])
def test_resting_earns_the_floor(name):
    task = rcjax.make_task(name)
    returns = rcjax.evaluate(lambda observation: task.rest_action, task, jax.random.key(0))
    np.testing.assert_array_equal(returns, task.floor)


def test_a_users_file_may_have_a_built_in_tasks_name(tmp_path, monkeypatch):
    text = "import rcjax\n\ndef make():\n    return rcjax.make_task('cartpole-up')\n"
    (tmp_path / "pendulum.py").write_text(text)
    monkeypatch.chdir(tmp_path)
    assert rcjax.make_task("pendulum.py:make").threshold == 200


@pytest.mark.parametrize("name", ["pendulum,max_torque=0", "acrobot,lower_mass=-1"])
def test_an_impossible_option_is_refused(name):
    with pytest.raises(ValueError, match="must be above 0"):
        rcjax.make_task(name)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "solved"), [("pendulum", -160), ("mountain-car", -110), ("acrobot", -100)]
)
def test_training_solves_each_with_the_defaults(name, solved):
    assert rcjax.train(name, progress=False).mean_return >= solved
