"""Free space on the disks that hold the files and a SQLite history. Redis's own files are often on the same."""

import shutil
import time
from pathlib import Path
from typing import NamedTuple

from passoff.files import files_folder
from passoff.model.settings import Settings

_FLOOR = 2**30
_FOR_ANONYMOUS = 1.5


class Space(NamedTuple):
    free: int
    floor: int
    """What no upload may take."""

    def spare(self, *, anonymous: bool) -> int:
        return int(self.free - self.floor * (_FOR_ANONYMOUS if anonymous else 1))

    def has_room(self, size: int, *, anonymous: bool) -> bool:
        """An anonymous upload must leave as much again for others."""
        return self.spare(anonymous=anonymous) > size * (2 if anonymous else 1)


class Disk:
    def __init__(self, settings: Settings) -> None:
        self._files, self._history = files_folder(settings), settings.history_file
        self._least: Space | None = None
        self._measured = -1.0

    def of_files(self) -> Space | None:
        """As it is now. None for a bucket."""
        return _space(self._files) if self._files else None

    def least(self) -> Space | None:
        """As it was within the last second."""
        if time.monotonic() - self._measured > 1:
            spaces = [_space(path) for path in (self._files, self._history) if path]
            self._least = min(spaces, key=lambda space: space.spare(anonymous=True), default=None)
            self._measured = time.monotonic()
        return self._least


def _space(path: Path) -> Space:
    try:
        usage = shutil.disk_usage(path)
    except OSError:  # It has yet to be made.
        return _space(path.parent)
    return Space(usage.free, min(_FLOOR, usage.total // 10))
