"""The user's own modules, optimisers, learners and rules: they play as they are now, or are
refused by name when they are given."""

import dataclasses
import types

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import rcjax
from tests import probes
from tests.core.test_game import KEY, playing, small

FIXED = {"encoder": "identity", "decoder": "identity"}
QUIZZES = probes.quiz(), probes.quiz()


@dataclasses.dataclass
class Reinforce:
    """It inherits nothing, and cannot be hashed."""

    sign: float = 1.0
    steps: int = 2
    learning_rate: float = 0.05

    def loss(self, actor, batch):
        def of_step(step):
            return step.reward * actor.distribution(step.inputs).log_probability(step.action)

        return -self.sign * jax.vmap(of_step)(batch).mean()


def own(**options):
    return rcjax.Game(*QUIZZES, **{"policy": "affine", "progress": False, **FIXED, **options})


def rule_of(step, init=lambda game, state: None):
    return rcjax.Rule(init, step)


class Scaled(nnx.Module):
    def __init__(self):
        self.layer = nnx.Linear(3, 3, rngs=nnx.Rngs(0))
        self.bend, self.settings = jnp.tanh, types.SimpleNamespace(gain=1.0)

    def __call__(self, features):
        return self.settings.gain * self.layer(self.bend(features))


EDITS = {
    "weights": lambda module: module.layer.kernel.set_value(0.1 * module.layer.kernel[...]),
    "function": lambda module: setattr(module, "bend", jnp.square),
    "plain object": lambda module: setattr(module.settings, "gain", 3.0),
}


@pytest.mark.parametrize("role", ["policy", "encoder"])
@pytest.mark.parametrize("edit", EDITS)
def test_an_nnx_module_plays_as_it_was_when_each_game_was_made(edit, role):
    def chances(game):
        return jax.jit(lambda: game.actor(game.init(KEY, 1.0)).distribution(np.eye(3)))()

    def made(module):
        return small(*QUIZZES, **{role: module})

    module, other = Scaled(), Scaled()
    first = made(module)
    before = chances(first).probabilities
    EDITS[edit](module), EDITS[edit](other)
    after = chances(made(module)).probabilities
    assert not np.array_equal(before, after)
    np.testing.assert_array_equal(after, chances(made(other)).probabilities)
    np.testing.assert_array_equal(before, chances(first).probabilities)


def test_an_unchanged_module_shares_its_programs():
    module = Scaled()
    assert len({jax.tree.structure(small(*QUIZZES, policy=module)) for _ in range(2)}) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": optax.MultiSteps(optax.adam(0.1), 2)},
        {"optimizer": optax.apply_if_finite(optax.adam(0.1, mu_dtype=jnp.bfloat16), 3)},
        {"optimizer": optax.inject_hyperparams(optax.adam)(learning_rate=0.1)},
        {"policy": nn.Dense(3, param_dtype=jnp.bfloat16)},
        {"policy": nn.Dense(3, param_dtype=jnp.float16, dtype=jnp.float16)},
        {"policy": nnx.Linear(3, 3, param_dtype=jnp.bfloat16, dtype="bfloat16", rngs=nnx.Rngs(0))},
    ],
    ids=["MultiSteps", "apply_if_finite", "inject", "bfloat16", "float16", "nnx bfloat16"],
)
def test_wrapped_optimisers_and_short_floats_learn(options):
    scores, _, state = jax.jit(playing(own(learner=Reinforce(), **options), 100))(KEY, 0.0)
    assert scores.policy_score == 1
    assert {leaf.dtype for leaf in jax.tree.leaves(state.policy)} == {np.dtype("float32")}


@pytest.mark.slow
def test_a_learner_of_ones_own_plays_as_it_was_when_each_game_was_made():
    learner = Reinforce()
    first = own(learner=learner)
    learner.sign = -1.0
    second = own(learner=learner)
    scores = [jax.jit(playing(game, 100))(KEY, 0.0)[0] for game in (first, second)]
    assert [each.policy_score for each in scores] == [1, 0]


class WithBaseline(rcjax.Learner):
    """Its critic is the mean reward for each cue, and it takes two steps on a batch."""

    steps, learning_rate = 2, 0.05

    def new_critic(self, hidden, environment, seed, memory):
        return 0.1 * jax.random.normal(seed.key(), (environment.observations.size + memory,))

    def start(self, environment, actor, critic, key):
        return super().start(environment, actor, critic, key).replace(critic=critic)

    def sample(self, environment, actor, critic, sampler, key):
        sampler, steps = super().sample(environment, actor, critic, sampler, key)
        return sampler, steps.replace(reward=steps.reward - sampler.critic @ steps.inputs)

    def observe(self, environment, actor, critic, sampler, key, learning_rate):
        sampler, batch = self.sample(environment, actor, critic, sampler, key)
        errors = (batch.inputs * batch.reward[:, None]).mean((0, 2))
        return sampler.replace(critic=sampler.critic + errors), batch

    def descend(self, train_state, loss, batch, learning_rate):
        return train_state.step(loss, batch, learning_rate).step(loss, batch, learning_rate)

    def loss(self, actor, batch):
        return Reinforce().loss(actor, batch)


def test_a_learner_of_ones_own_trains_its_critic():
    tasks = probes.quiz(2 * probes.RELABELLED, 2.0), probes.quiz()
    spaces = {"policy": "affine", "encoder": "identity", "decoder": "affine"}
    game = rcjax.Game(*tasks, learner=WithBaseline(), progress=False, **spaces)
    scores, _, state = jax.jit(playing(game, 150))(KEY, 0.0)
    assert (scores.policy_score, scores.gap) == (1, 0)
    critics = [sampler.critic for sampler in state.samplers]
    np.testing.assert_allclose(critics, [[2] * 3, [1] * 3], atol=0.15)


def test_a_rule_keeps_its_own_state_and_reads_its_settings_anew_for_each_game():
    settings = {"stride": 1}

    def count(game, key, state):
        return state.replace(rule=state.rule + settings["stride"]), (0.0, 0.0)

    rule, counts = rule_of(count, lambda game, state: 10), []
    for settings["stride"] in (1, 5):
        game = own(rule=rule)
        counts.append(int(game.step(KEY, game.init(KEY, 1.0))[0].rule))
    assert counts == [11, 15]


class Unreduced:
    def loss(self, actor, batch):
        return batch.reward


def forgetful(game, key, state):
    return game.sample(key, state)[0]


def growing(game, key, state):
    return state.replace(rule=jnp.zeros(2)), (0.0, 0.0)


def unsummed(game, key, state):
    return state, (jnp.zeros(2), 0.0)


def branching(game, key, state):
    return state, ((0.0, 0.0) if state.alpha > 1 else (1.0, 1.0))


LOOKAHEAD = optax.lookahead(optax.adam(1e-3), 5, 0.5)
REFUSED = {
    "optimizer lookahead does not fit": {"optimizer": LOOKAHEAD},
    "adapter_optimizer lookahead": {"optimizer": optax.sgd(0.1), "adapter_optimizer": LOOKAHEAD},
    "optimizer .*obj_fn": {"optimizer": optax.contrib.sophia(1e-3)},
    "unknown rule 'extra-gradient'; did you mean extragradient": {"rule": "extra-gradient"},
    "an rcjax.Rule of two functions": {"rule": forgetful},
    "rule forgetful does not fit": {"rule": rule_of(forgetful), "learner": Reinforce()},
    "rule growing .* changes .* state.rule": {"rule": rule_of(growing)},
    "rule unsummed .* must be one number": {"rule": rule_of(unsummed)},
    "rule branching .*TracerBool": {"rule": rule_of(branching)},
    "an instance with loss": {"learner": Reinforce},
    "learner Learner .* needs a method loss": {"learner": rcjax.Learner()},
    "learner Unreduced does not fit": {"learner": Unreduced(), "optimizer": optax.sgd(0.1)},
    "learner's steps": {"learner": Reinforce(steps=0)},
    "your own learner's attributes": {
        "learner": Reinforce(),
        "budget": rcjax.Budget(game_learner={"steps": 3}),
    },
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_part_that_does_not_fit_is_named_before_anything_compiles(message, compilations):
    with pytest.raises(ValueError, match=message) as refusal:
        rcjax.Game(*QUIZZES, **REFUSED[message])
    assert "\n" not in str(refusal.value)
    assert compilations == []


def test_the_verbs_refuse_such_a_part_too(compilations):
    with pytest.raises(ValueError, match="rule growing"):
        rcjax.compare(*QUIZZES, rule=rule_of(growing))
    with pytest.raises(ValueError, match="optimizer lookahead"):
        rcjax.order([probes.quiz(name="a"), probes.quiz(name="b")], optimizer=LOOKAHEAD)
    assert compilations == []


@pytest.mark.long
def test_compare_takes_a_learner_and_a_rule_and_notices_an_edit(tmp_path):
    def policy_alone(game, key, state):
        state, batch = game.sample(key, state)
        return game.descend_policy(state, batch)[0], game.costs(state, batch)

    tasks = probes.quiz(), probes.quiz(probes.TWO_SUFFICE)
    options = {"rule": rule_of(policy_alone), "preset": "quick", "progress": False, "out": tmp_path}
    result = rcjax.compare(*tasks, learner=Reinforce(), **options)
    assert (result.learner, result.rule) == ("Reinforce", "policy_alone")
    assert result.cells["admissible"] > 0
    assert result.complexity == pytest.approx(1 / 3, abs=0.05)
    assert rcjax.compare(*tasks, learner=Reinforce(), **options) == result
    for edited in (Reinforce(sign=2.0), Reinforce(learning_rate=0.1)):
        with pytest.raises(ValueError, match="changed its code or values"):
            rcjax.compare(*tasks, learner=edited, **options)
