"""Runs that each release stored act as they did in that release. Never rewrite them.

`releases/make.py` made them, and recorded their actions, with the code of the release.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import rcjax
from tests.results.releases import tasks

HERE = Path(__file__).with_name("releases")
RUNS = sorted(path.parent.relative_to(HERE).as_posix() for path in HERE.glob("*/*/actions.json"))


def assert_acts_as_recorded(place, run):
    result = rcjax.load(place)
    for record in json.loads((HERE / run / "actions.json").read_text()):
        code = {"policy": tasks.teacher, "encoder": tasks.ENCODER}  # used where a run needs it
        policy = rcjax.load_policy(result, **record["options"], **code)
        state, actions = getattr(policy, "initial_state", None), []
        for seen in map(np.array, record["seen"]):
            state, action = (None, policy(seen)) if state is None else policy(state, seen)
            actions.append(action)
        np.testing.assert_allclose(
            actions, record["actions"], atol=2e-5, err_msg=str(record["options"])
        )


def test_the_releases_have_every_kind_of_run_that_keeps_a_policy():
    for release, kinds in [
        ("887849c", {"Comparison", "Transfer"}),
        ("1781d71", {"Comparison", "Transfer", "Order", "Distance"}),
        ("d62660a", {"Comparison", "Transfer", "Distance", "Training"}),
    ]:
        assert {type(rcjax.load(each)).__name__ for each in (HERE / release).iterdir()} == kinds


@pytest.mark.parametrize("run", RUNS)
def test_its_policies_give_the_actions_of_their_release(run):
    assert_acts_as_recorded(HERE / run, run)


@pytest.mark.parametrize("run", ["887849c/onnx_file", "1781d71/distance", "1781d71/order"])
def test_they_still_do_once_saved_again(run, tmp_path):
    rcjax.load(HERE / run).save(tmp_path)
    assert_acts_as_recorded(tmp_path, run)
