"""What the commands print. Jobs' text comes from outside, so its control characters are shown and not obeyed."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from textwrap import indent, shorten

from rich.console import Console
from rich.table import Table
from rich.text import Text

from passoff.model.checkup import JobRow
from passoff.store.attention import Report
from passoff.store.details import JobLog
from passoff.store.overview import QueueRow, WorkerRow

_COUNTED = ("queued", "scheduled", "started", "finished", "failed", "canceled", "skipped")


def harmless(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text)


def show_json(value: object) -> None:
    print(harmless(json.dumps(value, indent=2, ensure_ascii=False)))


def show_log(job_log: JobLog) -> None:
    for line in job_log["log"]:
        at = datetime.fromtimestamp(line["at"]).isoformat(" ", "seconds")
        print(harmless(f"{at} attempt {line['attempt']} {line['level']:<7} {line['text']}"))
    if job_log["traceback"]:
        print(harmless(job_log["traceback"].rstrip()))


def show_jobs(jobs: Iterator[JobRow], most: int | None, *, as_json: bool) -> None:
    if as_json:
        for job in islice(jobs, most):
            print(harmless(json.dumps(job, ensure_ascii=False)))
        return
    rows = [
        [
            *(job["id"], job["function"], job["status"], job["owner"] or ""),
            job["updated_at"][:19].replace("T", " "),
            "" if job["duration_seconds"] is None else f"{job['duration_seconds']:.1f} s",
            shorten(job["exception"] or job["waiting"] or "", 70, placeholder="…"),
        ]
        for job in islice(jobs, most)
    ]
    _table(["id", "function", "status", "owner", "updated (UTC)", "took", ""], rows, "No job matches.")
    if next(jobs, None):
        print("There are more. --limit 0 prints all.")


def show_overview(overview: Report) -> None:
    for concern in overview["attention"]:
        print(harmless(f"{concern['title']}:\n{indent(concern['detail'], '  ')}\n"))
    functions = [[row["name"], row["workers"], *(row["jobs"][s] for s in _COUNTED)] for row in overview["functions"]]
    _table(["function", "workers", *_COUNTED], functions, "No function has been published.")
    queues = [
        [row["name"], row["depth"], f"{row['oldest_wait_seconds']:.0f} s", _obstacles(row)]
        for row in overview["queues"]
        if row["depth"] or row["paused"]
    ]
    _table(["queue", "depth", "oldest wait", ""], queues, "No job is in line.")
    workers = [[row["name"][:12], row["host"] or "", row["running"], _state(row)] for row in overview["workers"]]
    _table(["worker", "host", "running", "state"], workers, "No worker is running.")
    for image in overview["images"]:
        print(harmless(f"Image {image['folder']}: {image['state']}, {image['containers']} running"))
        if image["building"]:
            print(indent(harmless(f"Building: {image['building']}"), "  "))


def _state(worker: WorkerRow) -> str:
    if worker["quiet"]:
        return "quiet"
    if worker["rq"]:
        return f"up, and serves the RQ tasks of {', '.join(worker['rq'])}"
    return "up" if worker["functions"] else "takes no jobs: see its log"


def _obstacles(queue: QueueRow) -> str:
    unserved = (
        queue["unserved"]
        and f"no worker can run {'these' if queue['unserved'] == queue['depth'] else queue['unserved']}"
    )
    return ", ".join(text for text in (queue["paused"] and "paused", unserved) if text)


def _table(columns: list[str], rows: Sequence[Sequence[object]], if_empty: str) -> None:
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(harmless(str(cell))) for cell in row))
    Console(width=200).print(table if rows else if_empty)
    print()
