"""Where uploads, outputs and large values are kept. Each job has its own place, whose every name Passoff chooses."""

from contextlib import closing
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
    """Every method blocks, and raises `OSError` if the store fails."""

    def create(self, job_id: str, name: str) -> NewFile: ...

    def open(self, job_id: str, name: str) -> IO[bytes]:
        """Raises `FileNotFoundError`."""

    def read(self, job_id: str, name: str, offset: int, size: int) -> bytes:
        """Raises `FileNotFoundError`."""

    def sizes(self, job_id: str) -> dict[str, int]:
        """Of all the job's files, by name."""

    def delete(self, job_id: str, name: str | None = None) -> None:
        """One file or all of the job's, if there are any."""

    def delete_kind(self, job_id: str, kind: str) -> None:
        """Those whose names are `KIND-…`."""


def write_file(files: Files, job_id: str, name: str, content: bytes) -> None:
    with closing(files.create(job_id, name)) as file:
        file.write(content)
        file.commit()


def files_folder(settings: Settings) -> Path | None:
    """None for a bucket."""
    if not settings.files:
        return settings.data / "files"
    return None if settings.files.startswith("s3://") else Path(settings.files)


def open_files(settings: Settings) -> Files:
    if folder := files_folder(settings):
        return Folder(folder)
    # Only here, so that a process which uses a folder does not carry an S3 client.
    from passoff.files.bucket import Bucket

    return Bucket(str(settings.files))
