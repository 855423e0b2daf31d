"""`rcjax.verify`: does one written encoder and decoder reduce task 1 to task 2?"""

import dataclasses
from typing import Any, Unpack

import jax.numpy as jnp

from rcjax import _options
from rcjax._errors import InputError
from rcjax.core.networks.coordinates import Coordinates
from rcjax.core.networks.function_spaces import FunctionSpace, Identity, Written
from rcjax.core.task import Task
from rcjax.engine import runs
from rcjax.estimate import estimator, manifests, rehearsals, summary
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.findings import Estimate
from rcjax.estimate.problem import Problem, checked_threshold, pair
from rcjax.estimate.settings import Settings
from rcjax.policies import hidden_state, names
from rcjax.policies.acting import acting
from rcjax.tasks import frames
from rcjax.user_code.functions import load_function
from rcjax.verbs.verify import command
from rcjax.verbs.verify.result import Verification

_COLUMNS = {
    "score": "policy_score",
    "gap": "audited_gap",
    "return": "policy_return",
    "adapted_return": "audited_return",
}
VERDICTS = {"reduces": "holds", "does-not-reduce": "fails", "undecided": "undecided"}


@_options.takes(command.Options)
def verify(
    task1: str | Task, task2: str | Task, **options: Unpack[command.Options]
) -> Verification:
    """Check that `decoder(policy(encoder(observation)))` solves task 1 if `policy` solves task 2.

    The encoder and the decoder are JAX functions of one observation and one action, or names such
    as `"file.py:function"`. By default they are the change of frame between two navigation or grasp
    tasks, and the identity for other tasks. Unless you give `policies`, rcjax searches for a policy
    that solves task 2 and fails with this adapter.

    Example:
        >>> push = lambda seen: jnp.where(seen @ jnp.array([0.1, 0.5, 5.0, 1.0]) > 0, 2, 1)
        >>> rcjax.verify("cartpole-up", "cartpole-up", policies=push, progress=False).verdict
        'holds'

    Args:
        task1: the task to be solved, as a `Task` or its name.
        task2: the task whose policies are borrowed, given in the same way.

    Raises:
        ValueError: if an argument is invalid. This is raised before anything is trained.
    """
    run = runs.Run(options)
    first, second = pair(task1, task2, options)
    encoder, decoder, policies = options["encoder"], options["decoder"], options["policies"]
    h, g = _defaults(first, second)
    if encoder is not None:
        h = _written("encoder", encoder, first.unscaled.observations, first.task.horizon)
    if decoder is not None:
        g = _written("decoder", decoder, second.unscaled.actions, first.task.horizon)
    settings = Settings.checked(first, second, **options)
    threshold = checked_threshold(options["threshold"])
    problem = Problem.between(first, second, h, g, settings, threshold=threshold)
    if policies is not None:
        given = names.read_all(policies, second.task)
        if not given:
            raise InputError(
                "give at least one policy, or leave the option out so that rcjax searches for "
                "policies"
            )
        problem = dataclasses.replace(problem, given=given)

    def compute() -> Verification:
        if problem.given:
            return _verification(estimator.of_given(problem))
        with rehearsals.of([problem]):
            return _verification(estimator.estimates([problem])[0])

    return run.result(manifests.of("verify", [problem]), compute)


def _defaults(first: TaskProfile, second: TaskProfile) -> tuple[FunctionSpace, FunctionSpace]:
    known = frames.reduction(first.task, second.task)
    if known is None:
        return Identity(), Identity()
    return (
        Written(lambda o: (known.matrix @ o.ravel() + known.offset).reshape(o.shape), "built-in"),
        Written(lambda action: jnp.asarray(known.table)[action], "built-in"),
    )


def _written(role: str, given: Any, source: Coordinates, horizon: int) -> Written:
    if isinstance(given, str):
        written = Written(load_function(given), given)
    elif callable(given):
        written = Written(given, getattr(given, "__name__", type(given).__name__))
    else:
        raise InputError(f"the {role} must be a function or file.py:function, not {given!r:.40}")
    if hidden_state.is_kept(written.function, source, horizon):
        raise InputError(
            f"the {role} {written.name} acts otherwise from call to call, since it keeps a state "
            "in Python or draws at random; make it depend only on its argument, and add "
            "obs.history to task 1 if it needs the past"
        )
    return written


def _verification(estimate: Estimate) -> Verification:
    def row(candidate: Candidate) -> dict[str, Any]:
        found = summary.findings(candidate, estimate.audited.get(candidate))
        numbers = {key: found[name] for key, name in _COLUMNS.items()}
        return {"policy": candidate.origin, "status": candidate.status, **numbers}

    problem, complexity, wrapped = estimate.problem, estimate.complexity, estimate.wrapped
    profiled = problem.first, problem.second
    return Verification(
        task1=problem.first.name,
        task2=problem.second.name,
        verdict=VERDICTS[estimate.verdict.name],
        gap=complexity.gap if complexity else None,
        interval=complexity.interval if complexity else None,
        reason=estimate.verdict.reason,
        policies=[*map(row, estimate.other_candidates + estimate.cells)],
        returns=summary.answer(estimate)["returns"],
        experts=summary.experts(profiled),
        notes=summary.notes(estimate, flags=True),
        budget=summary.budget(problem.settings, profiled),
        encoder=problem.encoder.name,
        decoder=problem.decoder.name,
        thresholds=(problem.scales[0].stated, problem.scales[1].stated),
        floors=(problem.task1.floor, problem.task2.floor),
        tolerance=problem.settings.tolerance,
        preset=problem.settings.preset,
        seed=problem.settings.seed,
        seconds=0.0,
        machine=runs.machine(),
        hardest_policy=acting(wrapped.policy) if wrapped else None,
    )
