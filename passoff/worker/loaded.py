"""The package under which function folders are imported.

A process that a handler spawns, as `multiprocessing` does, comes here to unpickle one of the folder's functions.
"""

import os
from pathlib import Path

from passoff.worker.imports import FOLDERS_VARIABLE, register

__path__: list[str] = []

for _folder in filter(None, os.environ.get(FOLDERS_VARIABLE, "").split(os.pathsep)):
    if Path(_folder).is_dir():
        register(Path(_folder))
