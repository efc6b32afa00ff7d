"""`passoff init`: a functions folder, a compose file, and the copy of Passoff that its images are built from."""

import shutil
import tomllib
from importlib.resources import files
from pathlib import Path

from passoff_infra.errors import CommandError
from passoff_infra.project import BUNDLED, ROOT

_VENDOR = "vendor/passoff"
_LITTER = shutil.ignore_patterns("__pycache__", BUNDLED.name)


def create_app(folder: Path) -> None:
    ours = ["functions", "docker-compose.yml", ".dockerignore", _VENDOR]
    if taken := [name for name in ours if (folder / name).exists()]:
        raise CommandError(f"{folder} already has {', '.join(taken)}. Nothing was changed. Name a new folder.")
    try:
        shutil.copytree(Path(__file__).parents[1] / "example", folder / "functions", ignore=_LITTER)
        (folder / "docker-compose.yml").write_text(_compose_file())
        shutil.copyfile(ROOT / ".dockerignore", folder / ".dockerignore")
        _copy_passoff(folder / _VENDOR)
        if not (folder / ".gitignore").exists():
            (folder / ".gitignore").write_text("__pycache__/\n.venv/\n.env\n")
    except OSError as error:
        raise CommandError(f"Cannot make an app in {folder}: {error}") from None


def _compose_file() -> str:
    """Passoff's own compose file, built from the app's copy and without the signup example's variables."""
    lines = (ROOT / "docker-compose.yml").read_text().splitlines(keepends=True)
    text = "".join(line for line in lines if "# functions/signup" not in line)
    return text.replace("${PASSOFF_SOURCE:-.}", _VENDOR)


def _copy_passoff(target: Path) -> None:
    """Lay the installed Passoff out as a source tree again. No package index has it, so an image needs this copy."""
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    for package in wheel["packages"]:
        shutil.copytree(str(files(Path(package).name)), target / package, ignore=_LITTER)
    for name in wheel["force-include"]:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, target / name)
