"""The exact solver against the definition, and the paper's propositions on it."""

import dataclasses
import itertools
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rcjax

SPACES = ("identity", "permutation", "any")
seeds, spaces = st.integers(0, 2**32), st.sampled_from(SPACES)


def random_task(generator, observations=3, actions=3):
    """With a hidden state, few distinct rewards and some slack, so that ties and gaps abound."""
    states = observations + 1
    fields = {
        "horizon": int(generator.integers(1, 4)),
        "initial": generator.dirichlet(np.ones(states)),
        "transition": generator.dirichlet(np.full(states, 0.5), (states, actions)),
        "reward": generator.integers(0, 2, (states, actions)) + 0.01,
        "observation": [*range(observations), 0],
    }
    best = rcjax.finite_task(**fields).threshold
    return rcjax.finite_task(**fields, threshold=best * generator.choice([1.0, 0.9, 0.7]))


def score(task, policy):
    """By walking every path."""
    initial, seen = task.params["initial"], task.params["observation"]

    def value(state, steps):
        action = policy[seen[state]]
        later = enumerate(task.params["transition"][state][action]) if steps > 1 else []
        return task.params["reward"][state][action] + sum(p * value(s, steps - 1) for s, p in later)

    return min(1, sum(p * value(s, task.horizon) for s, p in enumerate(initial)) / task.threshold)


def members(space, source, target):
    if not isinstance(space, str):
        return space
    every = itertools.product(range(target), repeat=source)
    if space == "permutation":
        return [each for each in every if len(set(each)) == target]
    return [*every] if space == "any" else [tuple(range(source))]


def gaps_by_definition(one, two, encoder, decoder, tolerance=0):
    """Of each admissible policy."""
    (o1, a1), (o2, a2) = ((t.observation_space.n, t.action_space.n) for t in (one, two))
    scores = {policy: score(one, policy) for policy in members("any", o1, a1)}
    pairs = [*itertools.product(members(encoder, o1, o2), members(decoder, a2, a1))]
    return {
        policy: min(1 - scores[tuple(g[policy[seen]] for seen in h)] for h, g in pairs)
        for policy in members("any", o2, a2)
        if score(two, policy) >= 1 - tolerance - 1e-9
    }


def assert_agrees(one, two, encoder, decoder, tolerance=0):
    found = rcjax.exact(one, two, encoder=encoder, decoder=decoder, tolerance=tolerance)
    gaps = gaps_by_definition(one, two, encoder, decoder, tolerance)
    assert found.complexity == pytest.approx(max(gaps.values()), abs=1e-9)
    assert found.policies["admissible"] == len(gaps)

    policy, h, g = found.hardest_policy, found.best_encoder, found.best_decoder
    assert gaps[tuple(policy)] == pytest.approx(found.complexity, abs=1e-9)
    assert 1 - score(one, [g[policy[o]] for o in h]) == pytest.approx(found.complexity, abs=1e-9)
    assert tuple(h) in map(tuple, members(encoder, len(h), len(policy)))
    assert tuple(g) in map(tuple, members(decoder, len(g), one.action_space.n))
    return found.complexity


@pytest.mark.parametrize(("encoder", "decoder"), [*itertools.product(SPACES, repeat=2)])
def test_it_agrees_with_brute_force(encoder, decoder):
    generator = np.random.default_rng(0)
    found = [
        assert_agrees(random_task(generator), random_task(generator), encoder, decoder, tolerance)
        for tolerance in [0, 0.05] * 8
    ]
    assert max(found) > 0.05


@given(seeds, *[st.integers(1, 3)] * 4, st.booleans(), st.booleans())
@settings(max_examples=60)
def test_it_agrees_on_unequal_sizes_and_listed_maps(seed, o1, a1, o2, a2, list_h, list_g):
    generator = np.random.default_rng(seed)
    encoder = generator.integers(o2, size=(3, o1)).tolist() if list_h else "any"
    decoder = generator.integers(a1, size=(2, a2)).tolist() if list_g else "any"
    assert_agrees(random_task(generator, o1, a1), random_task(generator, o2, a2), encoder, decoder)


def complexity(one, two, encoder, decoder):
    return rcjax.exact(one, two, encoder=encoder, decoder=decoder, tolerance=0).complexity


@given(seeds, spaces, spaces)
def test_reduction_is_a_preorder_with_an_equivalence_and_a_strict_order(seed, encoder, decoder):
    """Propositions 1, 2 and 6. These spaces hold the identity, and are closed under composition."""
    generator = np.random.default_rng(seed)
    tasks = [random_task(generator, 2, 2) for _ in range(5)]
    reduces = np.array([[complexity(a, b, encoder, decoder) == 0 for b in tasks] for a in tasks])
    equivalent, strictly = reduces & reduces.T, reduces & ~reduces.T
    assert equivalent.diagonal().all()
    for relation in (reduces, equivalent, strictly):
        assert (relation >= relation @ relation).all()


@given(seeds)
def test_complexity_is_bounded_monotone_and_zero_just_for_reductions(seed):
    """Proposition 5."""
    generator = np.random.default_rng(seed)
    one, two = random_task(generator), random_task(generator)
    table = np.array([[complexity(one, two, h, g) for g in SPACES] for h in SPACES])
    assert ((table >= 0) & (table <= 1)).all()
    assert (np.diff(table, axis=0) <= 1e-12).all()
    assert (np.diff(table, axis=1) <= 1e-12).all()
    for space, value in zip(SPACES, table.diagonal(), strict=True):
        each_can_be_wrapped = max(gaps_by_definition(one, two, space, space).values()) < 1e-9
        assert (value == 0) == each_can_be_wrapped


def quiz(reward, **fields):
    cues, answers = np.shape(reward)
    uniform = np.full(cues, 1 / cues)
    transition = np.broadcast_to(uniform, (cues, answers, cues))
    return rcjax.finite_task(
        horizon=1, initial=uniform, transition=transition, reward=reward, **fields
    )


def test_twelve_observations_and_three_actions(tmp_path):
    matching, two_suffice = np.tile(np.eye(3), (4, 1)), 1 - np.tile(np.eye(3), (4, 1))
    found = rcjax.exact(quiz(matching), quiz(two_suffice), out=tmp_path)
    assert (found.complexity, found.verdict) == (pytest.approx(1 / 3), "does-not-reduce")
    assert found.policies == {"total": 3**12, "admissible": 2**12}
    assert json.loads((tmp_path / "exact.json").read_text())["complexity"] == found.complexity
    assert rcjax.exact(quiz(two_suffice), quiz(matching)).verdict == "reduces"


def test_floors_count():
    negative = quiz(np.eye(2) - 3, floor=-4)
    assert rcjax.exact(negative, quiz(np.ones((2, 2)))).complexity == 0.25
    raised = dataclasses.replace(negative, reward_floor=-2.5)
    assert rcjax.exact(raised, quiz(np.ones((2, 2)))).complexity == 0.125


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("cartpole-up", {}, "not a plain finite task; use compare"),
        (rcjax.make_task(quiz(np.eye(3)), "obs.noise=0.5"), {}, "not a plain finite task"),
        (quiz(np.eye(30), threshold=1), {}, r"30\^30 policies.*use compare"),
        (quiz(np.ones((1, 99))), {"encoder": [[0]]}, "decoders or.*use compare"),
        (quiz(np.eye(2)), {"encoder": "identity"}, "not 2 and 3; use any"),
        (quiz(np.eye(2)), {"decoder": "mlp:32"}, "identity, permutation, any"),
        (quiz(np.eye(2)), {"encoder": "[[0, 3]]"}, "encoder 0 takes 1 to 3"),
        (quiz(np.eye(2)), {"encoder": [[0], [0, 1]]}, "unequal lengths"),
        (quiz(np.eye(2)), {"encoder": "[0, 1"}, "cannot read the encoders"),
        (quiz(np.eye(2)), {"tolerance": -1}, "tolerance"),
    ],
)
def test_bad_input_is_refused(task, options, message):
    with pytest.raises(ValueError, match=message):
        rcjax.exact(task, quiz(np.eye(3)), **options)
