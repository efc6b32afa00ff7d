"""The `passoff` command.

Each command imports what it needs when it runs, so that a worker does not carry the gateway in its memory.
"""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import quote, urlencode

from cyclopts import App, Parameter, validators

from passoff.errors import ClientError
from passoff.model.settings import BadSetting, Settings, load_settings
from passoff_infra.errors import CommandError

if TYPE_CHECKING:
    from passoff.client import Client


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
    """Add Passoff to a new or an existing project. Run it again to upgrade the files that it has made.

    Args:
        folder: The project's root.
    """
    from passoff_infra.cli.new_app import create_app

    print("\n".join(create_app(folder)))


@app.command
def dev(folder: Path = Path("functions"), /, *, port: Port = 8000, data: Path | None = None) -> None:
    """Run a private Redis, the gateway and a worker on this machine, and reload edited handlers.

    Args:
        folder: The functions folder.
        port: The gateway's port on 127.0.0.1. 0 takes any free port.
        data: Where jobs and the token are kept. By default PASSOFF_DATA, or .passoff.
    """
    from passoff_infra.devserver.dev import run_dev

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
    processes: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    queue: Sequence[str] = (),
    ignore: Sequence[str] = (),
    ready_file: Path | None = None,
    role: Literal["any", "shared", "sole"] = "any",
    rq: Sequence[str] = (),
    rq_serializer: str | None = None,
) -> int:
    """Run a worker alone, on the Redis at PASSOFF_REDIS_URL.

    Args:
        folder: The functions folder.
        concurrency: The most jobs to run at once, in all its processes.
        processes: The most shared job processes. By default, the cores that it may use.
        queue: Serve only this queue. May be repeated.
        ignore: Leave this queue to other workers. May be repeated.
        ready_file: A file to touch at every heartbeat, for health checks.
        role: shared: leave folders with their own image to the scaler. sole: a folder that has gone is removed.
        rq: Also run this module's plain RQ tasks, from the queue default or from --queue. May be repeated.
        rq_serializer: Those tasks' serializer, if it is not pickle: json, or a dotted path.
    """
    from passoff.worker.supervisor import run_worker

    if not rq:
        _require_folder(folder)
    return run_worker(
        load_settings(),
        folder,
        concurrency=concurrency,
        processes=processes,
        queues=queue,
        ignore=ignore,
        ready_file=ready_file,
        role=role,
        rq=rq,
        rq_serializer=rq_serializer,
    )


@app.command
def scaler(folder: Path = Path("functions"), /, *, app: str | None = None, ready_file: Path | None = None) -> None:
    """Build and scale the functions that have their own image. Runs in a container with the Docker socket.

    Args:
        folder: The functions folder.
        app: The label of this app's containers. By default the Compose project's name.
        ready_file: A file to touch every second, for health checks.
    """
    from passoff_infra.scaler.scaler import run_scaler

    _require_folder(folder)
    run_scaler(load_settings(), folder, app, ready_file)


@app.command
def run(
    name: str,
    /,
    *fields: str,
    forks: str | None = None,
    priority: str | None = None,
    queue: str | None = None,
    delay: str | None = None,
    at: str | None = None,
    expires: str | None = None,
    ignorable: bool | None = None,
    callback: str | None = None,
    owner: str | None = None,
    output: Path | None = None,
    functions: Path = Path("functions"),
    data: Path | None = None,
) -> int:
    """Post a job, show its progress, and print its result as JSON.

    Args:
        name: The function.
        fields: Each as field=value, or field=@file.
        forks: How many forks its maps get.
        priority: From 0, first, to 9.
        queue: The queue to put it in.
        delay: Seconds to wait. 1,10,20 makes three jobs.
        at: When to start, such as 2027-01-31T09:30:00Z.
        expires: Skip it if it has not started this many seconds after it fell due.
        ignorable: Run it only if there is room.
        callback: A URL to post the final checkup to.
        owner: Whose job it is.
        output: A folder for the files in its result.
        functions: The functions folder, if a temporary stack has to be started.
        data: The data folder of a running `passoff dev`.
    """
    from passoff_infra.cli.running import run_job

    when = {"delay": delay, "at": at, "expires": expires, "callback": callback}
    options = {"forks": forks, "priority": priority, "queue": queue, "ignorable": ignorable, "owner": owner, **when}
    return run_job(_settings(data), name, fields, options, functions, output)


@app.command
def status(job_id: str | None = None, /, *, data: Path | None = None) -> None:
    """Print a job's checkup, or with no id the functions, queues and workers."""
    from passoff_infra.cli.showing import show_json, show_overview

    if job_id:
        show_json(_client(data).checkup(job_id))
    else:
        show_overview(_client(data).get("/status"))


@Parameter(name="*")
@dataclass(kw_only=True)
class Filters:
    function: str | None = None
    """Only this function's."""
    status: str | None = None
    """Only those with this status."""
    owner: str | None = None
    """Only this owner's."""
    search: Annotated[str | None, Parameter(alias=("-q", "--q"))] = None
    """Words in the form, the result or the error, or the start of an id."""
    failure: str | None = None
    """Only those in this group of failures, as the dashboard names it."""
    since: str | None = None
    """Only those whose status last changed at or after this date or time, such as 2027-01-31T09:30:00Z."""
    until: str | None = None
    """Likewise, before it."""

    def given(self) -> dict[str, str]:
        return {"q" if name == "search" else name: value for name, value in vars(self).items() if value is not None}


@app.command
def jobs(
    *words: str,
    filters: Filters | None = None,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 50,
    json: bool = False,
    data: Path | None = None,
) -> None:
    """List and search jobs, latest first.

    Args:
        words: The same as --search.
        limit: The most to print. 0 is all.
        json: Print each as one line of JSON.
    """
    from passoff_infra.cli.showing import show_jobs

    wanted = filters.given() if filters else {}
    if words:
        wanted["q"] = " ".join([*words, wanted.get("q", "")])
    show_jobs(_client(data).jobs(**wanted), limit or None, as_json=json)


@app.command
def delete(*job_ids: str, filters: Filters | None = None, yes: bool = False, data: Path | None = None) -> None:
    """Erase jobs, by id or all that match, with their steps, files and history.

    Args:
        yes: Do not ask first, as it does at a terminal before deleting all that match.
    """
    wanted = filters.given() if filters else {}
    if bool(job_ids) == bool(wanted):
        raise CommandError("Give either the ids of jobs, or filters such as --function, --status and --search.")
    client = _client(data)
    if wanted and not yes and sys.stdin.isatty():
        page = client.get(f"/jobs?{urlencode(wanted)}")
        count = f"{page['total']:,}{'' if page['total_is_exact'] else ' or more'}"
        if page["total"] and input(f"Jobs that match: {count}. Delete them for good? [y/N] ").lower() not in (
            "y",
            "yes",
        ):
            raise CommandError("Nothing was deleted.")
    deleted = client.delete(None, **wanted) if wanted else sum(map(client.delete, dict.fromkeys(job_ids)))
    print(f"Deleted {deleted:,} job{'s' * (deleted != 1)}.")


@app.command
def cancel(job_id: str, /, *, data: Path | None = None) -> None:
    """Cancel a job."""
    print(_client(data).cancel(job_id)["status"])


@app.command
def retry(job_id: str, /, *, force: bool = False, data: Path | None = None) -> None:
    """Resume a failed or canceled job from its recorded steps.

    Args:
        force: Even if it was undone or ran steps after its failure, and whatever its steps' inputs were.
    """
    print(_client(data).retry(job_id, force=force)["status"])


@app.command
def again(job_id: str, /, *, data: Path | None = None) -> None:
    """Make a new job with this one's form and files, and print its id."""
    print(_client(data).again(job_id)["id"])


@app.command
def logs(job_id: str, /, *, data: Path | None = None) -> None:
    """Print a job's log, and its traceback if it failed."""
    from passoff_infra.cli.showing import show_log

    show_log(_client(data).get(f"/jobs/{quote(job_id, safe='')}/log"))


@app.command
def token(*, data: Path | None = None) -> None:
    """Print the gateway's token: PASSOFF_TOKEN, or the one generated into its data folder.

    Args:
        data: The gateway's data folder. By default PASSOFF_DATA, or .passoff.
    """
    from passoff_gateway.auth.token import load_token

    print(load_token(_settings(data)))


def _client(data: Path | None) -> "Client":
    from passoff_infra.cli.finding import require_gateway

    return require_gateway(_settings(data))


def _settings(data: Path | None) -> Settings:
    settings = load_settings()
    return settings.model_copy(update={"data": data}) if data else settings


def _require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise CommandError(f"There is no functions folder at {folder}. Name another, or make one with `passoff init`.")


def main() -> None:
    try:
        app()
    except (BadSetting, ClientError, CommandError) as error:
        sys.exit(str(error))
    except BrokenPipeError:
        # As into `head`. Python would otherwise fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
