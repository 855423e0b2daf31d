"""What passes through a frozen policy, and the adapters that use it."""

import dataclasses

import jax
import numpy as np
import pytest

import rcjax
from benchmarks import known_pairs
from rcjax.core.networks.coordinates import unscaled
from rcjax.core.networks.function_spaces import fitted
from rcjax.core.networks.maps import Map
from rcjax.core.networks.memory import GRU
from rcjax.core.networks.perceptrons import Perceptron
from rcjax.core.networks.policies import unrestricted
from rcjax.core.networks.wrapped import Wrapped
from rcjax.core.seeds import Seed
from rcjax.estimate.audit.adapters import Audit
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.prepare import prepare
from rcjax.estimate.problem import Problem, profiles
from rcjax.estimate.search import channels, wires

SEED = Seed.of("test")
SEEN = unscaled(rcjax.Box(np.full(4, -np.inf), np.inf))
PLANE = unscaled(rcjax.Box(-np.ones(2), 1))


def drawn(actions, space=Perceptron((16,)), gain=30.0):  # noqa: B008
    return unrestricted(Map.random(space, SEEN, actions, SEED).rescaled(gain))


def test_a_wire_returns_signals_that_it_was_not_found_with():
    policy = drawn(PLANE)
    [wire] = channels.found([policy], 2, SEED)
    signals = np.random.default_rng(0).uniform(-2, 2, (2, 100))
    actions = np.clip(policy.act(wire.origin + wire.sending @ signals), -1, 1)
    np.testing.assert_allclose(wire.reading @ (actions - wire.action), signals, atol=0.01)


def test_two_actions_that_move_together_are_one_wire():
    policy = drawn(PLANE)
    alike = policy.replace(network=policy.network.then(np.ones((2, 2)), np.zeros((2, 1))))
    assert [each.width for each in channels.found([policy, alike], 2, SEED)] == [2, 1]


def test_a_discrete_policy_has_an_observation_for_each_action_that_it_can_take():
    network = Map.random(Perceptron(()), SEEN, unscaled(rcjax.Discrete(3)), SEED)
    never_the_last = np.array([[1.0, 0, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 0]])
    policy = unrestricted(network.affine(never_the_last, np.array([[0.0], [0], [-1]])))
    [steps] = channels.found([policy], 2, SEED)
    assert sorted(steps.actions.argmax(0)) == [0, 1]
    np.testing.assert_array_equal(policy.act(steps.observations), steps.actions)


def test_a_policy_with_memory_has_no_channel():
    assert channels.found([drawn(PLANE, fitted(GRU((4,)), SEEN, PLANE), 1.0)], 2, SEED) == [None]


def test_a_policy_that_is_spliced_in_acts_as_the_bare_wire_did():
    box = rcjax.Box(-np.ones(2), 1)
    task = known_pairs.answering("copy", lambda x: x, box)
    problem = prepare(Problem.checked(*profiles(task, task, preset="quick"), "mlp:8", "mlp:8"))
    opened = wires.unbounded(problem)
    adapter = opened.random_adapter(SEED)
    ends = problem.task2.observations, problem.task2.actions
    policy = unrestricted(Map.random(Perceptron((16,)), *ends, SEED).rescaled(30.0))
    [wire] = channels.found([policy], 2, SEED)

    features = jax.random.uniform(jax.random.key(0), (2, 64), minval=-1)
    assert abs(adapter.encoder(features)).max() < channels.REACH
    expected = Wrapped(wires.bare(opened, 2)[0], adapter).act(features)
    found = Wrapped(policy, wires.spliced(problem, adapter, wire)).act(features)
    assert np.std(expected, axis=1).min() > 0.02
    np.testing.assert_allclose(found, expected, atol=0.002)


def test_a_signal_that_is_too_loud_for_a_policy_is_spliced_in_more_quietly():
    task = known_pairs.answering("copy", lambda x: x, rcjax.Box(-np.ones(2), 1))
    problem = prepare(Problem.checked(*profiles(task, task, preset="quick"), "affine", "affine"))
    ends = problem.task2.observations, problem.task2.actions
    policy = unrestricted(Map.random(Perceptron((16,)), *ends, SEED).rescaled(30.0))
    audit = Audit(problem)
    [audited] = audit.unexamined([Candidate("expert", policy)])
    [wire] = audit.channels([audited])

    # The bare wire's adapter solves the task, with a signal 100 times the size of the action.
    blank, units = wires.unbounded(problem).random_adapter(SEED), problem.task1.observations
    encoder = blank.encoder.affine(100 * units.colouring, 100 * units.centre)
    loud = blank.made_of(encoder, blank.decoder.affine(np.eye(2) / 100))
    audit._bare[2] = dataclasses.replace(audited, adapter=loud, gap=0.0)
    assert problem.rough_gaps([Wrapped(policy, wires.spliced(problem, loud, wire))]) > 0.2
    audit.try_wires([audited])
    assert audited.closed


@pytest.mark.long
def test_one_action_drives_two_masses():
    tasks = known_pairs.masses(2, 711), known_pairs.masses(1, 700)
    found = rcjax.compare(*tasks, preset="quick", **known_pairs.SMALL)
    assert found.verdict == "reduces"


@pytest.mark.long
def test_a_bottleneck_that_the_audit_cannot_pass_gives_no_verdict():
    """Two numbers are to be copied through one, more exactly than eight units can."""
    plane, line = rcjax.Box(-np.ones(2), 1), rcjax.Box(-np.ones(1), 1)
    both = dataclasses.replace(known_pairs.answering("two", lambda x: x, plane), threshold=7.9)
    one = known_pairs.answering("one", lambda x: x[0], line)
    found = rcjax.compare(both, one, encoder="mlp:8", decoder="mlp:4", preset="quick")
    assert found.verdict == "undecided"
    assert found.control > 0.02
