"""`rcjax.transfer`: the smallest adapter that carries one given policy to another task."""

import dataclasses
import functools
from typing import Any, Unpack

import jax
import numpy as np

from rcjax import _options
from rcjax._errors import InputError, TaskFault
from rcjax.engine import progress, runs
from rcjax.experts.given import as_policy
from rcjax.learning import evaluation
from rcjax.networks.function_spaces import Perceptron
from rcjax.networks.maps import Map
from rcjax.networks.policies import unrestricted
from rcjax.networks.wrapped import Wrapped
from rcjax.policy_io import names, storage
from rcjax.relative import advice, manifests, summary
from rcjax.relative import ladder as ladders
from rcjax.relative.audit.adapters import Audit, AuditedPolicy
from rcjax.relative.audit.polish import polish
from rcjax.relative.candidates.admissibility import Candidate
from rcjax.relative.measurement import bootstrap
from rcjax.relative.prepare import Prepared, with_ceiling
from rcjax.relative.problem import Problem, profiles
from rcjax.relative.settings import Settings
from rcjax.results.manifest import Manifest
from rcjax.results.transfer import Transfer
from rcjax.tasks.task import Task

LADDER = ("identity", "affine", "mlp:32x32")


@_options.takes(_options.Transfer)
def transfer(
    policy: names.Given,
    source: str | Task,
    target: str | Task,
    **options: Unpack[_options.Transfer],
) -> Transfer:
    """Measure `policy` on `source`, then wrap it in ever larger adapters to act in `target`.

    The result is a gap for this policy. It is not C, which is about the hardest policy. The default
    ladder is identity, if it fits, affine and mlp:32x32. With both `encoder` and `decoder` there is
    one rung.

    Example:
        >>> push = lambda seen: jnp.where(seen @ jnp.array([0.1, 0.5, 5.0, 1.0]) > 0, 2, 1)
        >>> tasks = "cartpole-up", "cartpole-up,gravity=12"
        >>> rcjax.transfer(push, *tasks, ladder="identity", progress=False).smallest
        'identity'

    Args:
        policy: a JAX function, or anything else that `import_policy` takes. It stays frozen.
        source: the task that it was made for.
        target: the task that it is to solve.

    Raises:
        ValueError: on bad input, before anything is trained.
    """
    run, (first, second) = runs.Run(options), profiles(target, source, **options)
    ladder, encoder, decoder = options["ladder"], options["encoder"], options["decoder"]
    settings = Settings.checked(first, second, **options)
    if count := settings.budget.iterations:
        lengths = dict.fromkeys(
            ("imitation_iterations", "refinement_iterations", "generations"), count
        )
        settings = dataclasses.replace(settings, effort=settings.effort.replace(**lengths))
    given = (names.read(policy, second.task),)
    problem_in = functools.partial(Problem.between, first, second, settings=settings, given=given)
    if ladder is None and encoder is not None and decoder is not None:
        only = problem_in(encoder, decoder)
        spaces = dict.fromkeys((only.encoder.name, only.decoder.name))
        rungs = [(" and ".join(spaces), only)]
    else:
        try:
            rungs = ladders.rungs(
                LADDER if ladder is None else ladder, encoder, decoder, problem_in
            )
        except InputError:
            if ladder is not None:
                raise
            rungs = ladders.rungs(LADDER[1:], encoder, decoder, problem_in)

    def wanted() -> Manifest:
        manifest = manifests.of("transfer", [problem for _, problem in rungs])()
        for entry in manifest.comparisons:
            entry.update(method="transfer", alphas=[])  # no game is played
        return manifest

    return run.result(wanted, lambda: _transferred(rungs))


def _transferred(rungs: list[tuple[str, Problem]]) -> Transfer:
    target, source = rungs[0][1].first, rungs[0][1].second
    # The source is never graded, so no expert is trained for it.
    scales = target.scale(), source.stand_in().scale()
    problems = [with_ceiling(Prepared.of(problem, scales)) for _, problem in rungs]
    problem, [imported] = problems[0], problems[0].given
    space, task = Perceptron(source.effort.hidden), problem.task2
    random = Map.random(space, task.observations, task.actions, problem.seed("random policy"))
    frozen = [
        Candidate("given", as_policy(imported, task, source.effort, problem.seed("guide"))),
        Candidate("random", unrestricted(random)),
    ]
    at_home = _at_home(problem, frozen)

    rows: list[dict[str, Any]] = []

    def closes(row: dict[str, Any]) -> bool:
        return row["gap"] is not None and row["interval"][1] < problem.margin

    def at(rung: Prepared, below: list[AuditedPolicy] | None) -> list[AuditedPolicy]:
        audit = Audit(rung)
        audited = audit.open(frozen, below=below or ())
        aligned = [] if audited[0].closed else audit.aligned
        audit.try_aligned(audited * bool(aligned))
        audit.exhaust(audited)
        if not any(map(closes, rows)):  # no adapter above the smallest is kept
            polish(audit, audited[0], aligned)
        rows.append({"space": rungs[len(rows)][0], **_row(rung, audit, *audited)})
        return audited

    audits = ladders.climb(problems, at)
    scored = [rung for rung, row in enumerate(rows) if row["gap"] is not None]
    closing = [rung for rung in scored if closes(rows[rung])]
    kept = closing[0] if closing else min(scored, key=lambda i: rows[i]["gap"], default=None)
    wrapped = None if kept is None else _wrapped(audits[kept][0])
    return Transfer(
        policy=imported.name,
        source=source.name,
        target=problem.first.name,
        **at_home,
        adapters=rows,
        smallest=rows[closing[0]]["space"] if closing else None,
        saved=None if kept is None else rows[kept]["space"],
        matrices=_matrices(wrapped) if wrapped else {},
        margin=problem.margin,
        threshold=problem.task1.threshold,
        floor=problem.task1.floor,
        expert_runs=summary.expert_runs([problem.first]),
        experts=summary.experts([problem.first]),
        notes=[*advice.on_task(problem.first, problem.scales[0])],
        budget=summary.budget(problem.settings, [problem.first])
        | {"iterations": problem.effort.imitation_iterations},
        preset=problem.settings.preset,
        seed=problem.settings.seed,
        seconds=0.0,
        machine=runs.machine(),
        _policy=storage.store(wrapped) if wrapped else None,
    )


def _at_home(problem: Prepared, frozen: list[Candidate]) -> dict[str, Any]:
    """The returns on the source, announced at once, since they show a policy that is misread."""
    seed, actors = problem.seed("source"), [each.policy for each in frozen if each.policy]
    own, random = evaluation.returns(problem.task2, actors, problem.episodes(problem.task2), seed)
    if not np.isfinite(own).all():
        raise TaskFault(
            f"the policy or its source {problem.second.name!r} gives values that are not finite; "
            "run `rcjax check` on the source, and check the policy's statistics"
        )
    progress.announce(f"On {problem.second.name} the policy returns {own.mean():,.6g}")
    return {
        "source_return": float(own.mean()),
        "source_interval": bootstrap(np.mean, own, seed),
        "source_threshold": problem.second.task.threshold,
        "random_return": float(random.mean()) if np.isfinite(random).all() else None,
        "episodes": len(own),
    }


def _wrapped(audited: AuditedPolicy) -> Wrapped | None:
    return None if audited.adapter is None else Wrapped(audited.policy, audited.adapter)


def _matrices(wrapped: Wrapped) -> dict[str, dict[str, list]]:
    maps = zip(("encoder", "decoder"), jax.device_get(wrapped.adapter.confined()), strict=True)
    affine = {role: each.own_units() for role, each in maps if each.trainable}
    return {
        role: {"matrix": found[0].tolist(), "offset": found[1].tolist()}
        for role, found in affine.items()
        if found
    }


def _row(
    problem: Prepared, audit: Audit, own: AuditedPolicy, random: AuditedPolicy
) -> dict[str, Any]:
    row: dict[str, Any] = {"encoder": problem.encoder.name, "decoder": problem.decoder.name}
    for prefix, audited in (("", own), ("random_", random)):
        found = problem.measure([*filter(None, [_wrapped(audited)])])
        row[f"{prefix}gap"] = found and found.gap
        row[f"{prefix}interval"] = found and [*found.interval]
        row[f"{prefix}return"] = found and found.mean_return
    return {**row, "runs": {"total": audit.runs, "failed": audit.failed_runs}}
