"""The user's own policy, made ready to be wrapped or to stand in for trained experts."""

import dataclasses
from typing import Any

import numpy as np

from rcjax._errors import InputError, TaskFault
from rcjax.core.environment import Environment
from rcjax.core.learners.train_state import Schedule
from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.function_spaces import Perceptron, as_given
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import Policy, new_policy, unrestricted
from rcjax.core.seeds import Seed
from rcjax.engine import stages
from rcjax.estimate.experts.training import Expert, Experts, untrained
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.imitation import Imitation, ImitationCell
from rcjax.estimate.learning.presets import Effort
from rcjax.estimate.learning.recording import record
from rcjax.policies.imported import Imported

IMITATION_ITERATIONS = 100


def as_policy(imported: Imported, task: Environment, effort: Effort, seed: Seed) -> Policy:
    """It acts as the function does. If that picks an integer, a guide learns to pick alike."""
    ends = task.observations, task.actions
    policy = unrestricted(Map(imported, {}, *ends))
    # Between discrete sets, an encoder's gradient passes by the exact marginal.
    jumps = isinstance(task.actions, OneHot) and not isinstance(task.observations, OneHot)
    if not jumps or imported.gives_logits(*ends):
        return policy
    if reason := stray_choice(imported, task, seed):
        raise InputError(f"the policy {imported.name} {reason}")
    guide = Perceptron(effort.hidden)
    weights = _imitated(policy, new_policy(guide, *ends, seed.child("policy")), task, seed)
    if weights is None:
        return policy  # the task diverged, which the policy's own score will show
    guided = dataclasses.replace(imported, guide=guide)
    return unrestricted(Map(guided, weights, *ends))


def stray_choice(imported: Imported, task: Environment, seed: Seed) -> str | None:
    """How it chooses outside a discrete action space in its own episodes, if it does."""
    ends = task.observations, task.actions
    if not isinstance(task.actions, OneHot) or imported.gives_logits(*ends):
        return None
    policy = unrestricted(Map(dataclasses.replace(imported, strict=False), {}, *ends))
    met: Any = np.hstack(record([(task, policy)], seed, explores=False)[0]["features"])
    elements = as_given(task.observations, met[:, np.isfinite(met).all(0)])
    return imported.stray(np.asarray(elements), task.actions)


def as_experts(imported: Imported, task: Environment, effort: Effort, seed: Seed) -> Experts:
    policy, critic = as_policy(imported, task, effort, seed), untrained(task, effort, seed)[1]
    [earned] = evaluation.returns(task, [policy], effort.expert_episodes, seed).mean(1)
    if not evaluation.ranking([earned]):
        raise TaskFault(
            f"the expert {imported.name} or its task gives values that are not finite; run "
            "`rcjax check` on the task, and check the policy's statistics"
        )
    iterations = effort.most_expert_iterations(None)
    return Experts([Expert(policy, critic, earned)], runs=0, failed=0, iterations=iterations)


def cloned(experts: Experts, task: Environment, effort: Effort, seed: Seed) -> Experts:
    """A network that has learned to act like the user's expert. None if that diverged."""
    [expert], (student, _) = experts.ranked, untrained(task, effort, seed)
    parameters = _imitated(expert.policy, student, task, seed)
    if parameters is None:
        return dataclasses.replace(experts, ranked=[])
    clone = dataclasses.replace(expert, policy=student.with_parameters(parameters))
    return dataclasses.replace(experts, ranked=[clone])


def _imitated(teacher: Policy, student: Policy, task: Environment, seed: Seed) -> Any:
    imitation = Imitation()
    learning_rate = Schedule.decaying(imitation.learning_rate, IMITATION_ITERATIONS)
    [outcome] = stages.run(
        imitation,
        [ImitationCell(task, student, teacher, learning_rate, seed)],
        steps=IMITATION_ITERATIONS,
        chunks=1,
        label="Studying the policy",
    )
    return None if outcome.failed else outcome.reports[-1]
