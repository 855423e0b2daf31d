import csv
import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from benchmarks.own_environment import slider
from benchmarks.own_tasks import homing
from rcjax.core.seeds import Seed
from rcjax.estimate.experts.given import as_policy
from rcjax.estimate.problem import profiles
from rcjax.policies import names
from tests import limited
from tests.policies.test_importing import graph, op
from tests.probes import ANYTHING, MATCHING, RELABELLED, TWO_SUFFICE, aim, quiz

OPTIONS = {"preset": "quick", "progress": False}


def echo(cue):
    return cue


def test_the_smallest_adapter_is_found_saved_and_loaded(tmp_path):
    result = rcjax.transfer(
        echo, quiz(), quiz(RELABELLED), ladder="identity,permutation,any", out=tmp_path, **OPTIONS
    )
    assert result.source_return == 1
    assert [(row["space"], row["gap"]) for row in result.adapters] == [
        ("identity", 1),
        ("permutation", 0),
        ("any", 0),
    ]
    assert result.smallest == result.saved == "permutation"
    assert rcjax.load(tmp_path) == result
    with pytest.raises(ValueError, match="policy="):
        rcjax.load_policy(tmp_path)
    adapted = rcjax.load_policy(tmp_path, policy=echo)
    assert [int(adapted(cue)) for cue in range(3)] == RELABELLED.argmax(1).tolist()
    with (tmp_path / "adapters.csv").open() as table:
        assert [row["gap"] for row in csv.DictReader(table)] == ["1.0", "0.0", "0.0"]


def test_advice_on_a_weak_expert_is_given_only_if_no_adapter_succeeds():
    def notes(ladder):
        tasks = quiz(), quiz(RELABELLED)
        weak = lambda cue: (cue + 1) % 2  # noqa: E731
        return rcjax.transfer(echo, *tasks, ladder=ladder, expert=weak, **OPTIONS).notes

    assert "below the threshold" in " ".join(notes("identity"))
    assert notes("identity,permutation") == []


def test_a_policy_with_two_actions_answers_two_cues_of_three():
    result = rcjax.transfer(
        lambda cue: cue % 2, quiz(TWO_SUFFICE), quiz(), encoder="any", decoder="any", **OPTIONS
    )
    [row] = result.adapters
    assert row["gap"] == pytest.approx(1 / 3, abs=0.02)
    assert result.smallest is None


@pytest.mark.slow
def test_an_onnx_policy_is_adapted_and_outlives_its_file(tmp_path):
    import onnx

    model = onnx.load(graph(tmp_path / "p.onnx", op("Identity", "x")))
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 1
    onnx.save(model, tmp_path / "p.onnx")
    policy, target = f"{tmp_path}/p.onnx,actions=rescale", aim(slope=-1.0, threshold=0.97)
    result = rcjax.transfer(
        policy, aim(), target, ladder="identity,affine", out=tmp_path / "run", **OPTIONS
    )
    assert result.source_return == pytest.approx(1, abs=1e-5)
    # Unadapted it misses by |2x|, which is 1 on average.
    assert [row["gap"] for row in result.adapters] == pytest.approx([1, 0], abs=0.02)
    (tmp_path / "p.onnx").unlink()
    for adapted in (rcjax.load_policy(tmp_path / "run"), rcjax.import_policy(result, target)):
        assert float(adapted(np.array([0.5]))[0]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.slow
def test_an_adapter_is_improved_past_the_threshold_and_shown_as_matrices():
    target = aim(slope=0.5, threshold=0.8)
    result = rcjax.transfer(lambda x: 1 + x, aim(), target, ladder="affine", **OPTIONS)
    assert result.adapters[0]["return"] > 0.98
    [[[a]], [b]], [[[c]], [d]] = (result.matrices[end].values() for end in ("encoder", "decoder"))
    assert [c * a, c * (1 + b) + d] == pytest.approx([0.5, 1], abs=0.03)


@pytest.mark.long
def test_a_costly_target_on_which_the_policy_earns_its_old_return_is_searched_no_further():
    tasks = slider(), slider(motor=-1, swapped=True)
    result = rcjax.transfer(homing, *tasks, ladder="affine,mlp:4", threshold=-3, **OPTIONS)
    assert result.smallest == "affine"
    assert result.adapters[0]["return"] == pytest.approx(result.source_return, abs=0.3)
    assert [row["runs"]["total"] for row in result.adapters] == [0, 0]
    assert result.expert_runs["total"] == 0


@pytest.mark.slow
def test_a_guide_lends_a_gradient_to_a_policy_that_picks_integers():
    def lean(observation):
        return jnp.where(observation[2] + observation[3] > 0, 2, 1)

    [profile] = profiles("cartpole-up")
    policy = as_policy(names.read(lean, profile.task), profile.survey(), profile.effort, Seed.of())
    features = np.random.default_rng(0).normal(size=(4, 200)).astype(np.float32)
    expected = lean(profile.survey().observations.elements(features))
    assert policy.act(features).argmax(0).tolist() == expected.tolist()
    right = policy.distribution(features).probabilities[2]
    assert len(np.unique(right)) > 50
    assert np.corrcoef(right, expected == 2)[0, 1] > 0.9


@pytest.mark.slow
def test_candidates_are_tested_with_the_others():
    candidates = [echo, lambda cue: 0 * cue]
    result = rcjax.compare(
        quiz(ANYTHING),
        quiz(MATCHING),
        encoder="any",
        decoder="any",
        candidates=candidates,
        **OPTIONS,
    )
    given = [(row["origin"], row["status"]) for row in result._candidates]
    assert {("given: echo", "admissible"), ("given: <lambda>", "inadmissible")} <= {*given}


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: rcjax.transfer(echo, "cartpole-up", "cartpole-up"), "among 4 actions"),
        (lambda: rcjax.transfer(echo, quiz(), aim(), ladder="identity"), "equal observation"),
        (
            lambda: rcjax.compare(quiz(), quiz(), candidates=echo, method="paper"),
            "only the policies from its own games",
        ),
    ],
)
def test_bad_input_is_refused(call, advice):
    with pytest.raises(ValueError, match=advice):
        call()


@pytest.mark.slow
def test_a_target_that_diverges_only_under_the_policy_is_named():
    def step(key, x, action, params):
        return x, x, jnp.where(abs(action[0] - 50) < 1, jnp.nan, action[0]), True

    source = limited.echo()
    target = dataclasses.replace(source, step=step, name="brittle")
    result = rcjax.transfer(lambda x: x / 2 + 50, source, target, ladder="identity", **OPTIONS)
    assert (result.adapters[0]["gap"], result.adapters[0]["return"]) == (None, None)
    assert "With identity, brittle gave values that are not finite (NaN)" in str(result)
