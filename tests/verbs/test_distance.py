import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import rcjax
from rcjax._errors import Stopped
from rcjax.engine import journal
from tests import probes

SLACK = 0.1
RADII = [0.1, 0.2, 0.3, 0.45, 1.0]


def _reset(key, params):
    x = jax.random.uniform(key, (1,), minval=-1.0, maxval=1.0)
    return x, x + params["shift"]


def _step(key, x, action, params):
    miss = jnp.abs(action - 0.25 * x)[0]
    return x, x + params["shift"], params["best"] - params["gain"] * miss, True


def shifted(shift=0.0, best=1.0, gain=1.0, threshold=1 - SLACK):
    """See x + shift, and act as near to x / 4 as possible."""
    return rcjax.Task(
        reset=_reset,
        step=_step,
        params={"shift": float(shift), "best": float(best), "gain": float(gain)},
        observation_space=probes.LINE,
        action_space=rcjax.Box([-1.0], [1.0]),
        horizon=1,
        threshold=threshold,
    )


def mapped(*tasks, **options):
    options = {"solvers": 4, "radii": RADII, "preset": "quick", "progress": False, **options}
    return rcjax.distance(*tasks, **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    place = tmp_path_factory.mktemp("distance") / "run"
    vary = {"shift": [0, 1, 2]}
    return mapped(f"{__file__}:shifted", vary=vary, choose=1, out=place), place


@pytest.mark.slow
def test_a_task_is_at_no_distance_from_itself_and_further_from_a_larger_shift(run):
    result, _ = run
    np.testing.assert_array_equal(np.diag(result.distance), 0)
    assert 0 < result.distance[1, 0] < result.distance[2, 0]
    assert (np.diff(result.gaps) <= 0).all()
    assert (result.intervals[..., 0] <= result.distance).all()
    assert (result.distance <= result.intervals[..., 1]).all()
    assert not result.lower_bounds.any()
    assert result.chosen == [1]
    assert result.coverage == pytest.approx(1 - result.zero_shot[:, 1].mean())


def test_a_shifted_sensor_has_its_closed_form(monkeypatch):
    """The solver is made the exact one, o / 4, so that the search alone is tested."""
    from rcjax.verbs.distance import solvers

    def exact(family, member, choose=solvers._choose_runs):
        choose(family, member)
        best, shift = member.runs[0], member.profile.task.params["shift"]
        network = best.policy.network.in_own_units(np.array([[0.25]]), -0.25 * shift)
        one = np.ones((1, 1), np.float32)
        policy = best.policy.replace(network=network, basis=one, origin=0 * one)
        member.runs = [dataclasses.replace(best, policy=policy)]

    monkeypatch.setattr(solvers, "_choose_runs", exact)
    result = mapped(shifted(0), shifted(2), preset="standard", solvers=2)
    # The action is too large by 2/4, which is linear in each of the adapter's four numbers.
    spread, radii = 3**-0.5, np.array(result.radii)
    angles = np.linspace(0, np.pi / 2, 1000)[:, None]
    encoded = 0.5 - radii * np.cos(angles) * np.hypot(spread / 4, 0.5)
    miss = (encoded - radii * np.sin(angles) * np.hypot(1, encoded)).min(0)
    expected = np.clip(1 - (1 - miss) / (1 - SLACK), 0, 1)
    np.testing.assert_allclose(result.gaps[1, 0], expected, atol=0.015)
    assert result.distance[1, 0] == pytest.approx(np.trapezoid(expected, radii), abs=0.005)
    assert result.intervals[1, 0].tolist() == [0, 1]


def test_kept_solvers_act_as_reported(run):
    result, place = run
    xs = np.linspace(-1, 1, 101)[:, None]

    def earned(shift, **choice):
        policy = rcjax.load_policy(place, source=0, **choice)
        return 1 - np.abs(jax.vmap(policy)(xs + shift) - xs / 4).mean()

    for solver in range(result.solvers[0]["admissible"]):
        assert earned(0, solver=solver) > 0.88
        assert earned(2, solver=solver, target=result.tasks[2]) > 0.88
        assert earned(2, solver=solver, target=2, adapted=False) < 0.8
    for choice, advice in [
        ({}, "source="),
        ({"source": 3}, "from 0 to 2"),
        ({"source": "nope"}, "no task 'nope'"),
        ({"source": 0, "solver": 9}, "solver must be"),
    ]:
        with pytest.raises(ValueError, match=advice):
            rcjax.load_policy(result, **choice)


def test_the_folder_holds_the_result_its_tables_and_its_figures(run):
    result, place = run
    assert rcjax.load(place) == result
    stored = pd.read_csv(place / "distance.csv", index_col=0)
    np.testing.assert_allclose(stored, result.to_dataframe("distance"), atol=1e-6)
    assert [*stored.index] == [*stored.columns] == result.tasks
    pair = result.to_dataframe().set_index(["target", "source"]).loc[*result.tasks[:-4:-2]]
    assert pair["zero_shot"] == result.zero_shot[2, 0] != result.zero_shot[0, 2]
    assert {"map.png", "map.pdf", "curves.png", "report.html"} <= {p.name for p in place.iterdir()}
    printed = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert np.shape(printed["gaps"]) == np.shape(printed["random_gaps"]) == (3, 3, 6)


def test_zero_shot_is_the_first_radius_whatever_else_is_in_the_family(run):
    alone = mapped(f"{__file__}:shifted", vary="shift=0..2:2", radii=None, zero_shot=True)
    np.testing.assert_array_equal(alone.zero_shot, run[0].zero_shot[::2, ::2])
    assert (alone.distance, alone.intervals, alone.radii) == (None, None, [0])


def test_raw_observations_reach_the_solvers_as_they_are():
    """So large an offset saturates a network, unless it is whitened away."""
    tasks, options = (shifted(0.5), shifted(1000)), {"radii": None, "zero_shot": True}
    assert mapped(*tasks, **options).unsolved == []
    raw = mapped(*tasks, **options, raw_observations=True)
    assert raw.unsolved == [1]
    assert raw.budget["raw_observations"] is True
    xs = np.linspace(-1, 1, 101)[:, None]
    assert np.abs(jax.vmap(rcjax.load_policy(raw, source=0))(xs + 0.5) - xs / 4).mean() < 0.12


@pytest.mark.usefixtures("uncached", "whole_chunks")
def test_a_stopped_run_resumes_to_the_same_map_and_can_choose_anew(run, tmp_path, monkeypatch):
    saves, save = [], journal.Journal.save_or_stop

    def stop_now_and_then(book, *arguments):
        saves.append(book)
        if len(saves) in (3, 15, 40):
            book._signal = 15
        save(book, *arguments)

    monkeypatch.setattr(journal.Journal, "save_or_stop", stop_now_and_then)

    def again(**options):
        return mapped(f"{__file__}:shifted", vary="shift=0,1,2", out=tmp_path, **options)

    for _ in range(3):
        with pytest.raises(Stopped):
            again(choose=1)
    assert "`distance` is unfinished" in str(rcjax.load(tmp_path))
    assert dataclasses.replace(again(choose=1), seconds=run[0].seconds) == run[0]
    assert again(choose=2).chosen == run[0].choose(2).chosen
    with pytest.raises(ValueError, match="holds a run with seed 0"):
        again(seed=1)


@pytest.mark.slow
def test_an_unsolved_source_and_a_divergence_never_become_distances(tmp_path):
    def fragile(key, x, action, params):
        *seen, reward, ended = _step(key, x, action, params)
        return *seen, jnp.where(reward < 0.2, jnp.nan, reward), ended

    tasks = [
        shifted(0),
        shifted(0, best=0.5),
        dataclasses.replace(shifted(0, gain=np.nan, threshold=None), name="broken"),
        dataclasses.replace(shifted(40), step=fragile),
    ]
    result = mapped(tasks, radii=[0.1], choose=3, out=tmp_path)
    assert result.unsolved == [1, 2, 3]
    assert np.isnan(result.distance[:, 1:]).all()
    assert np.isnan(result.distance[2:, 0]).all()
    assert result.lower_bounds[:, 0].tolist() == [False, True, False, False]
    assert result.chosen == [0]
    assert result.to_dict()["distance"][3] == [None] * 4
    for words in ("'broken' has no threshold", "No policy reached", "a solver diverged on task 3"):
        assert words in str(result)
    with pytest.raises(ValueError, match="no solver reached"):
        rcjax.load_policy(tmp_path, source=1)


@pytest.mark.slow
def test_discrete_spaces_have_no_adapter_but_the_identity():
    result = mapped(probes.quiz(), probes.quiz(probes.RELABELLED), solvers=2)
    np.testing.assert_array_equal(result.distance, [[0, 1], [1, 0]])
    assert result.lower_bounds.tolist() == [[False, True], [True, False]]
    policy = rcjax.load_policy(result, source=0, target=1)
    assert [policy(cue) for cue in range(3)] == [0, 1, 2]


@pytest.mark.long
def test_an_accelerators_plan_gives_the_same_picture(run, accelerated):
    result = mapped(f"{__file__}:shifted", vary="shift=0,1,2", radii=[0.45], solvers=2)
    np.testing.assert_allclose(result.gaps, run[0].gaps[:, :, [0, 4]], atol=0.15)


@pytest.mark.parametrize(
    ("tasks", "options", "advice"),
    [
        (["cartpole-up"], {}, "2 to 128 tasks"),
        (["cartpole-up"], {"vary": "force=1..9:129"}, "or --zero-shot"),
        (["cartpole-up"], {"vary": "force=1..9:1025", "zero_shot": True}, "2 to 1,024"),
        (["cartpole-up"], {"vary": "force=1..9:1"}, "2 or more steps"),
        (["cartpole-up"], {"vary": "force=1,2", "choose": 3}, "choose must be"),
        (["cartpole-up"], {"vary": "force=1,2", "solvers": 0}, "solvers must be"),
        (["cartpole-up"], {"vary": "force=1,2", "radii": [-1]}, "radius must be"),
        (["cartpole-up"], {"vary": "force=1,2", "radii": [1], "zero_shot": True}, "no radius"),
        (["cartpole-up", "cartpole-up,actions=continuous"], {}, "compare --ladder"),
    ],
)
def test_bad_input_is_refused_before_anything_compiles(tasks, options, advice, compilations):
    with pytest.raises(ValueError, match=advice):
        rcjax.distance(*tasks, **options)
    assert not compilations


@pytest.mark.long
def test_a_ladder_takes_radii():
    def quarter(seen):
        return seen / 4

    ladder = "identity,affine:0.1,affine:0.6"
    result = rcjax.transfer(
        quarter, shifted(0), shifted(2), ladder=ladder, preset="quick", progress=False
    )
    gaps = [rung["gap"] for rung in result.adapters]
    # At 0.1 the miss of 0.5 falls by 0.1 times the root of 1 + 1/4 + 1/4 + 1/48.
    assert gaps == pytest.approx([0.444, 0.311, 0], abs=0.02)
    adapted = rcjax.load_policy(result, policy=quarter)
    assert adapted([2.0])[0] == pytest.approx(0, abs=0.1)


def two_faced(gain=1.0):
    """It pays more when it is built from a plain number than when it is traced."""
    plain = shifted()
    best = 1.0 if isinstance(gain, jax.core.Tracer) else 2.0
    return dataclasses.replace(plain, params={**plain.params, "gain": gain, "best": best})


@pytest.mark.long
def test_a_family_is_held_to_a_plain_loop():
    with pytest.raises(ValueError, match="in a plain loop"):
        mapped(f"{__file__}:two_faced,gain=0.5..1", shifted(1), radii=None, zero_shot=True)
