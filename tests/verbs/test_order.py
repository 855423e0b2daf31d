"""What follows from a matrix of verdicts."""

import subprocess
import sys

import rcjax
from rcjax.verbs.order.result import Order

WORDS = {"r": "reduces", "n": "does-not-reduce", "?": "undecided"}


def order_of(*rows, names="abcd", cause=None):
    def pair(letter):
        value = {"r": 0.0, "n": 0.5}.get(letter)
        found = {"complexity": value, "interval": value and (value, value), "basis": "search"}
        found["cause"] = cause if letter == "n" else None
        return {**found, "verdict": WORDS[letter], "encoder": "any", "decoder": "any"}

    count = len(rows)
    return Order.of(
        [[*map(pair, row)] for row in rows],
        tasks=list(names[:count]),
        thresholds=[1] * count,
        floors=[0] * count,
        tolerance=0.01,
        method="audited",
    )


def edges(order):
    return [(edge["lower"], edge["upper"], edge["strict"]) for edge in order.edges]


def test_a_diamond_keeps_only_its_covering_edges():
    order = order_of("rrrr", "nrnr", "nnrr", "nnnr")
    assert edges(order) == [(0, 1, True), (0, 2, True), (1, 3, True), (2, 3, True)]
    assert (order.incomparable, order.undecided, order.violations) == ([[1, 2]], [], [])


def test_the_diagram_has_the_names_and_each_steps_cause():
    order = order_of("rr", "nr", names=["point", "pendulum"], cause="nonlinearity")
    assert [edge["cause"] for edge in order.edges] == ["nonlinearity"]
    assert "pendulum needs a nonlinear policy, and an affine one solves point." in str(order)
    [diagram] = [each for each in order.plot().axes if each.get_title().startswith("Classes")]
    assert {"point", "pendulum", "nonlinearity"} <= {each.get_text() for each in diagram.texts}


def test_undecided_is_neither_incomparable_nor_strict():
    order = order_of("rr?", "?rn", "nnr")
    assert edges(order) == [(0, 1, False)]
    assert (order.incomparable, order.undecided) == ([[1, 2]], [[0, 2], [1, 0]])
    assert "a is no harder than b." in str(order)


def test_a_cycle_is_one_class_and_its_violations_are_listed():
    order = order_of("rrnn", "nrrn", "rnrn", "rrrr")
    assert order.classes == [[0, 1, 2], [3]]
    assert edges(order) == [(1, 0, True)]
    assert order.violations == [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
    assert "0 ≤ 1 ≤ 2 but not 0 ≤ 2" in str(order)


def test_a_saved_order_opens_whole_without_jax_and_names_stay_text(tmp_path):
    order = order_of("r?", "nr", names=["<script>x</script>", r"$\frac$"])
    order.save(tmp_path)
    assert rcjax.load(tmp_path) == order
    assert "<script>" not in (tmp_path / "report.html").read_text()
    assert order.to_dataframe()["complexity"].isna().tolist() == [False, True, False, False]
    check = "import sys, rcjax; rcjax.load(sys.argv[1]); sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", check, tmp_path], check=True)
