"""Finds and imports handlers.

Each folder is imported as its own package, and `import util` in it means the folder's own `util.py`.
"""

import builtins
import importlib
import logging
import os
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from passoff.definition import Definition, definition_of

log = logging.getLogger("passoff.worker")

PACKAGE = "passoff.worker.loaded"
FOLDERS_VARIABLE = "_PASSOFF_FOLDERS"


class BrokenHandler(Exception):
    """A folder could not be imported. The message has the file and line."""


class _FolderImporter:
    def __init__(self, folder: Path) -> None:
        self.package = f"{PACKAGE}.{folder.name.replace('.', '_')}"
        self._own = {path.stem for path in folder.iterdir() if path.suffix == ".py" or any(path.glob("*.py"))}
        self.builtins = vars(builtins) | {"__import__": self._import}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(self.package + ".") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _FolderLoader(name, spec.loader.path, self.builtins)
        return spec

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        if level or top not in self._own:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]


class _FolderLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def get_code(self, fullname: str) -> CodeType:
        # Cached bytecode would miss an edit that keeps the size and falls in the same second.
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)


def register(folder: Path) -> str:
    """Makes the folder importable, and returns its package's name."""
    importer = _FolderImporter(folder)
    package = ModuleSpec(importer.package, None, is_package=True)
    package.submodule_search_locations = [str(folder)]
    sys.modules[importer.package] = module_from_spec(package)
    sys.meta_path.insert(0, importer)
    return importer.package


def load_folder(folder: Path) -> list[Definition]:
    folder = folder.resolve()
    importlib.import_module(PACKAGE)
    os.environ[FOLDERS_VARIABLE] = os.environ.get(FOLDERS_VARIABLE, "") + os.pathsep + str(folder)
    try:
        module = importlib.import_module(f"{register(folder)}.handler")
        definitions = list(dict.fromkeys(filter(None, map(definition_of, vars(module).values()))))
    except BaseException as error:
        raise BrokenHandler(_place_of(error, folder)) from error
    for definition in definitions:
        definition.folder = folder.name
        try:
            _ = definition.spec
        except Exception as error:
            code = definition.handler.__code__
            raise BrokenHandler(f"{code.co_filename}, line {code.co_firstlineno}: {error}") from error
    if not definitions:
        log.warning("%s has no function marked with @function", folder / "handler.py")
    return definitions


def _place_of(error: BaseException, folder: Path) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if folder in Path(frame.filename).parents]
    place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else folder / "handler.py"
    return f"{place}: {type(error).__name__}: {error}"
