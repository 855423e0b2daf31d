"""Notes for a result, on where an engine only approximates MuJoCo."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax

from rcjax.core import trees
from rcjax.core.task import Task

MAX_NOTES = 3


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Mismatch:
    """It lies in `params`, so that a task which wraps this one keeps it. No program sees it."""

    message: str = dataclasses.field(default="", compare=False, repr=False)


def with_mismatch(task: Task, message: str) -> Task:
    return dataclasses.replace(task, params=task.params | {"mismatch": _Mismatch(message)})


def mismatches(params: Any) -> list[_Mismatch]:
    return [node for node in trees.nodes(params, _Mismatch) if node.message]


def physics_notes(params: Mapping[str, Any]) -> list[str]:
    """`params` has those of each task, under the task's name."""
    found: dict[str, str] = {}
    for name, tree in params.items():
        for each in mismatches(tree):
            found.setdefault(each.message, f"On {name}, {each.message}.")
    return [*found.values()][:MAX_NOTES]
