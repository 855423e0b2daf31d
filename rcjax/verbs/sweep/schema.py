"""What a sweep's TOML file may hold. The settings' own values are checked as in `compare`."""

import dataclasses
from typing import Annotated, Any, Self

import pydantic
from pydantic import BeforeValidator, Field, StrictBool, StrictFloat, StrictInt, StrictStr

from rcjax import _options
from rcjax._errors import InputError, suggest
from rcjax.estimate.learning.budget import Budget

# Whatever the command line can say of a comparison's estimator.
_GROUPS = _options.Estimator, _options.Architecture, _options.Preset, _options.Counts
SETTINGS = [key for x in _GROUPS for key, each in _options.declared(x).items() if each.metavar]
SIDES = ["task1", "task2", "both"]
# Under [vary], these are keys that a table has swallowed, and no options of a task.
_RESERVED = (*SETTINGS, "task1", "task2", "pairs", "encoder", "decoder", "spaces")
# What to write where a value is of the wrong kind.
_ADVICE = {
    "pairs": "pairs must be a list of [task1, task2], as in [[…, …]]",
    "spaces": "spaces must be a list of [encoder, decoder], as in [[…, …]]",
    "vary": "vary must be a table of tables, as in [vary.task1] with gravity = [5, 10]",
    "budget": "budget must be a table, as in [budget] with restarts = 16",
}


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _dotted(table: Any) -> Any:
    """TOML reads `obs.delay = 1` as a table inside a table."""
    if not isinstance(table, dict):
        return table
    flat = {}
    for key, value in table.items():
        inner = _dotted(value) if isinstance(value, dict) else {None: value}
        flat.update({f"{key}.{name}" if name else key: each for name, each in inner.items()})
    return flat


_SEVERAL = BeforeValidator(_listed)
Names = Annotated[list[StrictStr], Field(min_length=1), _SEVERAL]
Pairs = Annotated[list[tuple[StrictStr, StrictStr]], Field(min_length=1)]
Value = StrictBool | StrictInt | StrictFloat | Annotated[StrictStr, Field(pattern="^[^,]*$")]
Options = Annotated[
    dict[str, Annotated[list[Value], Field(min_length=1), _SEVERAL]], BeforeValidator(_dotted)
]


def _sides(table: Any) -> Any:
    return _lowered(table, SIDES, "vary.") if isinstance(table, dict) else table


class SweepFile(pydantic.BaseModel, extra="allow"):
    """Its keys may be in any letter case. The order of `vary` is that of the comparisons."""

    task1: Names | None = None
    task2: Names | None = None
    pairs: Pairs | None = None
    encoder: Names | None = None
    decoder: Names | None = None
    spaces: Pairs | None = None
    vary: Annotated[dict[str, Options], BeforeValidator(_sides)] = {}
    alphas: Annotated[list[Any], Field(min_length=1), _SEVERAL] | None = None
    budget: dict[str, Any] = {}

    @classmethod
    def checked(cls, document: dict[str, Any]) -> Self:
        keys = [*dict.fromkeys([*cls.model_fields, *SETTINGS])]
        try:
            return cls.model_validate(_lowered(document, keys, ""))
        except pydantic.ValidationError as error:
            raise InputError(_explained(error.errors()[0])) from error

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        for joint, parts in (("pairs", {"task1", "task2"}), ("spaces", {"encoder", "decoder"})):
            if joint in self.model_fields_set and (clash := self.model_fields_set & parts):
                raise InputError(f"give {joint} or {min(clash)}, not both")
        if not (self.pairs or (self.task1 and self.task2)):
            raise InputError(
                'name the tasks, as in task1 = "cartpole-up" and task2 = "cartpole-down"'
            )
        for side, table in self.vary.items():
            for key, values in table.items():
                if key.lower() in _RESERVED and (key != "seed" or len(values) == 1):
                    raise InputError(
                        f"{key} stands under [vary.{side}]; move it above the first table"
                    )
        return self

    def settings(self, instead: Budget) -> dict[str, Any]:
        """As `Settings.checked` takes them. What `instead` sets replaces the file's."""
        fields = [each.name for each in dataclasses.fields(Budget)]
        given = {key: getattr(self, key) for key in SETTINGS if key in self.model_fields_set}
        own = Budget._of(given | {"budget": Budget(**_lowered(self.budget, fields, "budget."))})
        given = {key: value for key, value in given.items() if key not in fields}
        return given | {"budget": dataclasses.replace(own, **instead._asked())}


def _lowered(table: dict[str, Any], keys: list[str], prefix: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name not in keys:
            raise InputError(f"unknown key {prefix + key!r}; {suggest(key, keys)}")
        if name in found:
            raise InputError(f"{prefix + name} is set twice; keep one")
        found[name] = value
    return found


def _explained(fault: Any) -> str:
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    key, place = fault["loc"][0], ".".join(map(str, fault["loc"][:3]))
    is_option = key == "vary" and len(fault["loc"]) > 2
    if fault["type"] == "too_short":
        return f"{place if is_option else key} is empty; give it a value, or leave it out"
    if is_option:
        return f"{place} holds {fault['input']!r}; list single values, as [1, 2]"
    if fault["type"] == "string_type":
        return f"{key} holds {fault['input']!r}; write names in quotes"
    return _ADVICE.get(key, f"{key}: {fault['msg']}")
