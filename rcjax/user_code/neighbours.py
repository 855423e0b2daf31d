"""The modules beside a user's file. Each loading of the file has its own, read afresh.

Python keeps one module for a name, so two folders' `config.py` would be taken for one. Here they
are in `sys.modules` only while their file's code is loading, making something or importing.
"""

import builtins
import contextlib
import functools
import importlib
import os
import site
import sys
import sysconfig
import threading
import types
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any, Self

_PYTHONS = *site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")
# As `pip install --target` makes them. The first entry is the script's own folder.
_TARGETS = [each for each in sys.path[1:] if each and any(Path(each).glob("*.dist-info"))]
_LIBRARIES = *_PYTHONS, *_TARGETS, Path(__file__).parents[1]
_INSTALLED = "<frozen", *(f"{each}{os.sep}" for each in _LIBRARIES)

_entered: list["Neighbours"] = []
# Copies of environments are made in XLA's threads.
_turn = threading.RLock()
_first_seen: dict[types.ModuleType, bytes | None] = {}


class Neighbours:
    """Those in a folder, and in any that their code adds to `sys.path`."""

    def __init__(self, folder: Path) -> None:
        self._paths, self._outer = [str(folder)], [*sys.path]
        importlib.invalidate_caches()
        self._names = {*self._shadowed()}
        self._modules: dict[str, types.ModuleType] = {}
        self.builtins = {**vars(builtins), "__import__": self._import}

    @contextlib.contextmanager
    def entered(self) -> Iterator[Self]:
        if current() is self:
            yield self
            return
        theirs = _entered[-1]._names if _entered else set()
        hidden, self._outer = _taken(theirs | self._names), [*sys.path]
        sys.modules.update(self._modules)
        # The lists are new ones, or an import that walks them in another thread could skip a place.
        sys.path, at = [*self._paths, *sys.path], sys.meta_path.index(PathFinder)
        sys.meta_path = [*sys.meta_path[:at], self, *sys.meta_path[at:]]
        _entered.append(self)
        try:
            yield self
        finally:
            _entered.remove(self)
            sys.meta_path = [each for each in sys.meta_path if each is not self]
            self._paths, self._modules = self._own_paths(), _taken(self._names)
            sys.path = [*self._outer]
            sys.modules.update(hidden)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """After the file has loaded, and in any thread."""
        with _turn, self.entered():
            return function(*arguments)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if current() is not self or (path and top not in self._names):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or not (path or self._holds(spec)):
            return None
        self._names.add(top)
        if type(spec.loader) is SourceFileLoader:
            spec.loader = Loader(name, str(spec.origin), self)
        return spec

    def _own_paths(self) -> list[str]:
        return [*dict.fromkeys(p for p in sys.path if p in self._paths or p not in self._outer)]

    def _holds(self, spec: ModuleSpec) -> bool:
        places = [*(spec.submodule_search_locations or [str(spec.origin)])]
        own = {Path(each).absolute() for each in self._own_paths()}
        return any(Path(each).absolute().parent in own and is_users(each) for each in places)

    def _shadowed(self) -> Iterator[str]:
        """What the user has imported is shared, unless it is another folder's or was edited."""
        for name, module in [*sys.modules.items()]:
            file = vars(module).get("__file__") if type(module) is types.ModuleType else None
            if not (file and is_users(file)) or name == "__main__":
                continue
            top = name.partition(".")[0]
            spec = PathFinder.find_spec(top, self._paths)
            if spec and spec.origin:
                home = Path(getattr(sys.modules.get(top), "__file__", None) or "").resolve()
                source = Path(file).read_bytes() if Path(file).is_file() else None
                edited = _first_seen.setdefault(module, source) != source
                if edited or home != Path(spec.origin).resolve():
                    yield top

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        """An import inside a function runs when that is traced or stepped."""
        top, module = name.partition(".")[0], self._modules.get(name)
        if not level and module and all(hasattr(module, each) for each in fromlist or ()):
            return module if fromlist else self._modules[top]
        arguments = name, globals, locals, fromlist, level
        if current() is self or (top in sys.modules and not level and top not in self._names):
            return builtins.__import__(*arguments)
        return self.call(builtins.__import__, *arguments)


class Loader(SourceFileLoader):
    """It reads the source itself: stored bytecode misses an edit within the same second."""

    def __init__(self, name: str, path: str, neighbours: Neighbours) -> None:
        super().__init__(name, path)
        self._neighbours = neighbours

    def get_code(self, name: str) -> types.CodeType:
        return _compiled(self.get_data(self.path), self.path)

    def exec_module(self, module: types.ModuleType) -> None:
        vars(module)["__builtins__"] = self._neighbours.builtins
        super().exec_module(module)


def current() -> Neighbours | None:
    return _entered[-1] if _entered else None


def is_users(file: str | None) -> bool:
    """As opposed to a part of Python, of an installed package or of rcjax."""
    return file is not None and not file.startswith(_INSTALLED)


@functools.cache
def _compiled(source: bytes, path: str) -> types.CodeType:
    return compile(source, path, "exec", dont_inherit=True)


def _taken(tops: set[str]) -> dict[str, types.ModuleType]:
    names = [name for name in [*sys.modules] if name.partition(".")[0] in tops]
    return {name: sys.modules.pop(name) for name in names}
