"""Named arrays, perhaps in groups: a mapping, or an NPZ or HDF5 file."""

import dataclasses
import math
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from rcjax._errors import InputError
from rcjax.representation import dataset
from rcjax.representation.logs import episodes, log, stacks
from rcjax.representation.logs.log import Log

# Other names that arrays go by. `dones` does not say why an episode ended, so it is no terminal.
ALIASES = {
    "observations": "observations?|obs",
    "actions": "actions?|acts?",
    "next_observations": "next_(observations?|obs)|(observations?|obs)_next|new_obs",
    "rewards": "rewards?|rews?",
    "terminals": "(is_)?terminals?|terminations?|terminateds?",
    "timeouts": "time_?outs?|truncations?|truncateds?|dones?",
}
# For a log that has no observations under those names.
STATES = {"observations": "states?", "next_observations": "next_states?|states?_next"}
# Episodes are sought so many groups deep.
DEPTH = 3
Tree = Mapping[Any, Any]


def read(tree: Tree) -> Log:
    """Every shape is checked before any array is read."""
    found = dict(_groups(tree, "", DEPTH))
    if not found:
        lacking = "actions" if "observations" in _wanted(tree) else "observations"
        raise InputError(
            f"there is no array {lacking!r}, only {log.listed(map(str, tree)) or 'none'}; name "
            f"the arrays as D4RL does: {', '.join(log.NAMES)}"
        )
    paths = sorted(found, key=log.numbered)
    groups = {path: Group.of(found[path], len(found) > 1) for path in paths}
    (first_path, first), *others = groups.items()
    for path, group in others:
        if differing := group.rows().items() ^ first.rows().items():
            name, _ = min(differing)
            raise InputError(f"{name} differs between {first_path} and {path}; make them alike")
    widths = {name: math.prod(row) for name, row in first.rows().items()}
    dataset.check_widths(sum(group.length() for group in groups.values()), widths)

    whole, used = _joined(groups) if others else first.read()
    notes = [f"Arrays: {log.listed(used)}."]
    if others:
        notes.append(f"Each of the groups {log.listed(groups)} is an episode.")
    if unused := [name for name in first.names if name not in used]:
        notes.append(f"Arrays that are not used: {log.listed(unused)}.")
    if beside := [*_beside(tree, "", groups.keys())]:
        notes.append(f"Not used outside those groups: {log.listed(beside)}.")
    return dataclasses.replace(whole, notes=[*notes, *whole.notes])


@dataclasses.dataclass(frozen=True)
class Group:
    """Arrays with a row for each step, as yet unread.

    Attributes:
        parts: for each of D4RL's names, the arrays that are joined to make it.
        marks: other arrays whose names suggest that they tell episodes apart.
        names: of all that the group holds.
        is_episode: whether it is one of many groups, and so may have one more observation.
        stack: how the rows were taken, if the arrays have two leading axes.
    """

    parts: dict[str, dict[str, Any]]
    marks: dict[str, Any]
    names: list[str]
    is_episode: bool
    stack: stacks.Stack | None

    @classmethod
    def of(cls, tree: Tree, is_episode: bool) -> Self:
        # robomimic sets `dones` in every step at which the task is solved.
        keys = [key for key in tree if not (is_episode and _matches(episodes.DONES, key))]
        wanted = _wanted(keys)
        parts, names = {}, [str(key) for key in tree if key not in wanted.values()]
        for name, key in wanted.items():
            parts[name] = dict(_leaves(tree[key], str(key)))
            if not parts[name]:
                raise InputError(f"{key} is an empty group")
            names += parts[name]
        others = {str(key): key for key in keys if key not in wanted.values()}
        padding = {name: tree[key] for name, key in others.items() if stacks.is_padding(name)}
        parts, stack = stacks.unstacked(parts, padding)
        for name, leaves in parts.items():
            parts[name] = {path: each for path, each in leaves.items() if _fits(each)} or leaves
        found = {name: tree[key] for name, key in others.items() if _marks(key)}
        found = {name: stack.rows(each) for name, each in found.items()} if stack else found
        return cls(parts, found, names, is_episode, stack)

    def rows(self) -> dict[str, tuple[int, ...]]:
        """The shape of a row of each array."""
        return {path: leaf.shape[1:] for part in self.parts.values() for path, leaf in part.items()}

    def length(self) -> int:
        leaves = (leaf for part in self.parts.values() for leaf in part.values())
        return max(math.prod(leaf.shape[:1]) for leaf in leaves)

    def read(self) -> tuple[Log, list[str]]:
        """The log, and the names of the arrays that it was made from."""
        keys = {name: [path.partition("/")[2] for path in self.parts[name]] for name in self.parts}
        paired = keys["observations"], keys.get("next_observations", [""])
        if paired[0] != paired[1] and [""] not in paired:
            raise InputError(
                f"observations has {log.listed(paired[0])}, but next_observations has "
                f"{log.listed(paired[1])}; give them the same arrays"
            )
        arrays = {name: _side_by_side(name, part) for name, part in self.parts.items()}
        seen, rows = arrays["observations"], len(arrays["actions"])
        if self.is_episode and len(seen) == rows + 1 and "next_observations" not in arrays:
            arrays |= {"observations": seen[:-1], "next_observations": seen[1:]}
        log.check_shapes(arrays)
        shapes = [row for path, row in self.rows().items() if path in self.parts["observations"]]
        notes = [f"Each row's observation has the shape {shapes[0]}."]
        whole = Log(arrays, notes if len(shapes) == 1 and len(shapes[0]) > 1 else [])
        whole, used = self._marked(whole, rows)
        return whole, [*self.rows(), *used]

    def _environments(self, whole: Log, rows: int) -> tuple[Log, np.ndarray, list[str]]:
        """Each row's environment or sequence, and the names of the arrays that say so."""
        if self.stack:
            notes, place = [*whole.notes, self.stack.note()], "step {} (from 0, over all sequences)"
            whole = dataclasses.replace(whole, notes=notes, place=place)
            return whole, self.stack.kept.nonzero()[0], [*filter(None, [self.stack.source])]
        named = [
            key
            for key, stored in self.marks.items()
            if _matches(episodes.ENVIRONMENTS, key) and np.shape(stored) in ((rows,), (rows, 1))
        ]
        return whole, episodes.combined([np.zeros(rows), *map(self.marks.get, named)]), named

    def _marked(self, whole: Log, rows: int) -> tuple[Log, list[str]]:
        whole, environments, used = self._environments(whole, rows)
        order = np.argsort(environments, kind="stable")
        whole, environments = episodes.reordered(whole, order), environments[order]
        arrays, names, step = dict(whole.arrays), None, None
        for key, stored in self.marks.items():
            shape = np.shape(stored)
            if not (shape and 0 < shape[0] == math.prod(shape) <= rows):
                continue
            values = np.asarray(stored).ravel()
            values = values[order] if len(values) == rows else values
            if episodes.is_mark(key.lower()):
                if (ends := episodes.marked_ends(key.lower(), values, rows)) is None:
                    continue
                arrays["timeouts"] = np.maximum(arrays.get("timeouts", False), ends)
            elif len(values) != rows:
                continue
            elif _matches(episodes.LABELS, key) and names is None:
                names = values
            elif _matches(episodes.STEPS, key) and not step and _counts(values, arrays):
                step = key, values.astype(float)
            else:
                continue
            used.append(key)
        if names is None and step:
            names = np.cumsum(np.diff(step[1], prepend=0) <= 0)
        # Without timeouts, next observations show where one environment's rows end.
        if environments.any() and ("timeouts" in arrays or "next_observations" not in arrays):
            lasts = np.diff(environments, append=-1) != 0
            arrays["timeouts"] = np.maximum(arrays.get("timeouts", False), lasts)
        whole = dataclasses.replace(whole, arrays=arrays)
        if names is None:
            return whole, used
        return episodes.arranged(whole, episodes.combined([environments, names]), step), used


def _counts(values: np.ndarray, arrays: Mapping[str, np.ndarray]) -> bool:
    """Whether these number the steps, in a log whose rows must be paired."""
    is_numeric = values.dtype.kind in "iuf" and "next_observations" not in arrays
    return is_numeric and values.min() < values.max() and (values == values.round()).all()


def _joined(groups: dict[str, Group]) -> tuple[Log, list[str]]:
    pieces = []
    notes: dict[str, None] = {}
    used: dict[str, None] = {}
    for path, group in groups.items():
        if not group.length():
            continue
        try:
            piece, names = group.read()
        except InputError as error:
            raise InputError(f"in {path}, {error}") from error
        rows = len(piece.arrays["actions"])
        last = np.maximum(piece.arrays.get("timeouts", False), np.arange(rows) == rows - 1)
        pieces.append({**piece.arrays, "timeouts": last})
        if pieces[-1].keys() != pieces[0].keys():
            raise InputError(f"only some groups end on an extra observation; see {path}")
        notes |= dict.fromkeys(piece.notes)
        used |= dict.fromkeys(names)
    if not pieces:
        raise InputError("the groups have no steps")
    arrays = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    return Log(arrays, [*notes], place="row {} (from 0, over all groups)"), [*used]


def _matches(pattern: str, key: Hashable) -> bool:
    return bool(re.fullmatch(pattern, str(key).lower()))


def _marks(key: Hashable) -> bool:
    labels = f"{episodes.LABELS}|{episodes.STEPS}|{episodes.ENVIRONMENTS}"
    return episodes.is_mark(str(key).lower()) or _matches(labels, key)


def _wanted(keys: Iterable[Hashable]) -> dict[str, Any]:
    """For each of D4RL's names that is there, the user's own. D4RL's are preferred."""
    keys = [*keys]
    has_observations = any(_matches(ALIASES["observations"], key) for key in keys)
    found = {}
    for name, pattern in (ALIASES if has_observations else ALIASES | STATES).items():
        if matches := [key for key in keys if _matches(pattern, key)]:
            found[name] = min(
                matches,
                key=lambda key: (not _matches(f"{name}?", key), _matches(episodes.DONES, key)),
            )
    return found


def _groups(tree: Tree, path: str, depth: int) -> Iterator[tuple[str, Tree]]:
    """Those that have observations and actions."""
    if {"observations", "actions"} <= _wanted(tree).keys():
        yield path.rstrip("/"), tree
    elif depth:
        for key in (key for key in tree if isinstance(tree.get(key), Mapping)):
            yield from _groups(tree[key], f"{path}{key}/", depth - 1)


def _beside(tree: Tree, path: str, groups: Collection[str]) -> Iterator[str]:
    """What lies outside the groups that were read."""
    if "" in groups:
        return
    for key in (key for key in tree if f"{path}{key}" not in groups):
        if any(group.startswith(f"{path}{key}/") for group in groups):
            yield from _beside(tree[key], f"{path}{key}/", groups)
        else:
            yield f"{path}{key}"


def _leaves(node: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Each array with a shape and a dtype, in the order of the keys."""
    if isinstance(node, Mapping):
        for key in sorted(node, key=str):
            yield from _leaves(node[key], f"{path}/{key}")
    elif isinstance(getattr(node, "dtype", None), np.dtype) and node.shape is not None:
        yield path, node
    else:
        try:
            yield path, np.asarray(node)
        except ValueError as error:
            raise InputError(f"the rows of {path} have unequal lengths; make them equal") from error


def _fits(leaf: Any) -> bool:
    """Text and pictures are left out where they stand beside numbers."""
    return leaf.dtype.kind in "biuf" and bool(leaf.shape) and not log.is_picture(leaf.shape[1:])


def _side_by_side(name: str, leaves: dict[str, Any]) -> np.ndarray:
    first, *others = (log.numbers(name, leaf) for leaf in leaves.values())
    if others and (name not in log.MATRICES or any(len(each) != len(first) for each in others)):
        raise InputError(f"{log.listed(leaves)} cannot be joined into one row for each step")
    return np.hstack([first, *others]) if others else first
