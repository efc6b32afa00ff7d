"""The writes of one attempt. Redis applies them only while the attempt holds its job."""

from datetime import UTC, datetime
from typing import Any, Protocol

from pydantic_core import to_json

from passoff.checkup import JobError
from passoff.store.connection import Reply, pack
from passoff.store.holder import Parcel
from passoff.store.records import cause_of, failure_record, millis, success_record

Op = dict[str, Any]


class Link(Protocol):
    """What an attempt needs of a connection."""

    def send(self, op: bytes, reply: Reply) -> None: ...

    def now(self) -> float: ...


class Writer:
    """The methods describe operations, and `send` sends one. Its reply is false once the job is not ours."""

    def __init__(self, link: Link, parcel: Parcel) -> None:
        self._link = link
        self._parcel = parcel
        self._started = datetime.now(UTC)
        self._writes = 0

    def send(self, op: Op, reply: Reply) -> None:
        """One thread at a time."""
        self._writes += 1
        parcel = self._parcel
        guard = {"id": parcel.id, "origin": parcel.origin, "execution": parcel.execution, "number": self._writes}
        self._link.send(pack(op | guard), reply)

    def record(self) -> Op:
        return {"op": "record"}

    def expect_files(self) -> Op:
        return {"op": "expect_files"}

    def finish(self, result_json: bytes) -> Op:
        return {"op": "finish", "result": success_record(result_json, **self._execution())}

    def fail(self, problem: JobError, traceback: str, culprit: str | None = None) -> Op:
        """`culprit` is the recorded failure that an explicit retry clears."""
        result = failure_record(traceback, **self._execution())
        return {"op": "fail", "result": result, "problem": to_json(problem), "culprit": culprit}

    def pause(self, seconds: float, why: str, note: str) -> Op:
        return {"op": "pause", "wait": millis(seconds), "why": why, "note": note}

    def hand_back(self, why: str | None, note: str | None) -> Op:
        return {"op": "hand_back", "why": why, "note": note}

    def crash(self, cause: str) -> Op:
        return {"op": "crash", "cause": cause_of(cause)}

    def _execution(self) -> dict[str, Any]:
        return {
            "worker_name": self._parcel.worker,
            "execution_id": self._parcel.execution,
            "execution_started_at": self._started,
            "execution_ended_at": datetime.now(UTC),
        }
