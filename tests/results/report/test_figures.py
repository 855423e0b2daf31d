import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Text

from rcjax.results.report import episodes, plots
from rcjax.verbs.compare import curves
from tests.results.report import built


def texts(figure):
    return {text.get_text().strip() for text in figure.findobj(Text)}


def test_a_pdf_is_vector_with_truetype_fonts_and_the_same_every_time():
    pdf = plots.pdf(built.comparison().plot())
    assert b"/FontFile2" in pdf
    assert not any(mark in pdf for mark in (b"/Type3", b"/Subtype /Image", b"/CreationDate"))
    assert pdf == plots.pdf(built.comparison().plot())


def test_threads_that_draw_leave_matplotlibs_settings_as_they_were():
    before = dict(matplotlib.rcParams)
    with ThreadPoolExecutor(4) as pool:
        pdfs = {*pool.map(plots.pdf, [built.comparison().plot() for _ in range(4)])}
    assert len(pdfs) == 1
    assert dict(matplotlib.rcParams) == before


def test_saving_writes_each_figure_twice_and_waits_for_no_slow_library(tmp_path):
    script = (
        "import gc, sys; from tests.results.report import built; "
        "built.comparison().save(sys.argv[1]); "
        "assert gc.isenabled(); "
        "print(*sys.modules.keys() & {'jax', 'pandas', 'networkx', 'matplotlib.pyplot'})"
    )
    root = built.STORED.parents[1]
    assert not subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=root).strip()
    for ending in ("png", "pdf"):
        assert {p.stem for p in tmp_path.glob(f"*.{ending}")} == {"alpha", "curves", "episodes"}


def test_curves_lie_under_their_own_task_with_its_threshold_and_floor():
    result = built.comparison()
    panels = {axes.get_title(): axes for axes in curves.plot(result).axes}
    assert not panels["Task 2's expert"].collections
    [expert] = panels["Task 1's expert"].collections[0].get_segments()
    assert expert[:, 1].tolist() == result._curves["experts"][0]["returns"]
    adapted = panels["The game: adapted, on task 1"]
    assert [line.get_ydata()[0] for line in adapted.lines] == [-250, -1250]
    first = adapted.collections[0].get_segments()[0]
    assert first[:, 1].tolist() == result._curves["game"][0]["task1_return"][1:]


def test_of_many_cells_some_are_drawn_with_every_alpha():
    figure = curves.plot(built.comparison(_curves=built.curves(4096)))
    assert {"64 of 4,096 games", "α = 0.1", "α = 1", "α = 10", "adaptive α"} <= texts(figure)


def test_curves_with_nothing_known_are_drawn_empty():
    [cell] = built.curves(1)["game"]
    unknown = {key: [None] * 20 for key in cell if key.endswith(("return", "loss"))}
    figure = curves.plot(built.comparison(_curves={"experts": [], "game": [cell | unknown]}))
    assert plots.png(figure)
    assert [len(axes.collections) for axes in figure.axes] == [0, 0]


def test_a_wide_episode_says_what_is_left_out_and_each_lane_gives_its_range():
    wide = built.episode("hardest", 2, steps=2048, width=376)
    wide["rewards"][5] = -37.5
    figure = episodes.plot({"Task 2": [wide]})
    assert {"Task 2\n4 of 376 observations", "-37.5"} <= texts(figure)
    lanes = figure.axes[0].collections[0].get_segments()
    assert (len(lanes), np.argmin(lanes[-1][:, 1])) == (6, 5)


@pytest.mark.parametrize(
    ("extent", "words"),
    [
        ({"extent": [5000, 1, 1]}, "4 of 5,000 observations"),
        ({"extent": [32, 12, 0]}, "4 of 32 observations and 2 of 12 actions; the first 200 steps"),
        ({}, "4 of 32 or more observations"),  # as release d62660a stored it
    ],
)
def test_a_recording_that_was_cut_gives_the_tasks_own_sizes(extent, words):
    cut = built.episode("hardest", 2, width=32) | extent
    assert f"Task 2\n{words}" in texts(episodes.plot({"Task 2": [cut]}))


def test_the_entries_that_differ_most_are_drawn_under_their_names():
    random = np.random.default_rng(0)
    sound = built.episode("sound", 1, steps=100, width=12)
    sound["observations"] = random.normal(size=(100, 12)) * [1000, *[1] * 11]
    sound["names"] = {"observations": [f"$joint {n}$" for n in range(12)]}
    failed = sound | {"role": "failed", "observations": sound["observations"].copy()}
    # Entry 0 differs by much, but by little of its usual spread.
    failed["observations"][:, [0, 3, 5, 8, 10]] += random.normal(size=(100, 5)) * [50, 9, 7, 5, 3]
    for episode in (sound, failed):
        episode["observations"][:, 11] = episode["observations"][:, 3]
    names = {x for x in texts(episodes.plot({"Task": [sound, failed]})) if "joint" in x}
    assert names == {f"observation {n}: $joint {n}$" for n in (3, 5, 8, 10)}


def test_episodes_of_one_step_or_with_a_fault_are_drawn():
    faulty = built.episode("adapted", 1, steps=3)
    faulty["observations"][2] = [np.inf, np.nan, 0, 0]
    figure = episodes.plot({"Task 1": [faulty], "Task 2": [built.episode("expert", 2, 1)]})
    assert plots.png(figure)
    assert [len(axes.lines) for axes in figure.axes] == [6, 6]
