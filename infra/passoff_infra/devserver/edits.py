"""Notices edits to an app's code."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

from watchfiles import Change, DefaultFilter, watch


def follow_edits(functions: Path, data: Path) -> Iterator[list[str]]:
    """The code edited since the last turn. It turns several times a second even when there is none."""
    app, is_not_litter = functions.parent, DefaultFilter(ignore_paths=[f"{data}/"])

    def is_code(change: Change, name: str) -> bool:
        # Other files do not count, or a handler that writes beside its code would reload itself for ever.
        path = Path(name)
        folder_came_or_went = path.parent == functions and path != data and not path.suffix and not path.is_file()
        return is_not_litter(change, name) and (path.suffix == ".py" or path.name == ".env" or folder_came_or_went)

    def watching(*paths: Path, recursive: bool = True) -> Iterator[set[tuple[Change, str]]]:
        options: Any = {"rust_timeout": 100, "yield_on_timeout": True, "ignore_permission_denied": True}
        return watch(*paths, watch_filter=is_code, recursive=recursive, **options)

    # Not the whole of the app's folder, which may hold a virtual environment or a million pictures.
    loose, listed, changed = watching(app, recursive=False), set[Path](), 0
    while True:
        if changed != (changed := app.stat().st_mtime_ns) and listed != (listed := {functions, *_packages_in(app)}):
            packages = watching(*listed)
        edited = {Path(name) for _, name in next(packages) | next(loose)}
        for path in edited:
            # It would pass for current after an edit that keeps the size and falls in the same second.
            with suppress(OSError):
                Path(cache_from_source(str(path))).unlink()
        yield sorted(str(path.relative_to(functions if path.is_relative_to(functions) else app)) for path in edited)


def _packages_in(app: Path) -> Iterator[Path]:
    for folder in app.glob("[!.]*/"):
        with suppress(OSError):
            is_installed = folder.name == "node_modules" or (folder / "pyvenv.cfg").exists()
            is_new = not any(folder.iterdir())
            if not is_installed and (is_new or any(folder.glob("*.py")) or any(folder.glob("*/*.py"))):
                yield folder
