"""A task's name, read: a function, and the options to call it with."""

import contextlib
import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rcjax._errors import InputError, suggest, summarise
from rcjax.core.dynamics import separate
from rcjax.core.task import Task
from rcjax.tasks import environments, ranges, variants
from rcjax.tasks.options import Options
from rcjax.tasks.ranges import Range, Values
from rcjax.user_code import neighbours

_WORDS = {"true": True, "false": False, "none": None}


class Recipe:
    """`text` is the whole name, and ends in `options`.

    `home` says where another process finds the function, if it is the user's.
    """

    def __init__(
        self,
        text: str,
        function: Callable[..., Any],
        options: str,
        home: dict[str, str] | None = None,
    ) -> None:
        self.text, self.function, self._home = text, function, home
        self.values = {
            canonical(key): value for key, value in parse_options(f"task {text!r}", options).items()
        }
        self._options, self._stem = options, text.removesuffix(options).rstrip(", ")
        self._parameters = inspect.signature(function).parameters
        self._neighbours = neighbours.current() if home else None
        self._whole: dict[tuple[str, Range], bool] = {}

    def task(self, changes: Values | None = None) -> Task:
        return self.maker(changes or {})(changes or {})

    def name(self, changes: Mapping[str, Any]) -> str:
        """The name of the task with some options changed, as `make_task` takes it."""
        if not changes:
            return self.text
        pairs = (each.partition("=") for each in self._options.split(",") if each.strip())
        texts = {canonical(key): value.strip() for key, _, value in pairs} | {**changes}
        return ",".join([self._stem, *(f"{key}={value}" for key, value in texts.items())])

    def maker(self, spans: Values) -> Callable[[Values], Task]:
        """A function that builds the task with values that lie in these options' `Range`s."""
        own = _own(self.values | spans)
        self._check_keys(own)
        varied = {key: each for key, each in own.items() if isinstance(each, Range)}
        whole = [key for key, span in varied.items() if self.is_whole(key, span)]
        options = Options(self._built, varied, whole, users=bool(self._home))

        def make(changes: Values) -> Task:
            values = self.values | changes
            with blamed_on(self.name(changes)):
                task = ranges.build(options.task, _own(values), whole)
            plain = [each for each in self._options.split(",") if "." not in each.partition("=")[0]]
            given, task = task.name, self._named(task, task.name, ",".join(plain))
            for key, value in values.items():
                if "." in key:
                    task = variants.vary(task, key, value)
            return self._named(task, given, self._options)

        return make

    def is_whole(self, key: str, span: Range) -> bool:
        """Whether the option is annotated as `int`, or the task takes only whole numbers for it."""
        if "." in key:
            return variants.named(key).whole
        if key in self._parameters and self._parameters[key].annotation in (int, "int"):
            return True
        if span.low % 1 or span.high % 1:
            return False
        if (key, span) not in self._whole:
            middle = math.floor((span.low + span.high) / 2)
            refuses = not self._takes({key: middle + 0.5})
            self._whole[key, span] = refuses and self._takes({key: middle})
        return self._whole[key, span]

    def default(self, key: str) -> Any:
        """The option's value in the nominal task, or None if that is not known."""
        if key in self.values:
            return self.values[key]
        if "." in key:
            return variants.named(key).neutral
        if (
            isinstance(self.function, functools.partial)
            and self.function.func is environments.named
        ):
            library, name = self.function.args
            return environments.default(library, name, key)
        return self._parameters[key].default if key in self._parameters else None

    def _takes(self, changes: Values) -> bool:
        def high_end(value: Any) -> Any:
            if not isinstance(value, Range):
                return value
            return value.high if value.high % 1 else int(value.high)

        values = {key: high_end(value) for key, value in _own(self.values).items()}
        try:
            separate(self._built(values | changes))
        except Exception:
            return False
        return True

    def _set_afterwards(self) -> set[str]:
        """The options that any task has, as far as the function does not take them itself."""
        if self._takes_any():
            return set()
        return {"threshold", "floor", *(["horizon"] if self._home else [])} - {*self._parameters}

    def _takes_any(self) -> bool:
        return any(each.kind is each.VAR_KEYWORD for each in self._parameters.values())

    def _check_keys(self, values: Values) -> None:
        unknown = [key for key in values if key not in {*self._parameters, *self._set_afterwards()}]
        if unknown and not self._takes_any():
            advice = suggest(unknown[0], self._parameters) if self._parameters else "it takes none"
            raise InputError(f"task {self.text!r} has no option {unknown[0]!r}; {advice}")

    def _built(self, values: Values) -> Task:
        keywords = dict(values)
        scale = {key: keywords.pop(key) for key in self._set_afterwards() & values.keys()}
        horizon = scale.pop("horizon", None)
        if self._home and self._neighbours:
            with self._neighbours.entered():
                task = environments.made_by(self.function, keywords, self._home, horizon)
        else:
            task = self.function(**keywords)
        if environments.is_environment(task):
            task = environments.environment_task(task, horizon=horizon)
        if not isinstance(task, Task):
            raise InputError(f"it gave a {type(task).__name__}; return an rcjax.Task")
        if horizon not in (None, task.horizon):
            raise InputError("it has no option 'horizon'; give its function one")
        return dataclasses.replace(task, **scale) if scale else task

    def _named(self, task: Task, given: str | None, options: str) -> Task:
        """A task that was `given` a name must stay distinguishable at other options."""
        if given is None:
            name = self.text if options == self._options else f"{self._stem},{options}".rstrip(",")
        elif parse_options(self.text, options).keys() - {"name"}:
            name = f"{given},{options.strip()}"
        else:
            name = given
        return dataclasses.replace(task, name=name)


def canonical(key: str) -> str:
    return key.strip().lower() if "." in key else key.strip()


def _own(values: Values) -> Values:
    return {key: value for key, value in values.items() if "." not in key}


@contextlib.contextmanager
def blamed_on(text: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"task {text!r}: {error}") from error
    except Exception as error:
        raise InputError(f"task {text!r} could not be built; fix {summarise(error)}") from error


def parse_options(owner: str, options: str) -> Values:
    keywords: Values = {}
    for option in filter(str.strip, options.split(",")):
        key, equals, value = (part.strip() for part in option.partition("="))
        if not (key and equals and value):
            raise InputError(f"{owner}: write {option.strip()!r} as key=value")
        if canonical(key) in map(canonical, keywords):
            raise InputError(f"{owner} sets {key!r} twice; keep one")
        keywords[key] = _parse_value(value)
    return keywords


def _parse_value(text: str) -> Any:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return ranges.parse(text) or _WORDS.get(text.lower(), text)
