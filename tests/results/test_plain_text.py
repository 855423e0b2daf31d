"""Users' names stay text. Matplotlib would refuse the last of these as mathematics."""

import csv
import dataclasses
import html
import json
import shutil
from pathlib import Path

import pytest
from matplotlib.text import Text

import rcjax
from rcjax.results.report import plots
from tests.probes import quiz

NAME = "=1+1 <script>alert(1)</script> $\\oops{$"
STORED = Path(__file__).parent


def comparison(place):
    named = {"task1": NAME, "task2": NAME, "hardest": f"given: {NAME}"}
    dataclasses.replace(rcjax.load(STORED / "format-1"), **named).save(place)


def order(place):
    tables = {"horizon": 1, "initial": [1], "transition": [[[1]]], "reward": [[1]]}
    tasks = [rcjax.finite_task(**tables, name=name) for name in (NAME, "plain")]
    rcjax.order(tasks, exact=True, out=place)


def sweep(place):
    shutil.copytree(STORED / "format-1-sweep", place)
    manifest = json.loads((place / "run.json").read_text())
    manifest["comparisons"][0]["task1"] = NAME
    (place / "run.json").write_text(json.dumps(manifest))
    rcjax.load(place)._write(place)


def transfer(place):
    task = quiz(name=NAME)
    rcjax.transfer(lambda cue: cue, task, task, ladder="identity", out=place, progress=False)


def distance(place):
    found = rcjax.load(STORED / "format-1-distance")
    dataclasses.replace(found, tasks=[NAME, *found.tasks[1:]]).save(place)


def classification(place):
    found = rcjax.load(STORED / "format-2-classification")
    dataclasses.replace(found, tasks=[{**each, "name": NAME} for each in found.tasks]).save(place)


@pytest.mark.parametrize("write", [comparison, order, sweep, transfer, distance, classification])
def test_a_name_stays_text_in_reports_tables_plots_and_notebooks(write, tmp_path):
    write(tmp_path / "run")
    result = rcjax.load(tmp_path / "run")
    for page in ((tmp_path / "run/report.html").read_text(), result._repr_html_()):
        assert "<script" not in page
        assert NAME in html.unescape(page)
    figure = result.plot()
    assert plots.png(figure)
    drawn = figure.findobj(Text)
    assert {text.get_parse_math() for text in drawn if "oops" in text.get_text()} == {False}
    for table in (tmp_path / "run").glob("*.csv"):
        cells = {cell for row in csv.reader(table.read_text().splitlines()) for cell in row}
        assert not any(cell.startswith("=") for cell in cells)
        assert (f"'{NAME}" in cells) == (write in (order, sweep, distance, classification))
