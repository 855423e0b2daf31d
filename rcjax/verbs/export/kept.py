"""`rcjax.load_policy`: a policy that a run keeps, as a plain function."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from rcjax import _options
from rcjax._errors import InputError, suggest, whole_number
from rcjax.policies import storage
from rcjax.policies.acting import Acting
from rcjax.results import loading, migration
from rcjax.results.stored_policy import StoredPolicy
from rcjax.user_code.functions import load_function
from rcjax.verbs.classify.result import Classification
from rcjax.verbs.compare.result import Comparison
from rcjax.verbs.distance.result import Distance
from rcjax.verbs.export import command
from rcjax.verbs.order.result import Order
from rcjax.verbs.train.result import Training
from rcjax.verbs.transfer.result import Transfer

Run = Comparison | Training | Transfer | Order | Distance | Classification | str | os.PathLike[str]


@_options.takes(command.LoadPolicy)
def load_policy(run: Run, **options: Unpack[command.LoadPolicy]) -> Acting:
    """Load the policy that a run keeps, as a function from one observation to one action.

    `train` keeps the trained policy, `compare` and `order` the hardest policy of each pair,
    `transfer` the policy that it was given, and `classify` and `distance` their solvers.

    The function has the attribute `weights`. An adapted policy also has `encoder`, `policy` and
    `decoder`, which are functions too. A policy with memory is a `Recurrent`.

    A solver from `distance` has no adapter unless you give a `target`. It then gets the adapter of
    least radius that solves the target, or the best adapter if none does.

    Example:
        >>> result = rcjax.compare("cartpole-up", "cartpole-down", preset="quick", progress=False)
        >>> action = rcjax.load_policy(result)(np.zeros(4))

    Args:
        run: a result, or the folder in which it was saved.

    Raises:
        ValueError: if code that the run needs is missing, or does not act as it did in the run.
    """
    result = loading.load(run) if isinstance(run, str | os.PathLike) else run
    source, target, policy = options["source"], options["target"], options["policy"]
    code = {"encoder": options["encoder"], "decoder": options["decoder"]}
    code["policy"] = load_function(policy) if isinstance(policy, str) else policy
    adapted = options["adapted"]
    if options["rung"] is not None and not isinstance(result, Classification):
        raise InputError("only a run of classify has rungs to choose from; leave out rung")
    if isinstance(result, Distance):
        adapted = adapted and target is not None
        stored = _solver(result, source, target if adapted else 0, options["solver"], code)
    elif options["solver"] is not None:
        raise InputError("only a run of distance has solvers; leave out solver")
    elif isinstance(result, Classification):
        if target is not None:
            raise InputError("a classification adapts no policy; leave out target")
        stored, adapted = result._solver(_classified(result, source), options["rung"]), False
    elif isinstance(result, Order):
        key = f"{_index('target', target, result.tasks)}-{_index('source', source, result.tasks)}"
        if result._policies is None or key not in result._policies.description:
            raise InputError("this order keeps no policy for that pair; run compare on the pair")
        stored = result._policies.member(key)
    elif not isinstance(result, Comparison | Training | Transfer):
        raise InputError(
            "only a run of train, classify, compare, transfer, order or distance keeps a policy"
        )
    elif source is not None or target is not None:
        raise InputError("this run keeps one policy; leave out source and target")
    else:
        stored, adapted = result._kept(), adapted and result._adapted
    return storage.restore(stored, adapted, **code)


def task_of(result: Any, options: Mapping[str, Any]) -> str:
    """The name of the task that the exported policy acts in, given the options of `export`."""
    if isinstance(result, Training):
        return result.task
    if isinstance(result, Classification):
        return result.tasks[_classified(result, options["source"])]["name"]
    alone = options["unadapted"] or (isinstance(result, Distance) and options["target"] is None)
    role = "source" if alone else "target"
    if isinstance(result, Comparison):
        return result.task2 if alone else result.task1
    if isinstance(result, Transfer):
        return getattr(result, role)
    return result.tasks[_index(role, options[role], result.tasks)]


def _solver(
    result: Distance,
    source: int | str | None,
    target: int | str | None,
    solver: int | None,
    code: dict,
) -> StoredPolicy:
    place = _index("source", source, result.tasks)
    if not (count := result.solvers[place]["admissible"]):
        raise InputError(f"no solver reached the threshold of {result.tasks[place]!r}")
    solver = whole_number("solver", 0 if solver is None else solver, low=0, high=count - 1)
    table = result._policies.member(str(place))
    storage.restore(table.at(0, 0), False, **code)  # the signature of any code is the first's
    found = table.at(solver, _index("target", target, result.tasks))
    unsigned = {k: array for k, array in found.arrays.items() if not k.startswith("signatures/")}
    return StoredPolicy(found.description, migration.recentred(unsigned))


def _classified(result: Classification, source: int | str | None) -> int:
    names = [each["name"] for each in result.tasks]
    return 0 if source is None and len(names) == 1 else _index("source", source, names)


def _index(role: str, member: int | str | None, tasks: list[str]) -> int:
    if member is None:
        raise InputError(f"this run keeps many policies; choose one with {role}=, a task's index")
    if not isinstance(member, str):
        return whole_number(role, member, low=0, high=len(tasks) - 1)
    if member not in tasks:
        raise InputError(f"this run has no task {member!r}; {suggest(member, tasks[:32])}")
    return tasks.index(member)
