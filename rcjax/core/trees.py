"""Nodes of one kind, wherever a task that wraps another keeps them in its state or params."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax

Node = TypeVar("Node")


def nodes(tree: Any, kind: type[Node]) -> list[Node]:
    found = jax.tree.leaves(tree, lambda node: isinstance(node, kind))
    return [node for node in found if isinstance(node, kind)]


def replaced(tree: Any, kind: type[Node], change: Callable[[Node], Node]) -> Any:
    """The tree with each node of that kind changed."""

    def is_one(node: Any) -> bool:
        return isinstance(node, kind)

    return jax.tree.map(lambda node: change(node) if is_one(node) else node, tree, is_leaf=is_one)
