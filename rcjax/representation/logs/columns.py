"""Which of a table's columns hold what."""

import collections
import dataclasses
import fnmatch
import itertools
import re
from collections.abc import Sequence

from rcjax._errors import InputError
from rcjax.representation.logs import episodes
from rcjax.representation.logs.log import listed, numbered

_PART = r"([^a-z].*)?"
_SEEN = "(obs|observations?|state)"
# For each role: its option, and the names that it has by default, the likeliest first.
ROLES = {
    "episode": ("episode", r"episode(.?(id|index|number))?", r"(episode|ep|eps).?(id|idx|num|no)"),
    "step": (
        "step",
        r"(time.?)?step|frame.?index",
        r"(time.?)?step.?(id|idx|index|number|num|no)|(episode|ep).?step|frame.?idx",
    ),
    "next_observations": ("next", rf"next.?{_SEEN}{_PART}|{_SEEN}(.*[^a-z])?next{_PART}"),
    "observations": ("observation", rf"(?!.*next){_SEEN}{_PART}"),
    "actions": ("action", rf"(act|actions?){_PART}"),
    "rewards": ("reward", r"(next.)?rewards?"),
    "terminals": ("terminal", r"terminals?|terminated|terminations?", r"is.?terminal"),
}
REQUIRED = ("episode", "observations", "actions")
_SINGLE = ("step", "rewards", "terminals")
# These may order the rows, but may also repeat or wrap round, so they are only checked.
_CLOCKS = r"t|index|idx|frame|steps|(.*[^a-z])?(time|timestamp|step|frame|tick)([^a-z].*)?"
Roles = dict[str, list[str]]


@dataclasses.dataclass(frozen=True)
class Columns:
    """For each option that the user gave, names or patterns such as `joint_*`."""

    given: dict[str, list[str]]

    def of(self, role: str, header: Sequence[str]) -> list[str]:
        option, *defaults = ROLES[role]
        if option in self.given:
            return [*itertools.chain(*_matches(self.given[option], header).values())]
        found = (
            [name for name in header if re.fullmatch(default, _plain(name))] for default in defaults
        )
        return next(filter(None, found), [])

    def assign(self, header: Sequence[str]) -> Roles:
        """Columns that the user named are not taken for another role by default."""
        named = {role: self.of(role, header) for role in ROLES if ROLES[role][0] in self.given}
        taken, counts = {*itertools.chain(*named.values())}, collections.Counter(header)
        rest = [name for name in header if name not in taken]
        roles = {role: named[role] if role in named else self.of(role, rest) for role in ROLES}
        for role, names in roles.items():
            option = ROLES[role][0]
            matches = _matches(self.given.get(option, []), header)
            lacking = [pattern for pattern in matches if not matches[pattern]]
            if lacking or (role in REQUIRED and not names):
                raise InputError(
                    f"there is no {option} column{''.join(f' {each!r}' for each in lacking[:1])} "
                    f"among {listed(header)}; name it with --{option}-columns"
                )
            if (role in _SINGLE or (role == "episode" and role not in named)) and len(names) > 1:
                raise InputError(
                    f"{' and '.join(names[:2])} could both be the {option}; choose one with "
                    f"--{option}-columns"
                )
            if repeated := [name for name in names if counts[name] > 1]:
                raise InputError(f"two columns are called {repeated[0]!r}; rename one")
        # Parallel environments may each count their own episodes.
        if "episode" not in named:
            found = (name for name in rest if re.fullmatch(episodes.ENVIRONMENTS, _plain(name)))
            roles["episode"][:0] = [name for name in found if counts[name] == 1]
        for group in (("observations", "next_observations"), ("actions",)):
            if not named.keys() & {*group} and all(_is_series(roles[role]) for role in group):
                for role in group:
                    roles[role].sort(key=numbered)
        partners = {
            re.sub(r"^next[^a-z]?|[^a-z]?next", "", _plain(name)): name
            for name in roles["next_observations"]
        }
        if partners.keys() == {*map(_plain, roles["observations"])}:
            roles["next_observations"] = [partners[_plain(name)] for name in roles["observations"]]
        return {role: names for role, names in roles.items() if names}


def used(roles: Roles) -> list[str]:
    return [*dict.fromkeys(itertools.chain(*roles.values()))]


def clocks(roles: Roles, header: Sequence[str]) -> list[str]:
    """Unused columns that might number the steps, where no column does."""
    if "step" in roles:
        return []
    taken, counts = {*used(roles)}, collections.Counter(header)
    free = (name for name in header if name not in taken and counts[name] == 1)
    return [name for name in free if re.fullmatch(_CLOCKS, _plain(name))]


def notes(roles: Roles, header: Sequence[str]) -> list[str]:
    taken = {*used(roles)}
    parts = (f"{ROLES[role][0]} {listed(names)}" for role, names in roles.items())
    unused = [name for name in header if name and name not in taken]
    note = f"Columns: {'; '.join(parts)}."
    return [note, f"Columns that are not used: {listed(unused)}."] if unused else [note]


def _plain(name: str) -> str:
    return " ".join(name.lower().split())


def _is_series(names: list[str]) -> bool:
    """Whether they differ only in a number, as obs_0 and obs_1 do."""
    return len({re.sub("[0-9]+", "0", _plain(name)) for name in names}) <= 1


def _matches(patterns: list[str], header: Sequence[str]) -> dict[str, list[str]]:
    """A column's exact name wins over its reading as a pattern, as `x[0]` must."""
    named = collections.defaultdict(list)
    for name in header if patterns else ():
        named[_plain(name)].append(name)
    return {
        pattern: named.get(_plain(pattern))
        or [name for name in header if fnmatch.fnmatchcase(_plain(name), _plain(pattern))]
        for pattern in patterns
    }
