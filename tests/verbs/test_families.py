"""The ladder, `order` and `verify`, on tasks whose answers can be worked out on paper."""

import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from tests.probes import ANYTHING, MATCHING, RELABELLED, TWO_SUFFICE, quiz

QUICK = {"preset": "quick", "progress": False}
FAMILY = {"matching": MATCHING, "anything": ANYTHING, "relabelled": RELABELLED, "two": TWO_SUFFICE}
# One, two or three actions are needed, and k of them answer k of three cues, or 2 of TWO_SUFFICE's.
MATRIX = np.array([[0, 2, 0, 1], [0, 0, 0, 0], [0, 2, 0, 1], [0, 1, 0, 0]]) / 3


def finite(rewards, name):
    transition = np.full((3, 3, 3), 1 / 3)
    return rcjax.finite_task(
        horizon=1, initial=transition[0, 0], transition=transition, reward=rewards, name=name
    )


@pytest.mark.long
def test_the_ladder_finds_the_smallest_rung_that_reduces(tmp_path):
    ladder = "identity, permutation,any,mlp:8"
    result = rcjax.compare(quiz(), quiz(RELABELLED), ladder=ladder, out=tmp_path, **QUICK)
    rungs = [(rung["space"], rung["complexity"]) for rung in result.ladder]
    assert rungs == [("identity", 1), ("permutation", 0), ("any", 0), ("mlp:8", 0)]
    assert (result.smallest_reducing, result.encoder) == ("permutation", "mlp:8")
    assert rcjax.load(tmp_path) == result
    assert (tmp_path / "ladder.png").is_file()
    assert [rcjax.load_policy(tmp_path)(cue) for cue in range(3)] == [0, 1, 2]


@pytest.mark.long
def test_a_ladder_of_decoders_falls_and_need_not_reach_0():
    options = {"encoder": "identity", "ladder": ["identity", "permutation", "any"], **QUICK}
    result = rcjax.compare(quiz(), quiz(TWO_SUFFICE), **options)
    values = [rung["complexity"] for rung in result.ladder]
    assert values == pytest.approx([1, 1 / 3, 1 / 3], abs=0.02)
    assert values == sorted(values, reverse=True)
    assert (result.smallest_reducing, result.encoder) == (None, "identity")


@pytest.mark.long
def test_permutations_too_many_to_list_are_learned():
    shuffled = np.eye(7)[:, [3, 0, 6, 5, 1, 2, 4]]
    spaces = {"encoder": "identity", "decoder": "permutation", "seeds": 1}
    result = rcjax.compare(quiz(np.eye(7)), quiz(shuffled), **spaces, **QUICK)
    assert (result.complexity, result.verdict) == (0, "reduces")


@pytest.mark.parametrize("exact", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_order_finds_the_classes_and_the_chain(exact):
    make = finite if exact else lambda rewards, name: quiz(rewards, name=name)
    result = rcjax.order([make(r, name) for name, r in FAMILY.items()], exact=exact, **QUICK)
    assert result.tasks == list(FAMILY)
    np.testing.assert_allclose(result.complexity, MATRIX, atol=1e-9 if exact else 0.02)
    assert result.classes == [[0, 2], [1], [3]]
    assert str(result).splitlines()[:3] == [
        "matching and relabelled are equally hard.",
        "anything is easier than two.",
        "two is easier than matching and relabelled.",
    ]
    assert result.incomparable == result.undecided == result.violations == []
    if not exact:
        played = [[pair["cells"]["total"] > 0 for pair in row] for row in result.pairs]
        assert np.argwhere(played).tolist() == [[0, 2], [0, 3], [2, 0], [2, 3], [3, 0], [3, 2]]


@pytest.mark.slow
def test_with_identity_spaces_relabelled_tasks_are_incomparable(tmp_path):
    spaces = {"encoder": "identity", "decoder": "identity"}
    result = rcjax.order(quiz(), quiz(RELABELLED), **spaces, **QUICK)
    assert (result.incomparable, result.edges) == ([[0, 1]], [])
    result.save(tmp_path)
    for source, answers in enumerate([[0, 1, 2], [1, 2, 0]]):
        policy = rcjax.load_policy(tmp_path, source=source, target=1 - source)
        assert [policy(cue) for cue in range(3)] == answers


@pytest.mark.slow
def test_a_task_that_sees_nothing_is_settled_by_its_constants():
    hidden = rcjax.compare(rcjax.make_task(quiz(), "obs.hide=0"), quiz(), seeds=1, **QUICK)
    assert hidden.complexity == pytest.approx(2 / 3, abs=0.02)
    assert (hidden.verdict, hidden.basis) == ("does-not-reduce", "bound")


@pytest.mark.long
def test_a_column_without_an_admissible_policy_is_undecided():
    result = rcjax.order(quiz(name="quiz"), vary={"obs.noise": [0, 1]}, **QUICK)
    assert result.tasks == ["quiz,obs.noise=0", "quiz,obs.noise=1"]
    assert result.verdicts == [["reduces", "undecided"], ["does-not-reduce", "reduces"]]
    assert (result.complexity[0][1], result.incomparable) == (None, [])


@pytest.mark.long
def test_verify_finds_a_counterexample_to_a_wrong_reduction():
    # Answering with the cue suits both tasks, but the second has other solutions.
    rewards = TWO_SUFFICE | np.eye(3, dtype=int)
    result = rcjax.verify(quiz(), quiz(rewards), **QUICK)
    answers = [result.hardest_policy(cue) for cue in range(3)]
    assert (result.verdict, result.gap) == ("fails", 1)
    assert rewards[range(3), answers].all()
    assert rcjax.verify(quiz(), quiz(RELABELLED), decoder=lambda a: (a + 2) % 3, **QUICK).gap == 0


def planner(places):
    """A shortest way north, around one obstacle: breadth-first search from the goal."""
    x, y = jnp.mgrid[-2:3, -2:3]
    distance = jnp.where((x == places[1, 0]) & (y == places[1, 1]), 0, 99)
    blocked = (x == places[2, 0]) & (y == places[2, 1])
    for _ in range(9):
        padded = jnp.pad(distance, 1, constant_values=99)
        around = jnp.stack(
            [padded[1:-1, 2:], padded[2:, 1:-1], padded[1:-1, :-2], padded[:-2, 1:-1]]
        )
        distance = jnp.where(blocked, 99, jnp.minimum(distance, 1 + around.min(0)))
    return around[:, *(places[0].astype(int) + 2)].argmin()


@pytest.mark.long
def test_proposition_3_holds_with_the_corrected_encoder_alone():
    def verify(**spaces):
        policies = [planner, lambda places: 0]
        return rcjax.verify(
            "navigation,goal=east", "navigation", policies=policies, **spaces, **QUICK
        )

    corrected = verify()
    assert (corrected.verdict, corrected.gap) == ("holds", 0)
    assert [row["status"] for row in corrected.policies] == ["admissible", "inadmissible"]
    printed = verify(encoder=lambda places: places[:, ::-1] * jnp.array([1, -1]))
    assert (printed.verdict, printed.gap > 0.8) == ("fails", True)


@pytest.mark.long
def test_proposition_4_holds_only_for_cameras_that_see_the_table():
    options = {"encoder": "affine", "decoder": "any", "seeds": 1, "alphas": [1], **QUICK}
    result = rcjax.compare("grasp,azimuth=120,elevation=20", "grasp", **options)
    assert result.verdict == "reduces"
    result = rcjax.compare("grasp,elevation=-20", "grasp", **options)
    assert result.complexity == pytest.approx(1 - (0.185 / 0.3) ** 2 * 2 / 3, abs=0.01)
    assert result.verdict == "does-not-reduce"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rcjax.compare(quiz(), quiz(), ladder="mlp:8,affine"), "affine after mlp:8"),
        (lambda: rcjax.compare(quiz(), quiz(), ladder=","), "1 to 12 function spaces"),
        (lambda: rcjax.compare(quiz(), "grasp", ladder="identity,affine"), "equal observation"),
        (
            lambda: rcjax.compare(quiz(), quiz(), ladder="any", encoder="any", decoder="any"),
            "leave",
        ),
        (lambda: rcjax.compare(quiz(), "grasp", decoder="permutation"), "equal action shapes"),
        (lambda: rcjax.order("grasp"), "2 to 32 tasks, not 1"),
        (lambda: rcjax.order("grasp", vary={"azimuth": range(33)}), "not 33"),
        (lambda: rcjax.order("grasp", "grasp"), "two tasks are called 'grasp'"),
        (lambda: rcjax.order("grasp", vary="azimut=1,2"), "did you mean azimuth"),
        (lambda: rcjax.order("grasp", vary="azimuth"), "cannot read vary"),
        (lambda: rcjax.order("grasp", vary="azimuth=1,elevation=2"), "give one key"),
        (lambda: rcjax.order("grasp", "navigation", exact=True), "use compare"),
        (lambda: rcjax.order("grasp", "navigation", exact=True, seeds=2), "leave out seeds"),
        (lambda: rcjax.verify("grasp", "grasp", encoder=jnp.ravel), r"shape \(3, 3\), not \(9,\)"),
        (lambda: rcjax.verify("grasp", "grasp", decoder=lambda a: [1, 0][a]), "jax.numpy"),
        (lambda: rcjax.verify("grasp", "grasp", decoder="affine"), "file.py:function"),
        (lambda: rcjax.verify(quiz(), quiz(), policies=jnp.sin), "sin must return an integer"),
    ],
)
def test_bad_input_is_refused_before_anything_compiles(call, message, compilations):
    with pytest.raises(ValueError, match=message):
        call()
    assert compilations == []


def test_a_decoder_that_leaves_the_action_space_is_refused():
    with pytest.raises(ValueError, match="takes 3 to 4; return 0 to 3"):
        rcjax.verify("navigation,goal=east", "navigation", decoder=lambda action: action + 1)
