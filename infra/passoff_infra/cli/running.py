"""`passoff run`: post a job, show its bar, and print its result."""

import re
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

from pydantic_core import to_json
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from passoff.client import Client
from passoff.errors import ClientError
from passoff.model.checkup import UNEXPECTED, Checkup
from passoff.model.settings import Settings
from passoff_gateway.auth.token import load_token
from passoff_infra.cli.asking import ask, read_fields
from passoff_infra.cli.finding import find_gateway
from passoff_infra.cli.showing import harmless, show_json
from passoff_infra.devserver.stack import LocalStack
from passoff_infra.errors import CommandError


def run_job(
    settings: Settings, function: str, fields: Sequence[str], options: dict[str, Any], folder: Path, output: Path | None
) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as cleanup:
        form, files = read_fields(fields, cleanup)
        client = find_gateway(settings)
        if client is None:
            client, output = cleanup.enter_context(_temporary_stack(settings, folder)), output or Path()
        posted = client.submit(function, form, files=files, **options)
        job_ids = posted.get("ids", [posted["id"]])
        try:
            ends = [_report(client, _watch(client, job_id), output) for job_id in job_ids]
        except KeyboardInterrupt:
            for job_id in job_ids:
                with suppress(ClientError):
                    client.cancel(job_id)
            print("Canceled.", file=sys.stderr)
            return 130
    return 0 if all(ends) else 1


@contextmanager
def _temporary_stack(settings: Settings, folder: Path) -> Iterator[Client]:
    if not folder.is_dir():
        raise CommandError(f"No gateway was found, and there is no folder {folder} to start one on. Set PASSOFF_URL.")
    print(f"No gateway was found, so a temporary one is starting on {folder}.", file=sys.stderr)
    with TemporaryDirectory(prefix="passoff-") as data:
        settings = settings.model_copy(update={"data": Path(data), "cron": False})
        with LocalStack(settings, folder) as stack:
            yield (client := Client(stack.url, load_token(settings)))
            # Its undos and `on_end` would be lost with the stack.
            while client.get("/status")["closing"]["running"]:
                time.sleep(0.05)
            for job in client.get("/status")["closing"]["jobs"]:
                print(harmless(job["problem"]), file=sys.stderr)


def _watch(client: Client, job_id: str) -> Checkup:
    print(f"Job {job_id}", file=sys.stderr)
    can_ask, typed = True, dict[str, dict[str, str]]()
    while question := (job := _follow(client, job_id, until_asked=can_ask)).get("question"):
        if not (can_ask := ask(client, question, typed.setdefault(question["url"], {}))):
            print(f"There is no more input. The job waits for a post to {question['url']}.", file=sys.stderr)
    if text := client.get(f"/checkup/{job_id}?text=1").get("text"):
        print(harmless(text["text"]), file=sys.stderr)
    return job


def _follow(client: Client, job_id: str, *, until_asked: bool) -> Checkup:
    console = Console(stderr=True)
    columns = (BarColumn(), TextColumn("{task.fields[facts]}"), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=console, disable=not console.is_terminal, redirect_stdout=False) as bar:
        task, said = bar.add_task("", total=None, facts=""), ""
        for job in client.follow(job_id):
            if until_asked and "question" in job:
                break
            words = harmless(job["waiting"] or job["message"] or "")
            total = None if job["percent"] is None else 100
            bar.update(task, total=total, completed=job["percent"], description=words, facts=_facts(job))
            line = f"{(job['percent'] or 0) // 10} {words}"
            if not console.is_terminal and words and line != said:
                said = line
                print(f"{_facts(job)} {words}".strip(), file=sys.stderr)
    return job


def _facts(job: Checkup) -> str:
    steps = f"{job['percent']}% {job['current_step']}/{job['total_steps']}" if job["total_steps"] else ""
    return steps + (f", {job['eta_seconds']} s left" if job["eta_seconds"] else "")


def _report(client: Client, job: Checkup, output: Path | None) -> bool:
    if job["status"] != "finished":
        error = job["error"] or {"message": ""}
        fields = (f"\n{each['pointer'][2:]}: {each['detail']}" for each in error.get("errors", []))
        print(harmless(f"The job ended as {job['status']}. {error['message']}{''.join(fields)}"), file=sys.stderr)
        if job["status"] == "failed" and error["message"] == UNEXPECTED:
            _show_cause(client, job["id"])
        return False
    if output:
        for path in dict.fromkeys(
            re.findall(rf'"[^"]*(/jobs/{job["id"]}/files/[^"/]+)"', to_json(job["result"]).decode())
        ):
            _save(client, path, output)
    show_json(job["result"])
    return True


def _show_cause(client: Client, job_id: str) -> None:
    """To a holder of the token."""
    with suppress(ClientError):
        print(harmless((client.get(f"/jobs/{job_id}/log")["traceback"] or "").rstrip()), file=sys.stderr)


def _save(client: Client, path: str, output: Path) -> None:
    """Beside any file of the same name, and never as a hidden one."""
    name = Path(Path(unquote(path)).name.lstrip(".") or "output")
    output.mkdir(parents=True, exist_ok=True)
    for n in count(1):
        target = output / (name if n == 1 else f"{name.stem}-{n}{name.suffix}")
        with suppress(FileExistsError), target.open("xb") as file:
            client.download(path, file)
            print(harmless(f"Saved {target}"), file=sys.stderr)
            return
