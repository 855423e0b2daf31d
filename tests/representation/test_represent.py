import dataclasses

import numpy as np
import pytest

import rcjax
from rcjax.core.seeds import Seed
from rcjax.representation import design, fitting, trajectories
from rcjax.representation.design import Design
from rcjax.representation.logs import files
from rcjax.representation.settings import Settings
from rcjax.verbs.represent import summary
from rcjax.verbs.represent.verb import Subject
from tests import probes

ROWS, LENGTH = 20_000, 100
QUICK = {"preset": "quick", "seeds": 2}
# The shares of variance that are noise, in the change of each coordinate and in the reward.
MODEL_NOISE, REWARD_NOISE = 0.1, 0.3


def noisy(signal, share, generator):
    return (
        signal + generator.normal(size=signal.shape) * signal.std(0) * (share / (1 - share)) ** 0.5
    )


@pytest.fixture(scope="module")
def log():
    generator = np.random.default_rng(0)
    seen, actions = generator.normal(size=(ROWS, 2)), generator.uniform(-1, 1, (ROWS, 1))
    change = np.column_stack([np.sin(2 * seen[:, 1]) + actions[:, 0], 0.01 * abs(seen[:, 0])])
    return {
        "observations": seen,
        "actions": actions,
        "next_observations": seen + noisy(change, MODEL_NOISE, generator),
        "rewards": noisy(seen[:, 0] * actions[:, 0], REWARD_NOISE, generator),
        "terminals": np.arange(ROWS) % LENGTH == LENGTH - 1,
        "timeouts": np.zeros(ROWS),
    }


@pytest.fixture(scope="module")
def result(log):
    return rcjax.represent(log, **QUICK)


def test_unexplained_is_the_level_of_the_noise(result):
    assert result.unexplained["model"] == pytest.approx(MODEL_NOISE, rel=0.15)
    assert result.unexplained["reward"] == pytest.approx(REWARD_NOISE, rel=0.15)
    assert result.unexplained["policy"] == pytest.approx(1, abs=0.05)
    assert result.linear["unexplained"]["reward"] == pytest.approx(1, abs=0.02)
    low, high = result.intervals["unexplained"]["reward"]
    assert low < result.unexplained["reward"] < high
    assert (result.transitions, result.episodes, result.held_out) == (ROWS, 200, ROWS // 5)


def test_an_offset_changes_the_papers_measure_and_not_unexplained(log, result):
    shifted = {key: log[key] + 100 for key in ("observations", "next_observations", "rewards")}
    moved = rcjax.represent(log | shifted, **QUICK)
    for target in ("model", "reward"):
        assert moved.unexplained[target] == pytest.approx(result.unexplained[target], rel=1e-3)
        assert moved.relative_error[target] < result.relative_error[target] / 1000


def test_the_measures_of_a_linear_fit_equal_a_direct_calculation(log, monkeypatch):
    rows = np.arange(ROWS)
    monkeypatch.setattr(design, "_split", lambda *_: (rows[4000:], rows[:4000], []))
    table = Design.of(files.read(log, {}, 0.9), Seed.of())
    found = table.targets["model"].measures(fitting.fit_linear(table, table.targets["model"]))

    inputs, following = (
        np.c_[np.ones(ROWS), log["observations"], log["actions"]],
        log["next_observations"],
    )
    weights = np.linalg.lstsq(inputs[4000:], following[4000:])[0]
    errors = ((inputs @ weights - following)[:4000] ** 2).mean(0)
    norms, change = (
        np.linalg.norm(following[:4000], axis=1),
        (following - log["observations"])[:4000],
    )
    assert found["relative_error"] == pytest.approx(errors.sum() / (norms**2).mean(), rel=1e-4)
    assert found["unsquared_error"] == pytest.approx(errors.sum() / norms.mean(), rel=1e-4)
    assert found["unexplained"] == pytest.approx((errors / change.var(0)).mean(), rel=1e-4)


def test_whole_episodes_are_held_out(log):
    episode = np.arange(ROWS) // LENGTH + 0.5
    table = Design.of(files.read(log | {"actions": episode}, {}, 0.9), Seed.of())
    assert not {*table.training[:, 2]} & {*table.held_out[:, 2]}


def test_one_episode_with_a_constant_reward_or_none(log, tmp_path):
    short = {key: log[key][:300] for key in ("observations", "actions")}
    constant = rcjax.represent(short | {"rewards": np.full(300, 0.1)}, **QUICK, out=tmp_path)
    assert (constant.unexplained["reward"], constant.relative_error["reward"]) == (None, 0)
    assert (constant.unexplained["value"], constant.held_out) == (None, 60)
    for words in ("one episode", "reward is constant", "time limits cut short"):
        assert words in str(constant)
    assert rcjax.load(tmp_path) == constant
    bare = rcjax.represent(short, **QUICK)
    assert (bare.relative_error["reward"], bare.fits["total"]) == (None, 4)
    with pytest.raises(ValueError, match="source 'arrays' changed"):
        rcjax.represent(short, **QUICK, out=tmp_path)


def test_fits_that_diverge_are_counted_and_not_scored(log, monkeypatch):
    monkeypatch.setattr("rcjax.representation.settings.RATE", 1e30)
    failed = rcjax.represent({key: log[key][:300] for key in ("observations", "actions")}, **QUICK)
    assert (failed.fits, failed.unexplained["model"]) == ({"total": 4, "failed": 4}, None)
    assert "4 of 4 fits diverged" in str(failed)


def collected(task, value, **options):
    settings = Settings.checked(preset="quick", transitions=2000, **options)
    subject = Subject.of_task(task, value, settings)
    return trajectories.collect(subject.source, subject.value, settings)[0]


@pytest.mark.slow
def test_exact_values_of_a_finite_task_and_of_parity():
    swap = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    task = rcjax.finite_task(horizon=3, initial=[1, 0], transition=swap, reward=[[0, 0], [1, 0]])
    data = collected(task, None)
    by_hand = np.array([[1, 2], [3, 1]])[data.observations.argmax(1), data.actions.argmax(1)]
    assert (data.values == by_hand).all()

    data = collected("parity,n=4", None)
    weight = data.next_observations.sum(1)
    assert (data.values == data.rewards + np.where(weight % 2, 0, 3 - weight // 2)).all()
    assert np.bincount(data.episodes).tolist() == [4] * 500


@pytest.mark.parametrize(
    ("value", "error"),
    [
        pytest.param("sac", 0.2, marks=pytest.mark.long),
        ("actor-critic", 0.2),
        pytest.param("monte-carlo", 1e-4, marks=pytest.mark.long),
    ],
)
def test_each_source_finds_a_known_value(value, error):
    """Three steps pay 2 each, at a discount of 0.96."""
    data = collected(probes.counter(ends_at=3, reward=2.0), value, agent_steps=4000)
    known = ~np.isnan(data.values)
    expected = 2 * (1 - 0.96 ** (3 - data.observations[known, 0])) / 0.04
    # SAC's critic also counts the entropy to come, which is small here.
    np.testing.assert_allclose(data.values[known], expected, atol=error)
    assert known.sum() >= 64


@pytest.mark.long
def test_an_agent_for_the_users_own_environment_is_not_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("RCJAX_CACHE", str(tmp_path))
    collected("tests.gym_probes:echo", "sac", agent_steps=2000)
    assert not [*tmp_path.glob("experts/*")]
    collected(probes.counter(), "sac", agent_steps=2000)
    assert [*tmp_path.glob("experts/*")]


def test_the_sampling_variance_of_a_value_is_not_counted_as_error(log):
    generator, data = np.random.default_rng(0), files.read(log, {}, 0.9)
    values = data.observations[:, 0] + generator.normal(size=ROWS)
    table = Design.of(
        dataclasses.replace(data, values=values, value_noise=np.ones(ROWS)), Seed.of()
    )
    target = table.targets["value"]
    assert target.measures(fitting.fit_linear(table, target))["unexplained"] < 0.06


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("cartpole-up", {"value": "exact"}, "no exact value"),
        ("parity,obs.delay=1", {"value": "exact"}, "no exact value"),
        ("cartpole-up", {"discount": 0.9}, "discount is for a log"),
        ("logs.npz", {"value": "sac"}, "value is for a task"),
        ("logs.npz", {}, "no such file"),
        ("parity", {"widths": [0]}, "width must be a whole number"),
    ],
)
def test_bad_input_compiles_nothing(source, options, message, compilations):
    with pytest.raises(ValueError, match=message):
        rcjax.represent(source, **options)
    assert compilations == []


@pytest.mark.long
def test_a_robot_whose_state_has_empty_parts():
    data = collected("inverted-pendulum", "monte-carlo", agent_steps=400)
    assert (data.rewards == 1).all()
    assert np.nanmin(data.values) >= 1
    follows = np.diff(data.episodes) == 0
    assert (data.observations[1:][follows] == data.next_observations[:-1][follows]).all()


@pytest.mark.parametrize("offset", [np.float32(0), np.float64(100)])
def test_the_rounding_of_a_clock_is_no_variance_to_explain(log, offset):
    clock = np.cumsum(np.full(ROWS, 0.01, np.float32).reshape(-1, LENGTH), 1).ravel()
    steps = {
        "observations": clock + offset,
        "actions": log["actions"],
        "timeouts": log["terminals"],
    }
    assert Design.of(files.read(steps, {}, 0.9), Seed.of()).targets["model"].columns.size == 0


def test_a_column_is_given_by_its_name_and_not_its_number(tmp_path):
    (log := tmp_path / "log.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="columns must be a mapping to names"):
        rcjax.represent(log, columns={"reward": 1})


def test_only_an_error_that_clearly_rose_is_noted():
    curves = {"model": [[0.6], [0.1]], "reward": [[1e-6], [1e-5]], "value": [[0.6], [1.5]]}
    [note] = summary._overfitting({"curves": {"unexplained": {**curves, "policy": None}}})
    assert note.startswith("The value's error rose from 0.6")


@pytest.mark.slow
@pytest.mark.parametrize(("ends_at", "length"), [(4, 4), (np.inf, 7)])
def test_an_agents_episodes_last_until_they_terminate_or_until_the_horizon(ends_at, length):
    settings = Settings.checked(preset="quick", transitions=1000)
    task = probes.counter(horizon=7, ends_at=ends_at, threshold=4.0)
    subject = Subject.of_task(task, "actor-critic", settings)
    assert trajectories.collect(subject.source, subject.value, settings)[1] == (length, length)
