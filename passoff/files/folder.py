"""Files in a folder that gateways and workers share."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import IO


class _NewFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("wb")
        self.write, self.close = self._file.write, self._file.close

    def commit(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())
        for folder in self._path.parents[:2]:
            handle = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(handle)
            finally:
                os.close(handle)


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    def __str__(self) -> str:
        return str(self._root)

    def create(self, job_id: str, name: str) -> _NewFile:
        # The names in the root are job ids, which are secrets.
        self._root.mkdir(0o700, parents=True, exist_ok=True)
        (self._root / job_id).mkdir(exist_ok=True)
        return _NewFile(self._root / job_id / name)

    def open(self, job_id: str, name: str) -> IO[bytes]:
        return (self._root / job_id / name).open("rb")

    def read(self, job_id: str, name: str, offset: int, size: int) -> bytes:
        with self.open(job_id, name) as file:
            file.seek(offset)
            return file.read(size)

    def sizes(self, job_id: str) -> dict[str, int]:
        sizes = {}
        for path in (self._root / job_id).glob("*"):
            with suppress(FileNotFoundError):
                sizes[path.name] = path.stat().st_size
        return sizes

    def delete(self, job_id: str, name: str | None = None) -> None:
        with suppress(FileNotFoundError):
            if name:
                (self._root / job_id / name).unlink()
            else:
                shutil.rmtree(self._root / job_id)

    def delete_kind(self, job_id: str, kind: str) -> None:
        for path in (self._root / job_id).glob(f"{kind}-*"):
            path.unlink(missing_ok=True)
        with suppress(OSError):  # Unless it has other files.
            (self._root / job_id).rmdir()
