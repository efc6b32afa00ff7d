"""`passoff init`: a functions folder, a compose file, and what its images are built from."""

import gzip
import hashlib
import io
import re
import shutil
import tarfile
import tomllib
from collections.abc import Iterator
from importlib.resources import files
from itertools import chain
from pathlib import Path

from passoff_infra.errors import CommandError
from passoff_infra.project import APP_IGNORE, BUNDLED, DEPLOY_FOLDER, ROOT

_DOCKER = ROOT / "infra/docker"
_COMPOSE_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
_HEAD = "# Made by `passoff init`, which rewrites it. Put your own changes in a compose override file. {}\n"
_OUR_HEAD = re.compile(re.escape(_HEAD).replace(r"\{\}", r"(\w+)"))
_VENDOR = "vendor/passoff"

# A variable under `environment` wins over `env_file`, so no handler gets the gateway's secrets or a laptop's paths.
_WORKER_ENVIRONMENT = """\
      PASSOFF_DATA: /data
      PASSOFF_TOKEN: ""
      PASSOFF_WEBHOOK_SECRET: ""
      PASSOFF_HISTORY: ""
    env_file: .env
"""


def create_app(folder: Path) -> list[str]:
    """Returns what to tell the user."""
    try:
        (folder / DEPLOY_FOLDER).mkdir(parents=True, exist_ok=True)
        if not (folder / "functions").exists():
            example = Path(__file__).parents[1] / "example"
            shutil.copytree(example, folder / "functions", ignore=shutil.ignore_patterns("__pycache__"))
        # With it, mypy does not take every handler.py for one module.
        (folder / "functions/__init__.py").touch()
        notes = [*_write_environment(folder)]
        compose = _compose_path(folder)
        notes += _write_generated(compose, _compose_file())
        notes += _write_build_files(folder)
    except OSError as error:
        raise CommandError(f"Cannot make an app in {folder}: {error}") from None
    option = "" if compose.name == "docker-compose.yml" else f" -f {compose.name}"
    return [
        *notes,
        f"Passoff is set up in {folder.resolve()}. There, run `passoff dev` or `docker compose{option} up --build`.",
    ]


def _write_environment(folder: Path) -> Iterator[str]:
    if not (ignore := folder / ".gitignore").exists():
        ignore.write_text("__pycache__/\n.venv/\n.env\n")
    if not (env := folder / ".env").exists():
        env.touch(0o600)
        if b".env" not in ignore.read_bytes():
            yield "Made .env, for your settings and secrets. Add it to .gitignore."
    manage = next(chain(folder.glob("manage.py"), sorted(folder.glob("[!.]*/manage.py"))), None)
    source = manage.read_text(errors="replace") if manage else ""
    if not manage or "DJANGO_SETTINGS_MODULE" not in source or b"DJANGO_SETTINGS_MODULE" in env.read_bytes():
        return
    if not (settings := re.search(r"""DJANGO_SETTINGS_MODULE["']\s*,\s*["']([\w.]+)""", source)):
        yield "Set DJANGO_SETTINGS_MODULE in .env. It could not be read from manage.py."
        return
    lines = [f"DJANGO_SETTINGS_MODULE={settings[1]}", *[f"PYTHONPATH={manage.parent.name}"] * (manage.parent != folder)]
    with env.open("a") as file:
        file.write("\n" * (env.read_bytes()[-1:] not in b"\n") + "".join(f"{line}\n" for line in lines))
    yield f"Added {' and '.join(lines)} to .env. In production, name your production settings there."


def _compose_path(folder: Path) -> Path:
    """Beside the project's own, if it has one."""
    usual, apart = folder / "docker-compose.yml", folder / "docker-compose.passoff.yml"
    text = usual.read_text(errors="replace") if usual.exists() else ""
    if _OUR_HEAD.match(text) or f"{_VENDOR}/infra/docker" in text:
        return usual
    return apart if apart.exists() or any((folder / name).exists() for name in _COMPOSE_NAMES) else usual


def _compose_file() -> str:
    """Passoff's own, with the app's `.env` in place of the signup example's variables."""
    text = (ROOT / "docker-compose.yml").read_text().replace("infra/docker", DEPLOY_FOLDER)
    return re.sub(r"(.*# functions/signup\n)+", _WORKER_ENVIRONMENT, text)


def _write_build_files(folder: Path) -> Iterator[str]:
    deploy = folder / DEPLOY_FOLDER
    recipe = re.sub(
        r"(?<=AS source\n)(COPY .*\n)+",
        f"ADD {DEPLOY_FOLDER}/passoff.tar.gz /src/\n",
        (_DOCKER / "Dockerfile").read_text(),
    )
    yield from _write_generated(deploy / "Dockerfile", recipe)
    yield from _write_generated(deploy / "Dockerfile.dockerignore", APP_IGNORE.read_text())
    for name in ("redis.Dockerfile", "redis.conf"):
        yield from _write_generated(deploy / name, (_DOCKER / name).read_text())
    (deploy / "passoff.tar.gz").write_bytes(_package())
    ignore = folder / ".dockerignore"
    if ignore.exists() and f"!{_VENDOR}\n" in ignore.read_text(errors="replace"):
        ignore.replace(folder / ".dockerignore.bak")
        yield f"Moved .dockerignore, which left your code out, to .dockerignore.bak. You can delete {_VENDOR}."


def _write_generated(path: Path, text: str) -> Iterator[str]:
    """Its first line has a digest of the rest, which shows whether someone has edited it."""
    if path.exists():
        head = _OUR_HEAD.match(before := path.read_text(errors="replace"))
        if not head or head[1] != _digest(before[head.end() :]):
            backups = (path.with_name(f"{path.name}.bak{n or ''}") for n in range(1000))
            path.rename(backup := next(each for each in backups if not each.exists()))
            yield f"Kept your {path.name} as {backup.name}. Move any changes of yours to a compose override file."
    path.write_text(_HEAD.format(_digest(text)) + text)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _package() -> bytes:
    """The installed Passoff, for pip. No package index has it, so an image needs this file."""
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    found = {name: ROOT / name for name in wheel["force-include"]}
    for package in wheel["packages"]:
        home = Path(str(files(Path(package).name)))
        inner = (path.relative_to(home) for path in home.rglob("*") if path.is_file())
        found |= {
            f"{package}/{path}": home / path for path in inner if not {"__pycache__", BUNDLED.name} & {*path.parts}
        }
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for name, path in sorted(found.items()):
            entry, content = tarfile.TarInfo(name), path.read_bytes()
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return gzip.compress(buffer.getvalue(), mtime=0)
