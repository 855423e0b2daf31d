import json

import pandas as pd
import pytest

import rcjax
from rcjax.verbs.reproduce import figures, fit_figures
from rcjax.verbs.reproduce.verb import reproduce

SMALL = {"seeds": 2, "preset": "quick", "alphas": [0.001]}


@pytest.mark.long
def test_figure_2_shows_the_paper_the_audit_and_the_known_answer(tmp_path):
    # The quick preset's 200 iterations rarely give the paper's learner an admissible policy.
    reproduce("cartpole-alpha", out=tmp_path, **{**SMALL, "preset": "standard"})
    up_down, down_up = json.loads((tmp_path / "figure.json").read_text())["panels"]
    [point] = up_down["points"]
    assert point["known"] == pytest.approx(0.753, abs=0.01)
    assert point["audited"] <= point["paper"]
    assert down_up["points"][0]["known"] == 0
    assert len(pd.read_csv(tmp_path / "cells.csv")) == 4
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.long
def test_figure_3_knows_no_answer_without_constants_in_g(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "CAPACITIES", ("identity",))
    panels = reproduce("cartpole-capacity", out=tmp_path, **SMALL).panels
    assert [panel["axis"] for panel in panels] == ["encoder", "encoder", "decoder", "decoder"]
    known = [panel["points"][0]["known"] for panel in panels]
    assert known == [pytest.approx(0.753, abs=0.01), 0, None, None]


@pytest.mark.long
def test_the_circuits_are_measured_beside_their_fits(tmp_path, monkeypatch):
    monkeypatch.setattr(fit_figures, "QUICK_BITS", 4)
    found = reproduce("circuit-separation", preset="quick", seeds=1, out=tmp_path)
    assert rcjax.load(tmp_path) == found
    [model] = (x for x in found.rows if (x["mdp"], x["function"]) == ("parity", "model"))
    assert model["size"] == rcjax.circuit("parity-model", n=4).size
    assert all(row["unexplained"] < 0.5 for row in found.rows)
