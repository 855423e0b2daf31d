import dataclasses
from pathlib import Path

import numpy as np
import pytest

import rcjax
from rcjax.verbs.distance import page as distance

STORED = Path(__file__).parents[1] / "format-1-distance"


@pytest.mark.parametrize(
    ("names", "heading", "ticks"),
    [
        (["a,x=1,y=2,z=0", "a,x=3,y=2,z=0..4"], "x, z", ["1, 0", "3, 0..4"]),
        (["a", "a,obs.delay=2", "b"], "", ["a", "a, obs.delay=2", "b"]),
        (["a", "a,x=2"], "", ["a", "x=2"]),
        (["1 kg", "2 kg"], "", ["1 kg", "2 kg"]),
    ],
)
def test_tasks_are_labelled_by_what_differs(names, heading, ticks):
    assert distance._labels(names)[:2] == (heading, ticks)


def test_one_option_orders_the_matrix_and_has_the_gap_drawn_against_it():
    found = rcjax.load(STORED)
    values = np.arange(len(found.tasks))[::-1] * 5
    figure = dataclasses.replace(found, tasks=[f"arm,mass={x}" for x in values]).plot()
    matrix, *_, plane, gaps = figure.axes
    assert (matrix.get_xlabel(), matrix.get_ylabel()) == ("source: mass", "target: mass")
    assert [tick.get_text() for tick in matrix.get_xticklabels()] == [*map(str, values[::-1])]
    np.testing.assert_array_equal(matrix.images[0].get_array(), found.distance[::-1, ::-1])
    assert gaps.get_xlabel() == "target: mass"
    np.testing.assert_array_equal(
        gaps.lines[0].get_data(), [values[::-1], found.zero_shot[::-1, -1]]
    )
    assert "of the spread" in plane.get_xlabel()
    assert "of the spread" in plane.get_ylabel()
