"""The `passoff` command.

Each command imports what it needs when it runs, so that a worker does not carry the gateway in its memory.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from passoff.settings import BadSetting, Settings, load_settings
from passoff_infra.errors import CommandError


def _version() -> str:
    from importlib.metadata import version

    return version("passoff")


app = App(
    name="passoff",
    help="Run slow web forms as background jobs with live progress.",
    version=_version,
    default_parameter=Parameter(negative=()),
)

Port = Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))]


@app.command
def init(folder: Path = Path("."), /) -> None:
    """Make a new app: a functions folder with one example, and its compose file.

    Args:
        folder: Where to make it.
    """
    from passoff_infra.new_app import create_app

    create_app(folder)
    print(f"Made an app in {folder.resolve()}. In that folder, run `passoff dev` or `docker compose up --build`.")


@app.command
def dev(folder: Path = Path("functions"), /, *, port: Port = 8000, data: Path | None = None) -> None:
    """Run a private Redis, the gateway and a worker on this machine, and reload edited handlers.

    Args:
        folder: The functions folder.
        port: The gateway's port on 127.0.0.1. 0 takes any free port.
        data: Where jobs and the token are kept. By default PASSOFF_DATA, or .passoff.
    """
    from passoff_infra.dev import run_dev

    _require_folder(folder)
    run_dev(_settings(data), folder, port)


@app.command
def gateway(*, host: str = "127.0.0.1", port: Port = 8000) -> None:
    """Run the gateway alone, on the Redis at PASSOFF_REDIS_URL.

    Args:
        host: The address to listen on.
        port: The port to listen on.
    """
    from passoff_gateway.server import serve

    serve(load_settings(), host, port)


@app.command
def worker(
    folder: Path = Path("functions"),
    /,
    *,
    concurrency: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 100,
    queue: Sequence[str] = (),
    ignore: Sequence[str] = (),
    ready_file: Path | None = None,
) -> int:
    """Run a worker alone, on the Redis at PASSOFF_REDIS_URL.

    Args:
        folder: The functions folder.
        concurrency: The most jobs to run at once.
        queue: Serve only this queue. May be repeated.
        ignore: Leave this queue to other workers. May be repeated.
        ready_file: A file to touch at every heartbeat, for health checks.
    """
    from passoff.worker import run_worker

    _require_folder(folder)
    return run_worker(
        load_settings(), folder, concurrency=concurrency, queues=queue, ignore=ignore, ready_file=ready_file
    )


@app.command
def token(*, data: Path | None = None) -> None:
    """Print the gateway's token: PASSOFF_TOKEN, or the one generated into its data folder.

    Args:
        data: The gateway's data folder. By default PASSOFF_DATA, or .passoff.
    """
    from passoff_gateway.token import load_token

    print(load_token(_settings(data)))


def _settings(data: Path | None) -> Settings:
    settings = load_settings()
    return settings.model_copy(update={"data": data}) if data else settings


def _require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise CommandError(f"There is no functions folder at {folder}. Name another, or make one with `passoff init`.")


def main() -> None:
    try:
        app()
    except (BadSetting, CommandError) as error:
        sys.exit(str(error))
