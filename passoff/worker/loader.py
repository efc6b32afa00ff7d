"""Imports an app: its `.env`, Django, its hooks and its handlers."""

import importlib
import logging
import os
import sys
import traceback
from pathlib import Path

from passoff import hooks
from passoff.definition import Definition, definition_of
from passoff.integrations import tracing
from passoff.model.settings import Settings
from passoff.worker.folders import app_environment, function_folders
from passoff.worker.imports import FOLDERS_VARIABLE, PACKAGE, add_app_to_path, register, share_new_builtins

log = logging.getLogger("passoff.worker")

_OURS = str(Path(__file__).parents[1]) + os.sep


class BrokenHandler(Exception):
    """A folder could not be imported. The message has the file and line."""


def enter_app(functions: Path) -> set[str]:
    """Makes the app importable. Returns the names of the variables that its `.env` has added."""
    added = {name: value for name, value in app_environment(functions.parent).items() if name not in os.environ}
    folders = [folder.resolve() for folder in function_folders(functions)]
    os.environ.update(added | {FOLDERS_VARIABLE: os.pathsep.join(map(str, folders))})
    add_app_to_path(functions)
    importlib.import_module(PACKAGE)
    return {*added}


def load_shared(functions: Path) -> None:
    """What every handler depends on. No job may run without the app's hooks."""
    try:
        if "DJANGO_SETTINGS_MODULE" in os.environ:
            importlib.import_module("django").setup()
        if (functions / "hooks.py").exists():
            importlib.import_module("hooks")
    except BaseException as error:
        remedy = ". If it is in a folder of the app, name that folder as PYTHONPATH in .env."
        place = _place_of(error, functions.parent, "The app's set-up")
        raise BrokenHandler(place + remedy * isinstance(error, ModuleNotFoundError)) from error


def load_folder(folder: Path) -> list[Definition]:
    folder = folder.resolve()
    try:
        module = importlib.import_module(f"{register(folder)}.handler")
        definitions = list(dict.fromkeys(filter(None, map(definition_of, vars(module).values()))))
    except BaseException as error:
        raise BrokenHandler(_place_of(error, folder.parents[1], folder / "handler.py")) from error
    share_new_builtins()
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


def start_integrations(settings: Settings, worker: str, definitions: list[Definition]) -> None:
    """Each costs nothing unless the app has imported its library, or asks for it in the environment."""
    of_the_app = [(each, len(each)) for each in (hooks.attempt_hooks, hooks.step_hooks)]
    if "django.db" in sys.modules and sys.modules["django.conf"].settings.configured:
        importlib.import_module("passoff.integrations.django").install(worker, settings.db_connections)
    if "sentry_sdk" in sys.modules:
        importlib.import_module("passoff.integrations.sentry").install()
    if tracing.is_wanted():
        importlib.import_module("passoff.integrations.opentelemetry").install()
    # The app's own hooks run inside these, and so get the job's connection, scope and span.
    for each, count in of_the_app:
        each[:] = each[count:] + each[:count]
    for definition in definitions if hooks.failure_hooks else ():
        definition.spec = definition.spec.model_copy(update={"reports": True})


def _place_of(error: BaseException, app: Path, otherwise: object) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.startswith(str(app))
        and "-packages" not in frame.filename
        and not frame.filename.startswith(_OURS)
    ]
    place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else otherwise
    return f"{place}: {type(error).__name__}: {error}"
