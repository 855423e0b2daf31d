"""The two MDPs and their circuits, against plain Python written from the definitions."""

import itertools

import jax
import numpy as np
import pytest

import rcjax
from rcjax.representation.circuits import mdps
from rcjax.tasks.bits import Majority, Parity, from_bits

MAJORITIES = [
    {"n": 3},
    {"n": 3, "control": "0+2+1+3", "m": 1, "k": 1},
    {"n": 7, "control": "random", "seed": 1},
    *({"n": 7, "control": "random", "m": 3, "k": 1 + seed % 2, "seed": seed} for seed in range(3)),
    {"n": 7, "m": 3, "k": 3, "reachable": False},
]
SMALL = [("parity", {"n": n}) for n in (2, 3, 6)] + [("majority", each) for each in MAJORITIES]
LARGE = [("parity", {"n": 63}), ("majority", {"n": 63, "control": "random", "m": 30, "k": 3})]


def build(name, options):
    return {"parity": Parity, "majority": Majority}[name](**options)


def by_definition(mdp, state, action):
    state = [*state]
    if isinstance(mdp, Parity):
        for place in divmod(action, mdp.n):
            state[place] ^= 1
        return state
    width, order, dnf = mdp.control_bits, mdp.order.tolist(), mdp.condition
    control, bits = int("".join(map(str, state[:width])), 2), state[width:]
    holds = dnf is None or any(
        all(bits[i] == bit for i, bit in zip(*term, strict=True))
        for term in zip(dnf.variables, dnf.wanted, strict=True)
    )
    if action == 1 and holds:
        return state[:width] + [bit ^ (turn == control) for turn, bit in enumerate(bits, 1)]
    following = order[min(order.index(control) + 1, mdp.n)]
    return [*map(int, f"{following:0{width}b}"), *bits]


def every(width):
    return np.array([*itertools.product((0, 1), repeat=width)])


def assert_circuits_equal(name, options, states, actions):
    mdp = build(name, options)
    expected = [
        by_definition(mdp, *row) for row in zip(states.tolist(), actions.tolist(), strict=True)
    ]
    model, reward = (rcjax.circuit(f"{name}-{part}", **options) for part in ("model", "reward"))
    assert model(np.hstack([states, mdp.action_bits(actions)])).tolist() == expected
    assert jax.jit(jax.vmap(mdp.model))(states, actions).tolist() == expected
    at_goal = (states == mdp.goal).all(1)
    assert at_goal.any()
    assert (reward(states)[:, 0] == at_goal).all()
    return np.array(expected), at_goal


@pytest.mark.parametrize(("name", "options"), SMALL)
def test_circuits_and_closed_forms_on_every_input(name, options):
    mdp = build(name, options)
    states, count = every(len(mdp.goal)), mdp.actions
    pairs = states.repeat(count, 0), np.tile(np.arange(count), len(states))
    following, rewards = assert_circuits_equal(name, options, *pairs)

    values, closed_form = np.zeros(len(states), int), jax.jit(jax.vmap(mdp.value, (0, None)))
    for steps in range(1, mdp.horizon + 1):
        q_values = rewards + values[from_bits(following)]
        values = q_values.reshape(-1, count).max(1)
        assert (closed_form(states, steps) == values).all()
    assert (jax.jit(jax.vmap(mdp.q_value))(*pairs) == q_values).all()
    starts = slice(2**mdp.n)
    assert (from_bits(mdps.value(mdp)(states[starts])) == values[starts]).all()


@pytest.mark.parametrize(("name", "options"), LARGE)
def test_circuits_on_samples_at_n_63(name, options):
    mdp, generator = build(name, options), np.random.default_rng(0)
    noise = generator.random((2000, len(mdp.goal))) < generator.choice([0.01, 0.5], (2000, 1))
    assert_circuits_equal(
        name, options, mdp.goal ^ noise, generator.integers(mdp.actions, size=2000)
    )


@pytest.mark.parametrize(
    "name",
    ["parity-model", "parity-reward", "majority-model", "majority-reward", "addition", "maximum"],
)
def test_depth_is_constant_and_size_polynomial(name):
    options = {"m": 3} if name.startswith("majority") else {}
    circuits = {n: rcjax.circuit(name, n=n, **options) for n in (7, 15, 31, 63)}
    assert circuits[63].depth <= circuits[7].depth + 1 <= 10
    assert circuits[63].size < (63 / 31) ** 2 * circuits[31].size


def test_the_values_circuit_doubles_with_each_bit():
    assert all(rcjax.circuit("parity-value", n=n).size > 2 ** (n - 1) for n in (4, 8, 10))


@pytest.mark.parametrize("n", [1, 4, 63])
def test_addition_and_maximum(n):
    bits = every(2 * n) if n < 5 else np.random.default_rng(0).integers(2, size=(500, 2 * n))
    if n > 5:  # numbers that agree in their top bits
        bits[::7, n : n + 40] = bits[::7, :40]

    def numbers(rows):
        return [int("".join(map(str, row)), 2) for row in rows]

    pairs = [*zip(numbers(bits[:, :n]), numbers(bits[:, n:]), strict=True)]
    assert numbers(rcjax.circuit("addition", n=n)(bits)) == [*map(sum, pairs)]
    assert numbers(rcjax.circuit("maximum", n=n)(bits)) == [*map(max, pairs)]


def test_a_circuit_for_the_value_gives_one_for_parity():
    assert (rcjax.circuit("parity-reduction", n=7)(every(7))[:, 0] == every(7).sum(1) % 2).all()


@pytest.mark.parametrize("options", MAJORITIES[:-1])
def test_a_circuit_for_the_value_gives_one_for_majority(options):
    reduction = rcjax.circuit("majority-reduction", **options)
    assert reduction.inputs == options["n"] // (2 if "m" in options else 1)
    bits = every(reduction.inputs)
    assert (reduction(bits)[:, 0] == (2 * bits.sum(1) > reduction.inputs)).all()


def test_how_often_a_random_condition_holds_at_the_goal():
    drawn = [Majority(n=15, k=2, m=6, reachable=False, seed=seed) for seed in range(1000)]
    share = np.mean([each.condition(each.target) for each in drawn])
    assert share == pytest.approx(1 - (1 - 2**-2) ** 3, abs=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rcjax.circuit("majority-model", n=8), "one less than a power of 2"),
        (lambda: rcjax.circuit("parity-value", n=40), "at most 15"),
        (lambda: rcjax.circuit("addition", n=2)([0, 1, 2, 0]), "each 0 or 1"),
        (lambda: rcjax.circuit("addition", n=2, k=1), "no option 'k'"),
        (lambda: rcjax.make_task("majority,m=2,reachable=no"), "true or false"),
        (lambda: rcjax.make_task("majority,n=3,control=0+1+1+3"), "each of 0 to 3 once"),
        (lambda: rcjax.make_task("parity,n=40"), "1,600 actions"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
