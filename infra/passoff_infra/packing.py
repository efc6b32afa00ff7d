"""Runs while an app's images are built: `python -m passoff_infra.packing CONTEXT OUT`.

OUT/app           The code, with no secrets.
OUT/theme
OUT/packages.txt  What the app needs from an index, within OUT/constraints.txt.
OUT/local.txt     What it installs from its own folders.
OUT/gateway.txt   Those of its packages that the gateway uses too.
"""

import os
import re
import shutil
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docker.utils.build import PatternMatcher
from pathspec import GitIgnoreSpec

from passoff.upload import saved_encoding
from passoff_infra.project import APP_IGNORE, DEPLOY_FOLDER

# An app may keep generated files or a model's weights there, out of git.
_RULES = (".gitignore", ".dockerignore")
_WHOLE = ("functions", "theme")
_IS_PASSOFF = re.compile(
    r"passoff(?![\w.-])|.*#egg=passoff\b|.*[/@]passoff(\.git)?(@\S+)?$|.*/passoff-[^/]*\.(whl|tar\.gz)", re.I
)
_IS_LOCAL = re.compile(r"(-e\s+|--editable[\s=]+)?(\.|file:|[\w.-]+/)|[^@]+@\s*(\.|file:)")
_INCLUDE = re.compile(r"(?:-r|--requirement)[\s=]*(\S+)")
_CONSTRAINED = "constraint: "
_CONSTRAINT = re.compile(r"(?:-c|--constraint)[\s=]*(\S+)")


def pack(context: Path, out: Path) -> None:
    for path in code_in(context):
        (target := out / "app" / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(context / path, target, follow_symlinks=False)
    for name in _WHOLE:
        (out / "app" / name).mkdir(parents=True, exist_ok=True)
    (out / "app/theme").rename(out / "theme")
    # `passoff init` put this very Passoff in the image.
    lines = [line for line in requirements_of(context) if not _IS_PASSOFF.match(line.removeprefix("-e "))]
    constraints = [line.removeprefix(_CONSTRAINED) for line in lines if line.startswith(_CONSTRAINED)]
    lines = ["-c constraints.txt"] * bool(constraints) + [line for line in lines if not line.startswith(_CONSTRAINED)]
    local = [line for line in lines if _IS_LOCAL.match(line)]
    tracing = [line for line in lines if line.startswith(("opentelemetry", "--index-url", "--extra-index-url", "-i "))]
    lists = {"packages": [line for line in lines if line not in local], "local": local, "constraints": constraints}
    lists["gateway"] = [re.sub(r"\s--hash\S+", "", line) for line in tracing]
    for name, kept in lists.items():
        (out / f"{name}.txt").write_text("".join(f"{line}\n" for line in kept))


def code_in(context: Path) -> Iterator[Path]:
    texts = (_text(path) for path in (APP_IGNORE, context / ".dockerignore") if path.exists())
    for_docker = [PatternMatcher([line.strip() for line in text.splitlines() if line[:1] != "#"]) for text in texts]
    for_git: dict[Path, GitIgnoreSpec] = {}

    def is_left_out(path: Path, end: str) -> bool:
        # The app's own rules may take a file of an ignored folder back in, so they are asked only about files.
        as_text: Any = str(path)
        if any(rules.matches(as_text) for rules in for_docker[: 1 if end else 2]) or path.name in _RULES:
            return True
        rules = ((path.relative_to(folder), for_git[folder]) for folder in path.parents if folder in for_git)
        return path.parts[0] not in _WHOLE and any(each.match_file(f"{inner}{end}") for inner, each in rules)

    for parent, folders, names in os.walk(context):
        here = Path(parent).relative_to(context)
        if ".gitignore" in names:
            for_git[here] = GitIgnoreSpec.from_lines(_text(context / here / ".gitignore").splitlines())
        names += [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [
            name for name in folders if _is_walked(context, here / name) and not is_left_out(here / name, "/")
        ]
        yield from (
            here / name for name in names if not is_left_out(here / name, "") and _is_copied(Path(parent, name))
        )


def _is_walked(context: Path, folder: Path) -> bool:
    return str(folder) != DEPLOY_FOLDER and not (context / folder / "pyvenv.cfg").exists()


def _is_copied(path: Path) -> bool:
    """A `.pem` may be a certificate that the app needs, or its private key."""
    if path.is_symlink():
        return True
    return path.is_file() and not (path.suffix == ".pem" and b"PRIVATE KEY" in path.read_bytes())


def requirements_of(app: Path) -> list[str]:
    if (app / "requirements.txt").exists():
        return [*_lines_of(app / "requirements.txt")]
    if not (app / "pyproject.toml").exists():
        return []
    project = tomllib.loads(_text(app / "pyproject.toml"))
    if "dependencies" in project.get("project", {}):
        return list(project["project"]["dependencies"])
    # Only its build backend knows, as with Poetry's own table.
    return ["."] if "build-system" in project else []


def _lines_of(path: Path) -> Iterator[str]:
    for line in _text(path).replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if included := _INCLUDE.fullmatch(line):
            yield from _lines_of(path.parent / included[1])
        elif constraint := _CONSTRAINT.fullmatch(line):
            yield from (_CONSTRAINED + each for each in _lines_of(path.parent / constraint[1]))
        elif line:
            yield line


def _text(path: Path) -> str:
    """PowerShell's `pip freeze >` writes UTF-16."""
    return path.read_text(saved_encoding(path.read_bytes()))


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]))
