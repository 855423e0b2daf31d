"""`compare` on tasks whose C can be worked out on paper."""

import flax.linen as nn
import jax
import numpy as np
import pytest

import rcjax
from tests import probes
from tests.probes import ANYTHING, MATCHING, RELABELLED, TWO_SUFFICE, quiz

IDENTITY = {"encoder": "identity", "decoder": "identity"}


def compare(task1, task2, **options):
    return rcjax.compare(
        task1, task2, **{"preset": "quick", "seeds": 2, "progress": False, **options}
    )


@pytest.mark.parametrize(
    ("rewards1", "rewards2", "spaces", "complexity", "verdict", "basis"),
    [
        (MATCHING, ANYTHING, {}, 2 / 3, "does-not-reduce", "bound"),
        (ANYTHING, MATCHING, {}, 0, "reduces", "bound"),
        (MATCHING, RELABELLED, {}, 0, "reduces", "search"),
        (MATCHING, TWO_SUFFICE, {}, 1 / 3, "does-not-reduce", "search"),
        (TWO_SUFFICE, MATCHING, {}, 0, "reduces", "search"),
        (MATCHING, MATCHING, IDENTITY, 0, "reduces", "search"),
        (MATCHING, RELABELLED, IDENTITY, 1, "does-not-reduce", "search"),
        (MATCHING, ANYTHING, IDENTITY, 1, "does-not-reduce", "search"),
        (TWO_SUFFICE, MATCHING, IDENTITY, 1 / 3, "does-not-reduce", "search"),
    ],
)
def test_known_answers(rewards1, rewards2, spaces, complexity, verdict, basis):
    result = compare(quiz(rewards1), quiz(rewards2), **spaces)
    assert result.complexity == pytest.approx(complexity, abs=0.015)
    assert (
        result.interval[0] <= result.complexity <= result.interval[1] <= result.interval[0] + 0.02
    )
    assert (result.verdict, result.basis) == (verdict, basis)
    assert (result.ceiling is None) == bool(spaces)
    assert result.bounds[0] - 1e-9 <= complexity <= result.bounds[1] + 1e-9
    assert result.bounds[0] >= complexity - 0.07  # every adapter is tried here


@pytest.mark.parametrize(
    ("rewards2", "spaces", "cause"),
    [(ANYTHING, {}, "constant"), (TWO_SUFFICE, {}, "actions"), (RELABELLED, IDENTITY, None)],
)
def test_a_cause_is_named_only_where_it_is_the_obstacle(rewards2, spaces, cause):
    result = compare(quiz(), quiz(rewards2), **spaces)
    assert (result.verdict, result.cause, result.trivial) == ("does-not-reduce", cause, False)


def test_a_reduction_by_a_constant_action_is_trivial_and_one_by_the_identity_is_not():
    assert compare(quiz(ANYTHING), quiz()).affine["trivial"]
    by_identity = compare(quiz(), quiz(), **IDENTITY)
    assert (by_identity.trivial, by_identity.affine) == (False, None)


@pytest.mark.long
def test_the_interval_of_a_small_gap_that_a_search_left_holds_0():
    """Only a perfect aim solves task 1, and a search stops just short of that."""
    spaces = {"encoder": "affine", "decoder": "affine", "policy_space": "affine"}
    result = compare(probes.aim(threshold=1.0), probes.aim(), seeds=1, **spaces)
    assert result.interval[0] == 0 < result.complexity < 0.02
    assert "So small a shortfall still counts as solved." in str(result)


@pytest.mark.long
def test_the_one_pair_that_suffices_is_found_among_eight_actions():
    # Each of six actions pays best on one cue; the last two between them reach 1 on all.
    rewards = np.hstack([1.5 * np.eye(6), np.eye(2).repeat(3, axis=0)])
    result = compare(quiz(), quiz(rewards))
    assert result.complexity == pytest.approx(1 / 3, abs=0.015)


def test_a_wide_tolerance_does_not_set_a_task_against_itself():
    nearly = quiz(MATCHING + 0.92 * RELABELLED)
    result = compare(nearly, nearly, tolerance=0.1, **IDENTITY)
    assert result.complexity == pytest.approx(0.08, abs=0.005)
    assert result.verdict == "reduces"


@pytest.mark.long
def test_a_gap_left_by_training_stands_only_if_the_control_passes():
    # An affine encoder and decoder are few, but five cues make too many tables to try them all.
    five = np.eye(5)[:, :3] + np.eye(5)[:, 2:] * [0, 1, 1]
    found = compare(quiz(five), quiz(TWO_SUFFICE))
    assert found.complexity == pytest.approx(1 / 5, abs=0.015)
    assert (found.verdict, found.control) == ("does-not-reduce", 0)

    unreachable = compare(quiz(five, threshold=2.0), quiz(MATCHING))
    assert (unreachable.verdict, unreachable.control) == ("undecided", 0.5)


@pytest.mark.long
def test_a_continuous_task_relative_to_a_discrete_one():
    # Three levels miss a uniform target on [0, 2] by 1/6 on average, and one level by 1/2.
    result = compare(probes.aim(), quiz())
    assert result.complexity == pytest.approx(1 - (5 / 6) / 0.9, abs=0.015)
    assert result.ceiling == pytest.approx(1 - 0.5 / 0.9, abs=0.015)
    assert (result.verdict, result.cause) == ("does-not-reduce", "actions")


@pytest.mark.long
def test_the_audited_method_can_play_with_sac():
    result = compare(probes.aim(slope=-1.0), probes.aim(), learner="sac", alphas=[0.1], **IDENTITY)
    assert result.cells["admissible"] >= 2
    assert result.complexity == pytest.approx(1, abs=0.1)
    assert (result.verdict, result.learner) == ("does-not-reduce", "sac")


@pytest.mark.long
def test_a_discrete_task_relative_to_a_continuous_one():
    result = compare(quiz(), probes.aim())
    assert (result.complexity, result.verdict) == (0, "reduces")


def test_the_kept_policies_solve_and_fail_as_reported(tmp_path):
    compare(quiz(), quiz(TWO_SUFFICE), out=tmp_path)
    cues = np.arange(3)
    alone = jax.vmap(rcjax.load_policy(tmp_path, adapted=False))(cues)
    assert np.array(TWO_SUFFICE)[cues, alone].all()
    assert MATCHING[cues, jax.vmap(rcjax.load_policy(tmp_path))(cues)].sum() == 2


@pytest.mark.slow
def test_the_same_seed_gives_the_same_result():
    first, again, other = (compare(quiz(), quiz(ANYTHING), seed=seed) for seed in (3, 3, 4))
    assert first.complexity == again.complexity != other.complexity
    assert first.to_dataframe().equals(again.to_dataframe())


@pytest.mark.parametrize("method", ["audited", "paper"])
@pytest.mark.slow
def test_without_an_admissible_policy_there_is_no_number(method, tmp_path):
    result = compare(quiz(), quiz(threshold=1.5), method=method, out=tmp_path)
    assert (result.complexity, result.interval, result.verdict) == (None, None, "undecided")
    assert result.cells["admissible"] == 0 < result.cells["total"]
    assert rcjax.load(tmp_path) == result


@pytest.mark.parametrize("broken_first", [True, False])
@pytest.mark.slow
def test_a_task_that_diverges_is_reported_and_never_scored(broken_first, tmp_path):
    tasks = [quiz(np.full((3, 3), np.nan)), quiz()]
    result = compare(*(tasks if broken_first else tasks[::-1]), out=tmp_path)
    assert (result.complexity, result.verdict) == (None, "undecided")
    assert "not finite" in result.reason
    assert result.cells["failed"] == result.cells["total"] == 8


@pytest.mark.slow
def test_the_papers_method_reports_the_largest_admissible_alpha():
    options = {"method": "paper", "alphas": [100, 0.1, 0.01], **IDENTITY}
    result = compare(quiz(), quiz(MATCHING + 0.999 * RELABELLED, threshold=0.999), **options)
    assert (result.complexity, result.verdict, result.learner) == (1, "undecided", "pg")
    result = compare(quiz(), quiz(), **options)
    assert result.complexity == 0
    assert result.cells == {"total": 6, "admissible": 4, "failed": 0}


@pytest.mark.slow
def test_the_papers_method_gives_the_ceiling_too():
    result = compare(quiz(), quiz(), method="paper")
    assert result.ceiling == pytest.approx(2 / 3, abs=0.015)


@pytest.mark.slow
def test_a_flax_module_is_a_space():
    result = compare(quiz(), quiz(RELABELLED), encoder="identity", decoder=nn.Dense(3))
    assert (result.complexity, result.ceiling, result.decoder) == (0, None, "flax:Dense")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": [1, -0.5]}, "alpha -0.5 is out of range"),
        ({"alphas": []}, "one or more numbers"),
        ({"alphas": [np.nan]}, "finite"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": 4000}, "more than 4,096 games"),
        ({"seed": 1.5}, "seed must be"),
        ({"method": "papr"}, "did you mean paper"),
        ({"learner": "dqn"}, "pg, ppo"),
        ({"preset": "huge"}, "quick, standard, paper"),
        ({"tolerance": 1}, "tolerance"),
        ({"encoder": "identity"}, r"equal observation shapes.*Discrete\(3\).*\(1,\); use affine"),
        ({"encoder": "any"}, "needs discrete observations"),
        ({"decoder": "identity"}, "equal action shapes"),
        ({"decoder": nn.Dense(7)}, "1 features to one of 3"),
        ({"out": __file__}, "is a file"),
    ],
)
def test_bad_input_is_refused_before_anything_compiles(options, message, compilations):
    with pytest.raises(ValueError, match=message):
        compare(quiz(), probes.aim(), **options)
    assert compilations == []


def test_a_bounds_answer_shows_before_the_game_and_spares_the_audit(capsys):
    result = compare(quiz(), quiz(ANYTHING), progress=True)
    before, _, _ = capsys.readouterr().err.partition("Playing the game")
    assert f"= {result.complexity:.3f}, 95% interval" in before
    assert (result.cells["total"], result.audit_runs["total"]) == (8, 0)
    assert result.to_dataframe()["audited_gap"].max() <= result.ceiling + 0.02
