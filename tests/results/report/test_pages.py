"""What the terminal and the pages say of bounds, returns and budgets."""

import dataclasses
import html
import json
import re
import shutil

import pandas as pd
import pytest

import rcjax
from rcjax.results import wording
from tests.results.report import built


def page_of(place):
    """Its words, without markup."""
    text = re.sub(r"<[^>]*>", " ", (place / "report.html").read_text("utf-8"))
    return " ".join(html.unescape(text).split())


def words(result):
    return " ".join(str(result).split())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    built.comparison().save(place := tmp_path_factory.mktemp("run"))
    return place


def test_a_comparison_with_every_field_loads_equal(run):
    result = rcjax.load(run)
    assert result == built.comparison()
    table = result.to_dataframe()
    assert [*table.columns[-3:]] == ["policy_return", "game_return", "audited_return"]
    assert table["game_return"][0] == -1111.5
    pd.testing.assert_frame_equal(pd.read_csv(run / "cells.csv"), table)


def test_scores_stand_beside_returns_and_the_sources_of_their_scale(run):
    for said in (
        "hardest policy's return – -152 (score 1.000)",
        "with its best adapter -1,000 (score 0.250)",
        "best constant action -1,150 (score 0.100)",
        "threshold (score 1) -250 (set by its expert) -155 (given)",
        "floor (score 0) -1,250 (random actions) -1,300 (given)",
        "expert's return -240.5 (still improving) -150 (given)",
        "weak calls a simulator",
        "Games 8 played, 8 admissible, 0 failed",
        built.NOTE,
    ):
        assert said in page_of(run)
    for said in ("C ≥ 0.750", "at most 0.910", "0.942 (-1,111.5)", "gae_lambda 0.95", "a.onnx"):
        assert said in page_of(run)


def test_a_summary_has_the_returns_and_the_runs_left_out_but_no_budget():
    cells, runs = {"total": 8, "admissible": 5, "failed": 1}, {"total": 6, "failed": 2}
    text = words(built.comparison(cells=cells, audit_runs=runs))
    assert "A policy that solves strong fails weak with every adapter." in text
    assert "strong returns -1,000 on weak, where success needs -250." in text
    assert "thresholds -250 (set by its expert) and -155." in text
    assert "Of 8 games, 1 diverged and 2 found no policy that solves task 2." in text
    assert "Of 6 audit runs, 2 diverged." in text
    assert "steps" not in text.removesuffix(built.NOTE)


@pytest.mark.parametrize(
    ("changes", "answer"),
    [
        ({}, "≥ 0.750, 95% interval 0.740 to 0.760; at most 0.910"),
        ({"exhaustive": False}, "= 0.750, 95% interval 0.740 to 0.760"),
        ({"basis": "bound"}, "= 0.750, 95% interval 0.740 to 0.760"),
        ({"complexity": None, "interval": None, "returns": None}, "is unknown"),
    ],
)
def test_only_a_search_that_tried_every_adapter_gives_a_lower_bound(changes, answer):
    result = built.comparison(**changes)
    lines = str(result).splitlines()
    assert lines[0] == f"C(weak / strong) {answer}"
    assert (wording.EPISODES_ONLY in lines) == (not changes)
    [on_the_page] = wording.certainty(vars(result))
    assert ("0.730 and 0.910" if changes else "only the noise of episodes") in on_the_page
    assert lines[-1] == built.NOTE


def test_an_undecided_summary_keeps_the_bounds():
    assert "between 0.730 and 0.910" in str(built.comparison(exhaustive=False, verdict="undecided"))


def test_an_expert_is_shown_under_its_own_task():
    def experts_row(**changes):
        return wording.returns_table(vars(built.comparison(**changes)))[-1]

    diverged = {**built.experts()[1], "return": None, "given": None}
    assert experts_row(experts=(diverged,)) == ["expert's return", "–", "none: it diverged"]
    twins = experts_row(task2="weak", experts=built.experts("weak", "weak"))
    assert twins[1:] == ["-240.5 (still improving)", "-150 (given)"]


def test_an_order_marks_lower_bounds_and_says_why_a_pair_is_undecided(tmp_path):
    (order := built.order()).save(tmp_path)
    assert rcjax.load(tmp_path) == order
    for text in (words(order), page_of(tmp_path)):
        assert re.findall(r"≥[\d.]+", text) == ["≥0.750"]
        assert "Undecided: strong relative to weak. It is too close; raise --episodes." in text
        assert "-250 (set by its expert)" in text
        assert built.NOTE in text
    assert "0 -250 (set by its expert) -1,250 (random actions) -240.5" in page_of(tmp_path)
    assert "returns 0.998 on strong, and 0.25 on weak" in page_of(tmp_path)


def test_a_transfer_shows_its_returns(tmp_path):
    (transfer := built.transfer()).save(tmp_path)
    assert rcjax.load(tmp_path) == transfer
    for text in (words(transfer), page_of(tmp_path)):
        assert re.search(r"1.000 1.000 to 1.000 0 0.669 \((return )?0.331", text)
        assert built.NOTE in text
    assert "expert's return -240.5" in page_of(tmp_path)


def test_a_verification_shows_its_returns(tmp_path):
    row = {"policy": "mine", "status": "admissible", "score": 1.0, "gap": 0.25}
    result = dataclasses.replace(
        rcjax.load(built.STORED / "format-1-verification"),
        policies=[{**row, "return": 1.5, "adapted_return": 0.75}],
        returns={"hardest": 1.5, "adapted": 0.75, "constant": None},
        experts=[*built.experts("matching", "relabelled")],
        budget=built.BUDGET,
        notes=[built.NOTE],
    )
    result._write(tmp_path)
    assert rcjax.load(tmp_path) == result
    assert "score 1.000 (return 1.5), gap 0.250 (return 0.75)" in words(result)
    assert "with the given adapter 0.75 (score 0.750)" in words(result)
    assert built.NOTE in words(result)


def test_a_sweep_shows_what_its_finished_comparisons_know(tmp_path):
    shutil.copytree(built.STORED / "format-1-sweep", tmp_path, dirs_exist_ok=True)
    [path] = tmp_path.glob("comparisons/*/result.json")
    stored, known = json.loads(path.read_bytes()), built.comparison().to_dict()
    kept = {key: stored["comparison"][key] for key in ("seeds", "alphas")}
    path.write_text(json.dumps({**stored, "comparison": known | kept}))
    (sweep := rcjax.load(tmp_path))._write(tmp_path)
    assert [each["bounds"] for each in sweep.comparisons] == [[0.73, 0.91], None, None]
    for text in (words(sweep), page_of(tmp_path)):
        for said in ("≥ 0.750", "-1,000", built.NOTE):
            assert said in text
    for said in ("-1,000 (score 0.250)", "1,200,000 expert steps"):
        assert said in page_of(tmp_path)


def test_notes_budgets_and_experts_stay_text(tmp_path):
    text = "<script>x</script>"
    expert = {**built.experts(second=text)[1], "given": text}
    changes = {"notes": (text,), "budget": {**built.BUDGET, "why": text}, "experts": (expert,)}
    built.comparison(**changes, _curves={}, _episodes=[]).save(tmp_path)
    assert "<script" not in (tmp_path / "report.html").read_text("utf-8")
    assert page_of(tmp_path).count(text) == 4


@pytest.mark.parametrize("name", ["curves.json", "episodes.npz"])
def test_damaged_curves_or_episodes_are_named_as_damage(name, run, tmp_path):
    shutil.copytree(run, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_text("{")
    with pytest.raises(ValueError, match="damaged"):
        rcjax.load(tmp_path)
