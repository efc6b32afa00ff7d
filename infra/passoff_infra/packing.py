"""Runs while an app's images are built: `python -m passoff_infra.packing CONTEXT OUT`.

OUT/app           The code, with no secrets.
OUT/theme
OUT/packages.txt  What the app needs from an index, within OUT/constraints.txt.
OUT/local.txt     What it installs from its own folders.
OUT/gateway.txt   Those of its packages that the gateway uses too.
"""

import re
import shutil
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

from passoff_infra.ignoring import WHOLE, code_in, text_of

_LISTS = ("requirements.txt", *(f"requirements/{name}.txt" for name in ("production", "prod", "base")))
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
    for name in WHOLE:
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


def requirements_of(app: Path) -> list[str]:
    if listed := next((app / name for name in _LISTS if (app / name).exists()), None):
        return [*_lines_of(listed)]
    if not (app / "pyproject.toml").exists():
        return []
    project = tomllib.loads(text_of(app / "pyproject.toml"))
    if "dependencies" in project.get("project", {}):
        return list(project["project"]["dependencies"])
    # Only its build backend knows, as with Poetry's own table.
    return ["."] if "build-system" in project else []


def _lines_of(path: Path) -> Iterator[str]:
    for line in text_of(path).replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if included := _INCLUDE.fullmatch(line):
            yield from _lines_of(path.parent / included[1])
        elif constraint := _CONSTRAINT.fullmatch(line):
            yield from (_CONSTRAINED + each for each in _lines_of(path.parent / constraint[1]))
        elif line:
            yield line


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]))
