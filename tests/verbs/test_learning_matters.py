"""Answers that no bound gives, with and without a PPO that learns."""

import pytest

import rcjax

FROZEN = {"learning_rate": 0}


@pytest.mark.parametrize("learner", [{}, FROZEN], ids=["learning", "frozen"])
def test_the_game_learns_to_balance_a_pole_and_to_wrap_that(learner):
    result = rcjax.compare(
        "cartpole-up",
        "cartpole-up",
        method="paper",
        learner="ppo",
        seeds=4,
        alphas=[0.001],
        budget=rcjax.Budget(iterations=100, episodes=1024, game_learner=learner),
        progress=False,
    )
    cells = result.to_dataframe()
    learnt = ((cells["status"] == "admissible") & (cells["game_gap"] < 0.05)).any()
    assert learnt == (learner is not FROZEN)
    rise = [each["task2_return"][-1] - each["task2_return"][2] for each in result._curves["game"]]
    assert (max(rise) > 30) == learnt


@pytest.mark.parametrize("learner", [{}, FROZEN], ids=["learning", "frozen"])
@pytest.mark.long
def test_a_mujoco_pendulum_whose_angle_is_hidden_does_not_reduce(learner):
    """Where PPO learns nothing, SAC and the searches for small policies stand in for it."""
    result = rcjax.compare(
        "inverted-pendulum,obs.hide=1+3",
        "inverted-pendulum",
        encoder="identity",
        decoder="identity",
        preset="quick",
        threshold=950,
        budget=rcjax.Budget(
            expert_steps=150_000, iterations=2, episodes=16, expert_learner=learner
        ),
        progress=False,
    )
    # Unseen, the pole falls within a hundred of the 1,000 steps.
    assert result.verdict == "does-not-reduce"
    assert result.complexity > 0.9
