"""The writes of one attempt. Redis applies them only while the attempt holds its job."""

from datetime import UTC, datetime
from typing import Any, Protocol

from pydantic_core import to_json

from passoff.model.checkup import JobError
from passoff.model.spec import FunctionSpec
from passoff.store.connection import Reply, pack
from passoff.store.holder import ClaimedJob
from passoff.store.post import Post
from passoff.store.records import cause_of, failure_record, job_record, millis, success_record

Op = dict[str, Any]


class Link(Protocol):
    """What an attempt needs of a connection."""

    def send(self, op: bytes, reply: Reply) -> None: ...

    def now(self) -> float: ...


class Writer:
    """The methods describe operations, and `send` sends one. Its reply is false once the job is not ours."""

    def __init__(self, link: Link, job: ClaimedJob) -> None:
        self._link = link
        self._parcel = job
        self._started = datetime.now(UTC)
        self._writes = 0

    def send(self, op: Op, reply: Reply) -> None:
        """One thread at a time."""
        self._writes += 1
        job = self._parcel
        guard = {"id": job.id, "origin": job.origin, "execution": job.execution, "number": self._writes}
        self._link.send(pack(op | guard), reply)

    def record(self) -> Op:
        return {"op": "record"}

    def expect_files(self) -> Op:
        return {"op": "expect_files"}

    def finish(self, result_json: bytes) -> Op:
        return {"op": "finish", "result": success_record(result_json, **self._execution())}

    def fail(self, problem: JobError, traceback: str) -> Op:
        """Add `culprits` for the recorded failures that an explicit retry is to clear."""
        result = failure_record(traceback, **self._execution())
        return {"op": "fail", "result": result, "problem": to_json(problem), "note": "Failed."}

    def pause(self, seconds: float, why: str, note: str | None) -> Op:
        return {"op": "pause", "wait": millis(seconds), "why": why, "note": note}

    def hand_back(self, why: str | None, note: str | None, *, to_the_back: bool = False) -> Op:
        return {"op": "hand_back", "why": why, "note": note, "to_the_back": to_the_back}

    def look_up(self, function: str) -> Op:
        return {"op": "look_up", "name": function}

    def submit(self, post: Post, backlog: int, field: str, record: bytes) -> Op:
        """The step's record is written only if the post is accepted."""
        return {
            "op": "submit",
            "post": post.as_op(self._link.now()),
            "backlog": backlog,
            "field": field,
            "step": record,
        }

    def put_items(self, key: str, first: int, items: list[bytes]) -> Op:
        return {"op": "put_items", "key": key, "first": first, "items": items}

    def fork(self, spec: FunctionSpec, task: str, plan: dict[str, Any], note: str) -> Op:
        record = job_record(spec.model_copy(update={"steps": None}), self._parcel.origin, b"{}", self._link.now())
        record["description"] = f"{spec.name} (fork)"
        work = {"task": task, "key": plan["key"], "collect": plan["collect"]}
        return {"op": "fork", "map": plan, "task": work, "record": record, "note": note}

    def next_item(self, outcome: Op | None, *, take: bool) -> Op:
        return {"op": "next_item", "outcome": outcome, "take": take}

    def results(self, key: str, first: int, count: int) -> Op:
        return {"op": "results", "key": key, "first": first, "count": count}

    def crash(self, cause: str) -> Op:
        return {"op": "crash", "cause": cause_of(cause)}

    def _execution(self) -> dict[str, Any]:
        return {
            "worker_name": self._parcel.worker,
            "execution_id": self._parcel.execution,
            "execution_started_at": self._started,
            "execution_ended_at": datetime.now(UTC),
        }
