"""A function folder as a build context."""

import hashlib
import io
import json
import os
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from passoff.worker.folders import shared_paths
from passoff_infra.errors import CommandError
from passoff_infra.ignoring import is_never_copied

MAX_CONTEXT = 512 * 1024 * 1024
OUR_DOCKERFILE = ".passoff.Dockerfile"
_SHARED = ".passoff-shared"

_LITTER = {"__pycache__", ".git", ".venv", ".passoff", ".mypy_cache", ".pytest_cache", ".ruff_cache"}


def _paths(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - _LITTER)
        yield from (Path(parent, name) for name in sorted([*folders, *names]))


def _with_shared(folder: Path) -> Iterator[tuple[Path, str]]:
    """The folder's files and the loose modules beside it, each with its name in the context."""
    yield from ((path, str(path.relative_to(folder))) for path in _paths(folder))
    for top in shared_paths(folder.parent):
        for path in (top, *_paths(top)):
            if not is_never_copied(app := folder.parent.parent, path.relative_to(app)):
                yield path, f"{_SHARED}/{path.relative_to(folder.parent)}"


def fingerprint(folder: Path) -> int:
    return stamp(path for path, _ in _with_shared(folder))


def stamp(paths: Iterable[Path]) -> int:
    """Changes when a file does, without reading any."""
    stats = ((path, path.lstat()) for path in paths)
    return hash(tuple((path, stat.st_ctime_ns, stat.st_size) for path, stat in stats if not path.is_dir()))


def build_context(folder: Path, base_image: str) -> tuple[bytes, str]:
    """A tar that depends on content alone, and a tag made from it. No `.env` is in it, and no link is followed."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for path, name in _with_shared(folder):
            if path.name == ".env" or path.name.startswith(".env."):
                continue
            entry = tarfile.TarInfo(name)
            if path.is_symlink():
                entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
                tar.addfile(entry)
            elif path.is_dir():
                entry.type, entry.mode = tarfile.DIRTYPE, 0o755
                tar.addfile(entry)
            elif path.is_file():
                if buffer.tell() + path.stat().st_size > MAX_CONTEXT:
                    raise CommandError(f"The folder holds more than {MAX_CONTEXT:,} bytes.")
                _add(tar, entry, path.read_bytes(), 0o755 if path.stat().st_mode & 0o100 else 0o644)
        _add(tar, tarfile.TarInfo(OUR_DOCKERFILE), _recipe(folder).encode(), 0o644)
    context = buffer.getvalue()
    digest = hashlib.sha256(base_image.encode())
    digest.update(context)
    return context, digest.hexdigest()[:16]


def _recipe(folder: Path) -> str:
    """BASE is what the folder's own Dockerfile built, or else Passoff's image.

    Some engines take seconds for each line, so whatever can be set on a container is set there.
    """
    pip = "PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir --disable-pip-version-check"
    lines = ["ARG PASSOFF_IMAGE", "ARG BASE", "FROM ${PASSOFF_IMAGE} AS passoff", "FROM ${BASE}", "USER root"]
    if (folder / "Dockerfile").exists():
        lines.append("COPY --from=passoff /src /opt/source")
        # A worker needs no history, and the image may have its own versions of those packages.
        pins = "grep -v -e ^sqlalchemy -e ^psycopg /opt/source/requirements.txt >/opt/source/worker.txt"
        install = f"{pins} && {pip} --no-deps -r /opt/source/worker.txt /opt/source"
        lines.append(f"RUN cd / && python3 -c 'import passoff' 2>/dev/null || ({install})")
    if (folder / "requirements.txt").exists():
        # Before the code, so that an edit does not install them again.
        lines += ["COPY requirements*.txt /opt/function/", f"RUN {pip} -r /opt/function/requirements.txt"]
    if shared_paths(folder.parent):
        lines.append(f"COPY {_SHARED} /app/functions/")
    return "\n".join([*lines, "COPY " + json.dumps([".", f"/app/functions/{folder.name}/"])])


def _add(tar: tarfile.TarFile, entry: tarfile.TarInfo, content: bytes, mode: int) -> None:
    entry.size, entry.mode = len(content), mode
    tar.addfile(entry, io.BytesIO(content))
