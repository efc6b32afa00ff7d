"""Where uploads and outputs are kept. Each job has its own place, and Passoff chooses every name in it."""

from pathlib import Path
from typing import IO, Protocol

from passoff.files.folder import Folder
from passoff.model.settings import Settings


class NewFile(Protocol):
    def write(self, data: bytes, /) -> object: ...

    def commit(self) -> None:
        """Returns once the file would survive a loss of power."""

    def close(self) -> None: ...


class Files(Protocol):
    """Every method blocks."""

    def create(self, job_id: str, name: str) -> NewFile: ...

    def open(self, job_id: str, name: str) -> IO[bytes]:
        """Raises `FileNotFoundError`."""

    def delete(self, job_id: str, name: str | None = None) -> None:
        """One file or all of the job's, if there are any."""


def open_files(settings: Settings) -> Files:
    if settings.files and settings.files.startswith("s3://"):
        # Only here, so that a process which uses a folder does not carry an S3 client.
        from passoff.files.bucket import Bucket

        return Bucket(settings.files)
    return Folder(Path(settings.files) if settings.files else settings.data / "files")
