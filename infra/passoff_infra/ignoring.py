"""Which of an app's files go into an image."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from docker.utils.build import Pattern
from pathspec import GitIgnoreSpec

from passoff.upload import saved_encoding
from passoff_infra.project import APP_IGNORE, DEPLOY_FOLDER

WHOLE = ("functions", "theme")
"""An app may keep generated files or a model's weights there, out of git."""


def code_in(context: Path) -> Iterator[Path]:
    for_docker = _patterns(own) if (own := context / ".dockerignore").exists() else []
    for_git: dict[Path, GitIgnoreSpec] = {}

    def is_left_out(path: Path, end: str) -> bool:
        rules = ((path.relative_to(folder), for_git[folder]) for folder in path.parents if folder in for_git)
        # gettext's compiled catalogs are in every stock .gitignore.
        is_needed = path.parts[0] in WHOLE or path.suffix == ".mo"
        is_out_of_git = not is_needed and any(each.match_file(f"{inner}{end}") for inner, each in rules)
        # The app's own patterns may take a file of an ignored folder back in, so they are asked only about files.
        return is_out_of_git or is_never_copied(context, path) or (not end and _matches(for_docker, path))

    for parent, folders, names in os.walk(context):
        here = Path(parent).relative_to(context)
        if ".gitignore" in names:
            for_git[here] = GitIgnoreSpec.from_lines(text_of(context / here / ".gitignore").splitlines())
        names += [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [name for name in folders if not is_left_out(here / name, "/")]
        yield from (here / name for name in names if not is_left_out(here / name, ""))


def is_never_copied(app: Path, path: Path) -> bool:
    """Secrets and litter. A `.pem` may be a certificate that the app needs, or its private key."""
    if path.name.startswith(".") or str(path) == DEPLOY_FOLDER or _matches(_our_patterns(), path):
        return True
    if (found := app / path).is_symlink():
        return False
    if found.is_dir():
        return (found / "pyvenv.cfg").exists()
    return not found.is_file() or (path.suffix == ".pem" and b"PRIVATE KEY" in found.read_bytes())


def text_of(path: Path) -> str:
    """PowerShell's `>` writes UTF-16."""
    return path.read_text(saved_encoding(path.read_bytes()))


@cache
def _our_patterns() -> list[Any]:
    return _patterns(APP_IGNORE)


def _patterns(path: Path) -> list[Any]:
    found = (Pattern(line.strip()) for line in text_of(path).splitlines() if line[:1] != "#")
    return [pattern for pattern in found if pattern.dirs]


def _matches(patterns: list[Any], path: Path) -> bool:
    """As Docker decides. Its Python library would miss a folder that `**/` names."""
    places = [str(place) for place in (path, *path.parents[:-1])]
    return next((not each.exclusion for each in reversed(patterns) if any(map(each.match, places))), False)
