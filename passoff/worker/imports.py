"""How imports work in a function's folder: as in any Python program, but that two folders can each have a `util.py`.

A folder is the package `passoff.worker.loaded.FOLDER`, and its modules have an `__import__` of their own that looks
there first. Whatever asks for `util` by name, as `importlib`, `pickle` and Django do, gets an alias.
"""

import builtins
import importlib
import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    FrozenImporter,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
)
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from passoff.running import running_attempt

PACKAGE = "passoff.worker.loaded"
FOLDERS_VARIABLE = "_PASSOFF_FOLDERS"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.package = path, f"{PACKAGE}.{path.name.replace('.', '_')}"
        self.builtins = vars(builtins) | {"__import__": self._import, "__folder__": self}
        self.names = {each.name.partition(".")[0] for each in path.iterdir()}
        self.find = cache(self._find)

    def _find(self, top: str) -> ModuleSpec | None:
        """As for a script's folder: what is built in comes first, and a mere folder comes last."""
        if top not in self.names or top in sys.builtin_module_names or FrozenImporter.find_spec(top):
            return None
        spec = PathFinder.find_spec(top, [str(self.path)])
        if spec and not spec.origin and not (any((self.path / top).rglob("*.py")) and not _found_elsewhere(top)):
            return None
        return spec

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        if fromlist == [] and self.find(top):
            # Code in C, such as pickle's, passes a list, and then looks for the module under the name that it gave.
            return builtins.__import__(name, globals, locals, fromlist, level)
        if level or not (spec := self.find(top)) or top in _finder.django_apps or _means_standard(name, spec, globals):
            module = builtins.__import__(name, globals, locals, fromlist, level)
            if not level and top in _finder.aliases:
                raise ModuleNotFoundError(f"No module named {top!r} outside another function's folder", name=top)
            return module
        module = builtins.__import__(f"{self.package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]


def _means_standard(name: str, own: ModuleSpec, importer: Any) -> bool:
    """A folder's `email.py` cannot be what `email.utils` is in, nor what that file itself imports."""
    is_a_file = own.name in sys.stdlib_module_names and own.submodule_search_locations is None
    return is_a_file and (name != own.name or (importer or {}).get("__file__") == own.origin)


def _found_elsewhere(top: str) -> bool:
    specs = (finder.find_spec(top, None) for finder in sys.meta_path if finder is not _finder)
    return any(spec and spec.origin for spec in specs)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, folder: Folder) -> None:
        super().__init__(name, path)
        self._folder = folder

    def get_code(self, fullname: str) -> CodeType:
        # Cached bytecode would miss an edit that keeps the size and falls in the same second.
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._folder.builtins
        super().exec_module(module)


class _Alias:
    def __init__(self, owners: list[Folder]) -> None:
        self._owners = owners

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if len(self._owners) == 1:
            sys.modules[name] = importlib.import_module(f"{self._owners[0].package}.{name}")
        else:
            _of_calling_folder(name)
            module.__class__ = _Shared


class _Shared(ModuleType):
    """Stands for a name that several folders have. It passes each question on to the module of the folder that asks."""

    def __getattr__(self, attribute: str) -> Any:
        try:
            if not attribute.startswith("__"):
                return getattr(_of_calling_folder(self.__name__), attribute)
        except ModuleNotFoundError:
            pass
        raise AttributeError(f"module {self.__name__!r} has no attribute {attribute!r}")

    def __setattr__(self, attribute: str, value: Any) -> None:
        if attribute.startswith("__") or isinstance(value, _Shared):
            vars(self)[attribute] = value
        else:
            setattr(_of_calling_folder(self.__name__), attribute, value)

    def __delattr__(self, attribute: str) -> None:
        delattr(_of_calling_folder(self.__name__), attribute)

    def _asked(self, attribute: str) -> Any:
        try:
            return getattr(_of_calling_folder(self.__name__), attribute, None)
        except ModuleNotFoundError:
            return vars(self).get(attribute)

    # By these, `importlib.resources` and `pkgutil` find a package's data.
    __spec__: Any = property(lambda self: self._asked("__spec__"))
    __file__: Any = property(lambda self: self._asked("__file__"))


def _of_calling_folder(name: str) -> ModuleType:
    frame: FrameType | None = sys._getframe(1)
    while frame and "__folder__" not in frame.f_builtins:
        frame = frame.f_back
    attempt = running_attempt.get()
    folder = frame.f_builtins["__folder__"] if frame else attempt and _finder.folders.get(attempt.spec.folder)
    if not folder or not folder.find(name.partition(".")[0]):
        raise ModuleNotFoundError(f"No module named {name!r}, but in several functions' folders", name=name)
    return importlib.import_module(f"{folder.package}.{name}")


class _Finder:
    def __init__(self) -> None:
        self.folders: dict[str, Folder] = {}
        self.aliases: dict[str, list[Folder]] = {}
        self.django_apps: dict[str, Folder] = {}
        """Django knows a model's app by the name of its module, so these packages keep their own names."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if name.startswith(PACKAGE + "."):
            return self._in_folder(name, path)
        if name in self.django_apps:
            return self.django_apps[name].find(name)
        if name == top and top not in self.aliases:
            owners = [folder for folder in self.folders.values() if folder.find(top)]
            if owners and not _found_elsewhere(top):
                self.aliases[top] = owners
        if top not in self.aliases:
            return None
        loader: Any = _Alias(self.aliases[top])
        return ModuleSpec(name, loader, is_package=True)

    def _in_folder(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        folder = next((each for each in self.folders.values() if name.startswith(each.package + ".")), None)
        if folder and spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, folder)
        return spec


_finder = _Finder()


def register(path: Path) -> str:
    """Makes the folder importable, and returns its package's name."""
    if path.name not in _finder.folders:
        folder = _finder.folders[path.name] = Folder(path)
        package = ModuleSpec(folder.package, None, is_package=True)
        package.submodule_search_locations = [str(path)]
        sys.modules[folder.package] = module_from_spec(package)
        apps = (each for pattern in ("*/apps.py", "*/*/apps.py", "*/migrations/0*.py") for each in path.glob(pattern))
        tops = {each.relative_to(path).parts[0] for each in apps if b"django" in each.read_bytes()}
        _finder.django_apps = dict.fromkeys(tops, folder) | _finder.django_apps
        if _finder not in sys.meta_path:
            sys.meta_path.insert(0, _finder)
    return _finder.folders[path.name].package


def share_new_builtins() -> None:
    """Such as the `_` of `gettext.install()`."""
    for folder in _finder.folders.values():
        folder.builtins.update({name: value for name, value in vars(builtins).items() if name != "__import__"})


class _LooseModules(FileFinder):
    """`functions/stripe/` is a function, and must not pass for the library."""

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        is_a_function = "." not in fullname and Path(self.path, fullname, "handler.py").exists()
        return None if is_a_function else super().find_spec(fullname, target)


def add_app_to_path(functions: Path) -> None:
    """After the standard library, which a loose `email.py` must not take from Passoff and every other library.

    Python has read `PYTHONPATH` by the time that an app's `.env` sets it.
    """
    loaders = (ExtensionFileLoader, EXTENSION_SUFFIXES), (SourceFileLoader, [".py"])
    sys.path_importer_cache[str(functions)] = _LooseModules(str(functions), *loaders)
    named = [functions.parent / entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    places = [str(each) for each in (functions, functions.parent, functions.parent / "src", *named) if each.is_dir()]
    at = next((n for n, entry in enumerate(sys.path) if entry.endswith("-packages")), len(sys.path))
    sys.path[at:at] = [place for place in places if place not in sys.path[:at]]
