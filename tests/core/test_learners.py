"""Probe tasks with known values, for each learner."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rcjax import Discrete
from rcjax.core import episodes as loop
from rcjax.core.learners.policy_gradient import PPO, Batch
from rcjax.core.learners.q_critic import QCritic
from rcjax.core.learners.train_state import Schedule
from rcjax.core.seeds import Seed
from rcjax.engine import stages
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.presets import LEARNERS
from rcjax.estimate.learning.training import Training, TrainingCell
from tests import probes

ITERATIONS = {"pg": 1500, "ppo": 120, "sac": 4000}
RATES = {"pg": 0.02, "ppo": 0.02, "sac": 0.003}
NORMALISED = PPO(normalise=True, stagger=True)


@pytest.fixture(params=LEARNERS)
def train(request):
    """Gives the trained policy's mean return, and the critic's value of its action."""
    return trainer(LEARNERS[request.param], ITERATIONS[request.param], RATES[request.param])


def trainer(learner, steps, rate=0.02):
    def trained(task, **changes):
        environment, policy = probes.ready(task, **changes)
        critic = learner.new_critic((16,), environment, Seed.of())
        cell = TrainingCell(environment, policy, critic, Schedule.decaying(rate, steps), Seed.of())
        [outcome] = stages.run(Training(learner), [cell], steps=steps, chunks=1, label="")
        policy = policy.with_parameters(outcome.reports[-1].parameters)
        critic = critic.replace(weights=outcome.reports[-1].critic_weights)

        def value(features):
            if isinstance(critic, QCritic):
                return critic.value(features, policy.act(features)) / critic.reward_scale
            return critic(features)[0]

        return evaluation.returns(environment, [policy], 1, Seed.of()).mean(), value

    return trained


def chain():
    """Action 1 forgoes 0.1 now, and leads to a state that pays 1 at the next step."""

    def step(key, state, action, params):
        reward = jnp.where(state == 0, 0.1 * (1 - action), 1.0 * (state == 2))
        following = jnp.where(state == 0, 1 + action, state)
        return following, following, reward, state != 0

    fields = {"observation_space": Discrete(3), "reset": lambda key, params: (0, 0), "step": step}
    return dataclasses.replace(probes.counter(), **fields)


@pytest.mark.slow
def test_a_time_limit_is_not_a_termination(train):
    def step(key, count, action, params):
        return count + 1, jnp.zeros(1), 1.0, count + 1 >= params["ends_at"]

    for ends_at, value in ((np.inf, 10.0), (1, 1.0)):
        task = probes.counter(horizon=5, ends_at=ends_at)
        task = dataclasses.replace(task, step=step, action_space=Discrete(1))  # so, no entropy
        _, critic = train(task, discount=0.9)
        assert critic(np.zeros((1, 1))).item() == pytest.approx(value, rel=0.02)


@pytest.mark.slow
def test_a_delayed_reward_is_credited_and_discounted(train):
    mean_return, critic = train(chain(), discount=0.5)
    assert mean_return == 1
    np.testing.assert_allclose(critic(np.eye(3))[::2], [0.5, 1.0], atol=0.03)


def test_a_continuous_policy_uses_its_whole_range(train):
    mean_return, _ = train(probes.aim())
    assert mean_return > 0.97


def test_the_clip_restrains_an_adversary_too():
    _, policy = probes.ready(probes.quiz())
    features = np.eye(3)
    now = policy.distribution(features).log_probability(features)

    def gradient_size(loss):
        gradient = jax.grad(lambda p: loss(policy.with_parameters(p), batch))(policy.parameters)
        return sum(np.abs(leaf).sum() for leaf in jax.tree.leaves(gradient))

    # These good actions have already become half as likely as when they were sampled.
    batch = Batch(features, features, now + np.log(2), np.ones(3), np.ones(3), np.zeros(3))
    assert gradient_size(PPO().loss) > 0
    assert gradient_size(PPO().opposed_loss) == 0


@pytest.mark.parametrize("scale", [0.01, 1e4])
def test_normalised_learning_ignores_the_size_of_rewards_and_values_keep_it(scale):
    mean_return, critic = trainer(NORMALISED, 120)(chain(), discount=0.5, reward_scale=scale)
    assert mean_return == 1
    np.testing.assert_allclose(critic(np.eye(3))[::2] / scale, [0.5, 1.0], atol=0.03)


def test_staggered_episodes_cover_every_phase_and_those_cut_short_have_no_return():
    environment, policy = probes.ready(probes.counter(horizon=8))
    critic, key = NORMALISED.new_critic((4,), environment, Seed.of()), jax.random.key(0)
    start = NORMALISED.start(environment, policy, critic, key).episodes
    assert set(start.elapsed.tolist()) == set(range(8))
    later, _ = loop.collect(environment, policy, start, key, 8)
    np.testing.assert_array_equal(np.isnan(later.last_return), start.elapsed > 0)


def test_the_entropy_bonus_evens_out_choices():
    _, policy = probes.ready(probes.quiz())
    policy = policy.replace(network=policy.network.rescaled(100.0))
    uniform = policy.replace(network=policy.network.rescaled(0.0))
    batch = Batch(np.eye(3), np.eye(3), *np.zeros((4, 3)))
    loss = PPO(entropy_cost=0.5).loss
    assert loss(uniform, batch) == pytest.approx(-0.5 * np.log(3))
    assert loss(policy, batch) > loss(uniform, batch)


def test_the_entropy_bonus_widens_noise_only_up_to_the_range_of_actions():
    _, policy = probes.ready(probes.aim())
    batch = Batch(np.ones((1, 1)), np.ones((1, 1)), *np.zeros((4, 1)))
    narrow, whole, wider = (
        PPO(entropy_cost=0.5).loss(policy.replace(log_std=np.full((1, 1), log_std)), batch)
        for log_std in (-1.0, 0.0, 1.0)
    )
    assert narrow - 0.5 == whole == wider
