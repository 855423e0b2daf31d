"""The many policies of an order or of a family's map, in one stored file."""

from typing import Any

import jax
import numpy as np

from rcjax._errors import InputError, suggest, whole_number
from rcjax.networks import coordinates
from rcjax.networks.policies import Policy
from rcjax.networks.wrapped import Wrapped, near_identity
from rcjax.policy_io import storage
from rcjax.results.distance import Distance
from rcjax.results.order import Order
from rcjax.results.stored_policy import StoredPolicy
from rcjax.tasks.spaces import Box, Discrete, Space

Member = int | str | None


def of_pairs(pairs: dict[tuple[int, int], Wrapped]) -> StoredPolicy:
    """By target and source."""
    stored = {f"{target}-{source}": storage.store(each) for (target, source), each in pairs.items()}
    arrays = {f"{key}/{k}": v for key, each in stored.items() for k, v in each.arrays.items()}
    return StoredPolicy({key: each.description for key, each in stored.items()}, arrays)


def pair(order: Order, source: Member, target: Member) -> StoredPolicy:
    key = f"{_index('target', target, order.tasks)}-{_index('source', source, order.tasks)}"
    if order._policies is None or key not in order._policies.description:
        raise InputError(
            "this order keeps no policy for that pair: it is exact, or found none, or was stored "
            "before orders kept theirs; run compare on the pair"
        )
    return StoredPolicy(order._policies.description[key], order._policies.within(f"{key}/"))


def of_solvers(
    sources: list[tuple[list[Policy], np.ndarray]], actions: list[Space]
) -> StoredPolicy:
    """Each source has its solvers, and their changes to the identity for each target."""
    description: dict[str, Any] = {}
    arrays: dict[str, np.ndarray] = {}
    for index, (policies, changes) in enumerate(sources):
        if policies:
            stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *policies)
            description[str(index)] = {"policy": storage.describe(policies[0].network)}
            arrays |= storage.named(f"{index}/policy/", stacked) | {f"{index}/changes": changes}
    if boxes := [space for space in actions if isinstance(space, Box)]:
        arrays["action_bounds"] = np.array([[box.low, box.high] for box in boxes])
    return StoredPolicy(description, arrays)


def solver(result: Distance, source: Member, target: Member, index: int | None) -> storage.Acting:
    """For the `target` with its adapter, or alone if there is none."""
    place, kept = _index("source", source, result.tasks), result._policies
    if not (count := result.solvers[place]["admissible"]):
        raise InputError(f"no solver reached the threshold of {result.tasks[place]!r}")
    index = whole_number("solver", 0 if index is None else index, low=0, high=count - 1)
    own = {name: array[index] for name, array in kept.within(f"{place}/").items()}
    policy = storage.policy_in(StoredPolicy(kept.description[str(place)], own))
    seen, actions = policy.network.source, policy.network.target
    if target is None:
        return storage.Acting(policy, seen, actions)

    row = _index("target", target, result.tasks)
    if "action_bounds" in kept.arrays:
        actions = coordinates.from_bounds(Box(*kept.arrays["action_bounds"][row]))
    unbounded = Box(np.full(seen.shape, -np.inf), np.inf)
    seen = coordinates.unscaled(
        Discrete(seen.size, seen.start) if isinstance(seen, coordinates.OneHot) else unbounded
    )
    change = own["changes"][row] if own["changes"].size else None
    return storage.Acting(near_identity(policy, seen, actions, change), seen, actions)


def _index(role: str, member: Member, tasks: list[str]) -> int:
    if member is None:
        raise InputError(f"this run keeps many policies; choose one with {role}=, a task's index")
    if not isinstance(member, str):
        return whole_number(role, member, low=0, high=len(tasks) - 1)
    if member not in tasks:
        raise InputError(f"this run has no task {member!r}; {suggest(member, tasks[:32])}")
    return tasks.index(member)
