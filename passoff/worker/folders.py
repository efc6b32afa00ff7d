"""The layout of a functions folder."""

from pathlib import Path

from dotenv import dotenv_values


def function_folders(root: Path) -> list[Path]:
    return sorted(path.parent for path in root.glob("[!.]*/handler.py"))


def has_own_image(folder: Path) -> bool:
    return (folder / "requirements.txt").exists() or (folder / "Dockerfile").exists()


def own_environment(folder: Path) -> dict[str, str]:
    """The folder's `.env`. `${NAME}` stays as it is, or it could read the variables of whoever loads it."""
    values = dotenv_values(folder / ".env", interpolate=False, encoding="utf-8-sig")
    return {name: value for name, value in values.items() if value is not None and not name.startswith("PASSOFF_")}
