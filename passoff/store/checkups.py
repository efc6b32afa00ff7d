"""Turns the facts that Redis holds about a job into its checkup."""

from datetime import datetime
from math import ceil
from typing import Any

from pydantic_core import from_json

from passoff.model.checkup import Checkup, Status
from passoff.store.records import iso, read_result

_SCHEDULED = {
    "delay": "Due to start at {due}.",
    "retry": "Something went wrong. The next try is due at {due}.",
    "later": "Asked to wait. The next try is due at {due}.",
    "sleep": "Paused until {due}.",
    "lingering": "Waiting for the earlier attempt to stop.",
}
_REQUEUED = {
    "crash": "Its worker stopped, so it will carry on from its last step. ",
    "restart": "Its worker is restarting, so it will carry on from its last step. ",
}


def to_checkup(facts: dict[str, Any]) -> Checkup:
    job, meta = facts["job"], from_json(facts["meta"])
    # To RQ, a job that waits for its forks is deferred. To its sender, it is running.
    status: Status = "started" if job["status"] == "deferred" else job["status"]
    current, total = meta["current_step"], meta["total_steps"]
    updated_at = meta["updated_at"]
    checkup: Checkup = {
        "id": job["id"],
        "function": job["fn"],
        "status": status,
        "current_step": current,
        "total_steps": total,
        "percent": 100 if status == "finished" else min(99, 100 * current // total) if total else None,
        "message": meta["message"],
        "data": from_json(facts["data"]) if facts["data"] else {},
        "waiting": _waiting(facts),
        "position": facts.get("position"),
        "eta_seconds": _eta(facts, current, total, updated_at) if status == "started" else None,
        "attempt": max(job["attempt"], 1),
        "queued_at": iso(job["posted"] / 1000),
        "updated_at": max(updated_at, iso(job["since"] / 1000)),
        "result": read_result(facts["result"]) if facts.get("result") else None,
        "error": from_json(facts["error"]) if facts["error"] else None,
    }
    if status == "finished" and "redirect" in job:
        checkup["redirect"] = job["redirect"].replace("{id}", job["id"])
    if len(facts.get("ids", ())) > 1:
        checkup["ids"] = facts["ids"]
    return checkup


def _waiting(facts: dict[str, Any]) -> str | None:
    job = facts["job"]
    if job["status"] == "scheduled":
        return _SCHEDULED[job["why"]].format(due=iso(ceil(job["due"] / 1000))[:19].replace("T", " ") + " UTC")
    if job["status"] == "queued":
        return _REQUEUED.get(job.get("why"), "") + (_obstacle(facts) or _line(facts))
    if job["status"] == "deferred" and (facts["idle"] or not facts["served"]):
        return _obstacle(facts) or "Waiting for a turn at its next item."
    if facts.get("quiet"):
        return "Its worker has gone quiet. Waiting for it to come back, or for another worker to carry on."
    return None


def _obstacle(facts: dict[str, Any]) -> str | None:
    if facts["paused"]:
        return "The queue is paused."
    if facts["image"]:
        return (
            "A worker is starting." if facts["image"] == "ready" else "Waiting for a worker, which is failing to start."
        )
    return None if facts["served"] else "Waiting for a worker: no worker serves this queue right now."


def _line(facts: dict[str, Any]) -> str:
    ahead = facts["position"] - 1
    return f"In line behind {ahead:,} other job{'s' * (ahead > 1)}." if ahead else "Next in line."


def _eta(facts: dict[str, Any], current: int, total: int | None, updated_at: str) -> int | None:
    """Assumes that the remaining steps go at the pace of this attempt's."""
    job = facts["job"]
    done = current - job["first_step"]
    if not total or done <= 0 or facts.get("quiet"):
        return None
    elapsed = datetime.fromisoformat(updated_at).timestamp() - job["started"] / 1000
    # One quick first step says nothing about the rest.
    left: float = elapsed / done * (total - current)
    return ceil(left) if elapsed >= 1 else None
