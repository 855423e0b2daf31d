import json

import numpy as np
import pytest

import rcjax
from rcjax.core.seeds import Seed
from rcjax.estimate.learning import evaluation
from rcjax.tasks import finite, tables
from tests import probes

# Go to state 1, then stay there and earn 1 at each of the two steps that remain.
SWITCH = {
    "horizon": 3,
    "initial": [1, 0],
    "transition": [[[1, 0], [0, 1]], [[0, 1], [1, 0]]],
    "reward": [[0, 0], [1, 0]],
}


@pytest.fixture
def from_file(tmp_path):
    def load(content, options="", encoding="utf-8"):
        path = tmp_path / "my, task.JSON"
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding)
        return rcjax.make_task(f"{path}{options}")

    return load


def test_the_threshold_is_by_default_the_best_that_a_policy_can_see_its_way_to(from_file):
    assert from_file(SWITCH).threshold == 2
    assert from_file(SWITCH, ",horizon=5").threshold == 4
    assert from_file({**SWITCH, "observation": [0, 0], "initial": [0.5, 0.5]}).threshold == 1.5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_may_be_saved_as_people_save_them(from_file, encoding):
    text = json.dumps({key.title(): value for key, value in SWITCH.items()}, indent=2)
    assert from_file(text.replace("\n", "\r\n"), encoding=encoding).threshold == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transition": [[[1, 0], [0, 1]], [[0.4, 0.5], [1, 0]]]}, "transition[1][0] sums to 0.9"),
        ({"transition": [[[1, 0], [0, 1]], [[0, 1], [1]]]}, "transition[1][1] has 1 entries"),
        ({"transition": [[[1, 0], [0, 1]], [[0, 1]]]}, "transition[1] has 1 entries; give 2"),
        ({"transition": [[1, 0], [0, 1]]}, "transition[0][0] must be a list, not 1"),
        ({"initial": [1.5, -0.5]}, "initial[1] is -0.5"),
        ({"initial": [1, 1]}, "initial sums to 2"),
        ({"initial": []}, "the length of initial"),
        ({"reward": [[0, 0], [1, "0,5"]]}, "reward[1][1] must be a finite number"),
        ({"reward": [[0, 0], [np.nan, 0]]}, "reward[1][0] must be a finite number"),
        ({"observation": [0, 0.5]}, "observation[1] is 0.5"),
        ({"threshold": 2.5}, "threshold 2.5 is out of reach, since no policy returns more than 2"),
        ({"treshold": 2}, "unknown key 'treshold'; did you mean threshold"),
        ({"Horizon": 4}, "'Horizon' is given twice"),
        ({"horizon": "3"}, "horizon must be a whole number"),
        ({"reward": [[-1, -1], [-1, -1]]}, "set floor"),
    ],
)
def test_a_fault_is_named_by_its_place(from_file, changes, message):
    with pytest.raises(ValueError, match="JSON': ") as caught:
        from_file({**SWITCH, **changes})
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"horizon": 3,\n}', "line [12] column"),
        ("[]", "one object"),
        ("{}", "'horizon' is missing"),
    ],
)
def test_a_file_that_is_no_task_says_why(from_file, text, message):
    with pytest.raises(ValueError, match=message):
        from_file(text)


def test_a_task_with_too_many_policies_needs_a_threshold_that_is_not_plainly_out_of_reach():
    fields = {
        "horizon": 2,
        "initial": np.eye(30)[0],
        "transition": np.eye(30)[:, None].repeat(2, axis=1),
        "reward": np.ones((30, 2)),
    }
    assert rcjax.finite_task(**fields, threshold=2).threshold == 2
    for threshold, message in ((None, "give a threshold"), (2.1, "out of reach")):
        with pytest.raises(ValueError, match=message):
            rcjax.finite_task(**fields, threshold=threshold)


def test_sampled_episodes_have_the_exact_mean():
    generator = np.random.default_rng(0)
    task = rcjax.finite_task(
        horizon=4,
        initial=[0.1, 0, 0.3, 0.6],
        transition=generator.dirichlet(np.full(4, 0.3), (4, 2)),
        reward=generator.random((4, 2)),
        observation=[1, 0, 2, 1],
    )
    environment, policy = probes.ready(task)
    table = finite.tables_of(task)
    networks = [policy.network.table(row) for row in table.rows(np.arange(8))]
    sampled = evaluation.returns(
        environment, [policy.replace(network=n) for n in networks], 1024, Seed.of()
    )
    np.testing.assert_allclose(sampled.mean(1), tables.returns(table), atol=0.02)


def test_memory_may_reach_a_threshold_that_no_memoryless_policy_does(tmp_path):
    """A cue, then a blank on which the cue must be named."""
    stay = np.eye(4)[[2, 3, 2, 3]]
    fields = {
        "horizon": 2.0,
        "initial": [0.5, 0.5, 0, 0],
        "observation": [0, 1, 2, 2],
        "transition": np.stack([stay, stay], 1).tolist(),
        "reward": [[0, 0], [0, 0], [1, 0], [0, 1]],
    }
    (path := tmp_path / "cue.json").write_text(json.dumps(fields))
    assert rcjax.make_task(f"{path},threshold=0.5001").threshold == 0.5
    assert rcjax.make_task(f"{path},threshold=1,obs.history=2").threshold == 1
    for options, message in (
        ("threshold=1", "more than 0.5"),
        ("threshold=1.1,obs.history=2", "more than 1"),
        ("obs.history=2", "give a threshold"),
    ):
        with pytest.raises(ValueError, match=message):
            rcjax.make_task(f"{path},{options}")


def test_what_json_forbids_is_shown(from_file):
    with pytest.raises(ValueError, match=r"line 2 column 1.*at '// two rooms'"):
        from_file("\n// two rooms\n" + json.dumps(SWITCH))
