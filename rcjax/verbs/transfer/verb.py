"""`rcjax.transfer`: the smallest adapter that carries one given policy to another task."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Unpack

from rcjax import _options
from rcjax._errors import InputError
from rcjax.core.task import Task
from rcjax.engine import runs
from rcjax.estimate import ladder as ladders
from rcjax.estimate import manifests
from rcjax.estimate.problem import Choice, Problem, checked_threshold, pair
from rcjax.estimate.settings import Settings
from rcjax.policies import names
from rcjax.results.manifest import Manifest
from rcjax.tasks.names import make_task
from rcjax.verbs.transfer import command, repair
from rcjax.verbs.transfer.estimator import transferred
from rcjax.verbs.transfer.result import Transfer

LADDER = ("identity", "diagonal", "affine", "mlp:32x32")


@_options.takes(command.Options)
def transfer(
    policy: names.Given,
    source: str | Task,
    target: str | Task,
    **options: Unpack[command.Options],
) -> Transfer:
    """Find the smallest adapter with which `policy`, made for `source`, solves `target`.

    By default it tries identity and diagonal where they fit, then affine and mlp:32x32. If you give
    both `encoder` and `decoder`, only that pair is tried. The answer is about this one policy,
    whereas C is about the hardest policy.

    Example:
        >>> push = lambda seen: jnp.where(seen @ jnp.array([0.1, 0.5, 5.0, 1.0]) > 0, 2, 1)
        >>> tasks = "cartpole-up", "cartpole-up,gravity=12"
        >>> rcjax.transfer(push, *tasks, ladder="identity", progress=False).smallest
        'identity'

    Args:
        policy: a JAX function, or anything else that `import_policy` takes. It is not changed.
        source: the task that the policy was made for.
        target: the task that the policy is to solve.

    Raises:
        ValueError: if an argument is invalid. This is raised before anything is trained.
    """
    run, threshold = runs.Run(options), checked_threshold(options["threshold"])
    if isinstance(threshold, str):
        raise InputError(
            "threshold must be a number: the return that counts as success on the target"
        )
    target = make_task(target)
    if threshold is not None:
        target = dataclasses.replace(target, threshold=threshold)
    first, second = pair(
        target, source, {**options, "threshold": None, "expert1": options["expert"]}
    )
    ladder, encoder, decoder = options["ladder"], options["encoder"], options["decoder"]
    settings = Settings.checked(first, second, **options)
    if count := settings.budget.iterations:
        rows = "imitation_iterations", "refinement_iterations", "generations", "repair_generations"
        lengths = dict.fromkeys(rows, count)
        settings = dataclasses.replace(settings, effort=settings.effort.replace(**lengths))
    given = (names.read(policy, second.task),)
    problem_in = functools.partial(Problem.between, first, second, settings=settings, given=given)
    if ladder is None and encoder is not None and decoder is not None:
        only = problem_in(encoder, decoder)
        spaces = dict.fromkeys((only.encoder.name, only.decoder.name))
        rungs = [(" and ".join(spaces), only)]
    elif ladder is None:
        rungs = _default_rungs(encoder, decoder, problem_in)
    else:
        rungs = ladders.rungs(ladder, encoder, decoder, problem_in)

    def wanted() -> Manifest:
        manifest = manifests.of("transfer", [problem for _, problem in rungs])()
        for entry in manifest.comparisons:
            entry.update(method="transfer", alphas=[])  # no game is played
        return manifest

    return run.result(wanted, lambda: transferred(rungs))


def _default_rungs(
    encoder: Choice, decoder: Choice, problem_in: Callable[[Choice, Choice], Problem]
) -> list[tuple[str, Problem]]:
    try:
        rungs = ladders.rungs(LADDER, encoder, decoder, problem_in)
    except InputError:  # the first two need equal shapes
        return ladders.rungs(LADDER[2:], encoder, decoder, problem_in)
    # Between discrete sets, `diagonal` holds the identity alone.
    return rungs if repair.fits(rungs[1][1]) else [rungs[0], *rungs[2:]]
