"""Logs of parallel environments, and arrays with two leading axes."""

import gymnasium
import h5py
import numpy as np
import pandas as pd
import pytest

from rcjax.representation.logs import files

ENVIRONMENTS, EPISODES, STEPS = 3, 8, 30
RANDOM = np.random.default_rng(0)
# Points that move by a tenth of each action. The axes are environment, episode and step.
MOVES = RANDOM.uniform(-1, 1, (ENVIRONMENTS, EPISODES, STEPS, 2))
STARTS = RANDOM.normal(0, 9, (ENVIRONMENTS, EPISODES, 1, 2))
PLACES = np.concatenate([STARTS, MOVES / 10], 2).cumsum(2)
ENV, EPISODE, STEP = np.indices(MOVES.shape[:3])
ALL = ENVIRONMENTS * EPISODES
POINTS = {"obs": PLACES[:, :, :-1], "actions": MOVES}


def read(source, **columns):
    return files.read(source, columns, 0.5)


def assert_true_steps(data, steps):
    assert np.bincount(data.episodes).tolist() == np.broadcast_to(steps, ALL).tolist()
    np.testing.assert_allclose(data.next_observations - data.observations, data.actions / 10)


def by_time(arrays):
    """As a vector environment gives them: [time, environment, …]."""
    return {k: v.reshape(ENVIRONMENTS, -1, *v.shape[3:]).swapaxes(0, 1) for k, v in arrays.items()}


def in_turns(arrays):
    return {k: v.reshape(-1, *v.shape[2:]) for k, v in by_time(arrays).items()}


def by_episode(arrays):
    return {k: v.reshape(ALL, *v.shape[2:]).copy() for k, v in arrays.items()}


def table(path, **labels):
    rows = in_turns(POINTS | labels)
    parts = {f"{k}_{i}": v for k in POINTS for i, v in enumerate(rows.pop(k).T)}
    frame = pd.DataFrame(rows | parts)
    (frame.to_csv if path.suffix == ".csv" else frame.to_parquet)(path, index=False)
    return path


@pytest.mark.parametrize(
    ("file", "labels"),
    [
        ("log.csv", {"episode": EPISODE, "env": ENV}),
        ("log.csv", {"Worker ID": np.array([*"abc"])[ENV], "episode": EPISODE, "step": STEP}),
        ("log.parquet", {"episode": EPISODE % 2, "env_index": ENV}),
        ("log.csv", {"episode": EPISODE * ENVIRONMENTS + ENV}),
    ],
)
def test_environments_may_count_their_own_episodes(file, labels, tmp_path):
    assert_true_steps(read(table(tmp_path / file, **labels)), STEPS - 1)


@pytest.mark.parametrize(
    "labels", [{"episode": EPISODE}, {"dones": STEP == STEPS - 1}, {"is_first": STEP == 0}]
)
def test_arrays_name_their_environments_or_are_refused(labels):
    with pytest.raises(ValueError, match=r"the one 3 rows before it.* called env"):
        read(in_turns(POINTS | labels))
    assert_true_steps(read(in_turns(POINTS | labels | {"env": ENV})), STEPS - 1)


def test_a_column_of_another_name_is_asked_for(tmp_path):
    path = table(tmp_path / "log.csv", episode=EPISODE, rig=ENV)
    with pytest.raises(ValueError, match="name both in --episode-columns"):
        read(path)
    assert_true_steps(read(path, episode=["rig", "episode"]), STEPS - 1)


def test_copies_that_differ_by_an_offset_are_refused():
    seen = PLACES[0, :, :-1].reshape(-1, 1, 2) + np.array([[0], [0.5]])
    with pytest.raises(ValueError, match="the one 2 rows before it"):
        read({"obs": seen.reshape(-1, 2), "actions": MOVES[0].reshape(-1, 2).repeat(2, 0)})


def test_next_observations_do_not_hide_mixed_returns():
    log = POINTS | {"next_obs": PLACES[:, :, 1:], "episode": EPISODE}
    with pytest.raises(ValueError, match="took turns"):
        read(in_turns(log))


def played(mode, name="CartPole-v1", count=4, steps=300):
    kwargs = {"vectorization_mode": "sync", "vector_kwargs": {"autoreset_mode": mode}}
    environments, rows = gymnasium.make_vec(name, count, **kwargs), []
    environments.action_space.seed(0)
    seen, _ = environments.reset(seed=0)
    for _ in range(steps):
        actions = environments.action_space.sample()
        following, rewards, ended, *_ = environments.step(actions)
        rows.append((seen, actions, rewards, ended, following))
        seen = following
    names = "obs", "actions", "rewards", "terminals", "next_obs"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_a_vector_environments_steps_come_without_its_resets(mode):
    log = played(mode)
    data = read(log)
    # The cart moves by its velocity times 0.02 s.
    moved = data.next_observations[:, 0] - data.observations[:, 0]
    np.testing.assert_allclose(moved, 0.02 * data.observations[:, 1], atol=1e-6)
    assert len(moved) == log["actions"].size - log["terminals"][: 300 - (mode == "NextStep")].sum()


@pytest.mark.parametrize("name", ["CartPole-v1", "HalfCheetah-v5"])
def test_episodes_that_drift_apart_and_fast_motion_are_refused_too(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings to a file
    log = played("SameStep", name)
    log["episode"] = log["terminals"].cumsum(0) - log["terminals"]
    with pytest.raises(ValueError, match="took turns"):
        read({k: log[k].reshape(-1, *log[k].shape[2:]) for k in ("obs", "actions", "episode")})


TIME = np.arange(2000)


@pytest.mark.parametrize(
    "seen",
    [
        np.sin(np.outer(TIME * 2 * np.pi / 20.02, [1, 2, 3])) ** 3,
        np.tile(RANDOM.normal(size=(50, 3)), (40, 1)),
        np.column_stack([TIME % 2 + TIME / 1000, TIME % 2]),
    ],
    ids=["gait", "one episode again and again", "chatter"],
)
def test_motion_that_comes_round_is_one_environments(seen):
    actions = np.random.default_rng(1).normal(size=2000)
    assert len(read({"obs": seen, "actions": actions}).episodes) == 1999


@pytest.mark.parametrize(
    ("arrays", "steps"),
    [
        (by_episode(POINTS), STEPS - 1),
        (by_episode(POINTS | {"rewards": MOVES[..., 0]}), STEPS - 1),
        (by_episode(POINTS | {"obs": PLACES}), STEPS),
        (by_episode(POINTS | {"next_obs": PLACES[:, :, 1:]}), STEPS),
        (by_episode({k: v[..., 0] for k, v in POINTS.items()} | {"rewards": STEP}), STEPS - 1),
        (by_time(POINTS | {"dones": STEP == STEPS - 1}), STEPS - 1),
        (by_time(POINTS | {"rewards": STEP, "episode": EPISODE}), STEPS - 1),
    ],
)
def test_two_leading_axes_are_told_apart(arrays, steps, tmp_path):
    np.savez(tmp_path / "log.npz", **arrays)
    assert_true_steps(read(tmp_path / "log.npz"), steps)


def test_stacked_groups_of_arrays_keep_their_wide_parts(tmp_path):
    seen, actions = by_episode(POINTS).values()
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file.update({"obs/place": seen, "obs/scan": np.tile(seen, 50), "actions": actions})
        file.create_dataset("obs/camera", (ALL, STEPS, 84, 84, 3), "u1")
    assert read(tmp_path / "log.h5").observations.shape == (ALL * (STEPS - 1), 102)


@pytest.mark.parametrize(
    ("filler", "said"), [(0, None), (np.nan, None), (7, "lengths"), (7, "mask")]
)
def test_padding_is_left_out(filler, said):
    lengths, log = np.random.default_rng(1).integers(20, STEPS + 1, ALL), by_episode(POINTS)
    valid = np.arange(STEPS) < lengths[:, None]
    for array in log.values():
        array[~valid] = filler
    log |= {None: {}, "lengths": {"lengths": lengths}, "mask": {"mask": valid}}[said]
    assert_true_steps(read(log), lengths - 1)


def test_one_reward_for_each_row_makes_it_one_observation():
    log = by_time(POINTS) | {"rewards": np.ones(EPISODES * STEPS)}
    assert read(log).observations.shape == (EPISODES * STEPS - 1, 2 * ENVIRONMENTS)


@pytest.mark.parametrize(
    "arrays",
    [
        by_time(POINTS),
        by_episode({"obs": MOVES, "actions": MOVES, "rewards": STEP}),
        by_episode({k: v[..., 0] for k, v in POINTS.items()}),
    ],
    ids=["environments or agents", "no order", "steps or entries"],
)
def test_axes_that_could_mean_two_things_are_refused(arrays):
    with pytest.raises(ValueError, match="one row for each step"):
        read(arrays)
