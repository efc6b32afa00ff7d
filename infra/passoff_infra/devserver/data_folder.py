"""The data folder: one stack at a time uses it, and leaves its address there for other commands."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from passoff_infra.errors import CommandError

_ADDRESS = "dev.json"


@contextmanager
def locked(data: Path) -> Iterator[int]:
    """Hold the folder, and give the lock's descriptor. The kernel frees the lock however its holders end."""
    try:
        if not data.is_dir():
            data.mkdir(mode=0o700, parents=True)
            # The token and the posted forms are kept here.
            (data / ".gitignore").write_text("*\n")
        lock = (data / "dev.lock").open("w")
    except OSError as error:
        raise CommandError(f"Cannot keep data in {data}: {error.strerror}. Choose a folder with --data.") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            where = f" at {url}" if (url := recorded_url(data)) else ""
            raise CommandError(
                f"Passoff is already running{where} on the data in {data}. Stop it, or choose a folder with --data."
            ) from None
        # Left by a stack that was killed.
        (data / _ADDRESS).unlink(missing_ok=True)
        try:
            yield lock.fileno()
        finally:
            (data / _ADDRESS).unlink(missing_ok=True)


def record_address(data: Path, url: str, redis_url: str, history: str) -> None:
    draft = data / f"{_ADDRESS}.new"
    draft.touch(0o600)
    draft.write_text(json.dumps({"url": url, "redis_url": redis_url, "history": history}))
    draft.replace(data / _ADDRESS)


def recorded_url(data: Path) -> str | None:
    """Where the folder's gateway listens, or last listened if its stack was killed."""
    try:
        return str(json.loads((data / _ADDRESS).read_text())["url"])
    except FileNotFoundError:
        return None
