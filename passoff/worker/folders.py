"""The layout of a functions folder."""

from pathlib import Path

from dotenv import dotenv_values


def function_folders(root: Path) -> list[Path]:
    return sorted(path.parent for path in root.glob("[!.]*/handler.py"))


def has_own_image(folder: Path) -> bool:
    return (folder / "requirements.txt").exists() or (folder / "Dockerfile").exists()


def shared_paths(root: Path) -> list[Path]:
    """The loose modules and packages beside the functions' folders."""
    found = (
        path for path in sorted(root.glob("[!.]*")) if not (path / "handler.py").exists() and not path.is_symlink()
    )
    return [path for path in found if (path.suffix == ".py" and path.name != "__init__.py") or any(path.rglob("*.py"))]


def app_environment(app: Path) -> dict[str, str]:
    """The `.env` beside `functions/`."""
    return _less_ours(dotenv_values(app / ".env", encoding="utf-8-sig"))


def own_environment(folder: Path) -> dict[str, str]:
    """The folder's `.env`. `${NAME}` stays as it is, or it could read the variables of whoever loads it."""
    return _less_ours(dotenv_values(folder / ".env", interpolate=False, encoding="utf-8-sig"))


def _less_ours(values: dict[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in values.items() if value is not None and not name.startswith("PASSOFF_")}
