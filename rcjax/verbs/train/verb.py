"""`rcjax.train`: an expert as a run of its own."""

import dataclasses
from typing import Unpack

import numpy as np

from rcjax import _options
from rcjax._errors import TaskFault
from rcjax.core.networks.wrapped import unadapted
from rcjax.core.seeds import Seed
from rcjax.core.task import Task
from rcjax.engine import runs
from rcjax.estimate import advice, manifests, replays
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.experts.scales import Return
from rcjax.estimate.learning import evaluation, plain_loop
from rcjax.estimate.learning.budget import Budget
from rcjax.estimate.measurement import return_interval
from rcjax.estimate.problem import profile
from rcjax.estimate.summary import known
from rcjax.policies import storage
from rcjax.tasks.names import make_task
from rcjax.verbs.train import command
from rcjax.verbs.train.result import Training


@_options.takes(command.Options)
def train(task: str | Task, **options: Unpack[command.Options]) -> Training:
    """Train a policy on a task. Other functions take the result wherever they take a policy.

    Training stops at the task's threshold, if it has one. If the task's name has a range such as
    `mass=0.8..1.2`, the policy learns with that option drawn anew for each episode.

    Example:
        >>> trained = rcjax.train("cartpole-up,force=8..12", preset="quick", progress=False)
        >>> action = rcjax.load_policy(trained)(np.zeros(4))

    Args:
        task: a `Task`, or its name.

    Raises:
        ValueError: if an argument is invalid. This is raised before anything compiles.
    """
    run, budget = runs.Run(options), Budget._of(options)
    budget._for_experts_alone("train")
    # Its own runs are all that is asked for, so no threshold of a base is needed.
    own = profile(dataclasses.replace(make_task(task), _base=None), "task", options)
    asked = {"seed": options["seed"], "preset": options["preset"]}
    entry = manifests.of_task(own, {**asked, "seeds": 1, "asked_budget": budget._asked()})
    return run.result(
        lambda: runs.manifest("train", representations=[entry]),
        lambda: _trained(own, budget, **asked),  # type: ignore[arg-type]
    )


def _trained(own: TaskProfile, budget: Budget, seed: int, preset: str) -> Training:
    experts, task, report = own.train_experts(), own.survey(), Seed.of(seed, "report")
    episodes = evaluation.to_ask(task, budget.episodes) if budget.episodes else own.effort.episodes
    measures = [evaluation.measures(task, x.policy, episodes, report) for x in experts.ranked[:1]]
    if not (measures and np.isfinite(measures[0][0]).all()):
        raise TaskFault(f"training on {own.name!r} diverged; run `rcjax check` on it")
    policy, returns = experts.ranked[0].policy, measures[0][0]
    plain_loop.hold(own.task, task, policy, report)
    players = {"untrained": own.new_policy(report), "trained": policy}
    constant, threshold = own.constant_return(), own.task.threshold
    return Training(
        task=own.name,
        mean_return=float(returns.mean()),
        interval=[*return_interval(own, returns)],
        episodes=len(returns),
        metrics=evaluation.mean_metrics(task, measures[0]),
        steps=experts.steps,
        learner=experts.learner,
        runs={"total": experts.runs, "failed": experts.failed},
        still_improving=experts.still_improving,
        threshold=threshold,
        constant_return=known(constant.mean),
        random_return=known(own.play_randomly().mean),
        curve=[[steps, known(earned)] for steps, earned in experts.curve],  # type: ignore[list-item]
        notes=advice.on_physics(own) + advice.on_training(own, Return.of(returns)),
        budget={
            "preset": preset,
            "policy_space": own.effort.policy_space.name,
            "expert_steps": [own.expert_steps],
            "episodes": len(returns),
            "expert_learner": [dict(vars(own.effort.expert_learner))],
        },
        preset=preset,
        seed=seed,
        seconds=0.0,
        machine=runs.machine(),
        _policy=storage.store(unadapted(policy, task.observations, task.actions)),
        _episodes=replays.side_by_side([(role, own, x) for role, x in players.items()], report),
    )
