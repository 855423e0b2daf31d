"""`rcjax.envelope`: where the user's policies break, and which of them holds out best."""

from typing import Unpack

from rcjax import _options
from rcjax.core.task import Task
from rcjax.engine import runs
from rcjax.results.manifest import Manifest
from rcjax.verbs.envelope import command
from rcjax.verbs.envelope.estimator import estimate
from rcjax.verbs.envelope.plan import Plan
from rcjax.verbs.envelope.result import Envelope


@_options.takes(command.Options)
def envelope(task: str | Task, **options: Unpack[command.Options]) -> Envelope:
    """Find how far a task's options can move before each policy fails. Nothing is trained.

    `policies` is one policy, a list of policies, or a dictionary from names to policies.

    Example:
        >>> push = lambda seen: jnp.where(seen @ jnp.array([0.1, 0.5, 5.0, 1.0]) > 0, 2, 1)
        >>> options = {"vary": "act.delay=0..8", "preset": "quick", "progress": False}
        >>> rcjax.envelope("cartpole-up", policies=push, **options).limits_reached
        [{'act.delay': [False, True]}]

    Args:
        task: the nominal task, as a name or a `Task`. With a `Task`, only variant options such as
            `act.delay` can be varied.

    Raises:
        ValueError: if an argument is invalid. This is raised before anything compiles.
    """
    run, plan = runs.Run(options), Plan.checked(task, options)
    return run.result(lambda: _manifest(plan), lambda: estimate(plan))


def _manifest(plan: Plan) -> Manifest:
    axes = plan.variation.axes
    entry = {
        "task": plan.variation.text,
        "vary": [f"{axis.key}={axis.text(axis.low)}..{axis.text(axis.high)}" for axis in axes],
        "lists": {axis.key: axis.levels for axis in axes if axis.closed},
        "threshold": plan.threshold,
        "require": sorted(map(str, plan.requirements)),
        "preset": plan.preset,
        "points": len(plan.points),
        "episodes": plan.episodes,
        "seed": plan.root,
        "seeds": 1,
        "played": [[each.name, each.fingerprint] for each in plan.players],
        "fingerprints": {"task": plan.fingerprint()},
    }
    return runs.manifest("envelope", representations=[entry])
