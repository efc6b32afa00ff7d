"""One job's records in memory, for `passoff.testing`. It takes the same writes as Redis does."""

import time
from typing import Any

import msgpack
from pydantic_core import from_json

from passoff.store.connection import Reply
from passoff.store.holder import Parcel
from passoff.store.records import read_result


class MemoryJob:
    def __init__(self, function: str, form: Any, total: int | None) -> None:
        self._function, self._form = function, form
        self._queued_at = time.time()
        self._skipped = 0.0
        self.attempts = 0
        self.status = "queued"
        self.meta: dict[str, Any] = {"current_step": 0, "updated_at": "", "total_steps": total, "message": None}
        self.data: dict[str, Any] = {}
        self.steps: dict[str, str] = {}
        self.log: list[dict[str, Any]] = []
        self.result: Any = None
        self.error: Any = None
        self.crash_after: set[str] = set()

    def claim(self, job_id: str) -> Parcel:
        self.attempts += 1
        self.status = "started"
        return Parcel(
            id=job_id,
            function=self._function,
            origin=self._function,
            execution=str(self.attempts),
            worker="testing",
            attempt=self.attempts,
            queued_at=self._queued_at,
            alone=False,
            form=self._form,
            meta=dict(self.meta),
            data=dict(self.data),
            steps=dict(self.steps),
            logged=len(self.log),
        )

    def named(self, prefix: str) -> dict[str, str]:
        return {field.removeprefix(prefix): value for field, value in self.steps.items() if field.startswith(prefix)}

    def now(self) -> float:
        """Waits pass at once."""
        return time.time() + self._skipped

    def send(self, op: bytes, reply: Reply) -> None:
        reply(self.status == "started" and self._apply(msgpack.unpackb(op)))

    def _apply(self, op: dict[str, Any]) -> Any:
        self.meta = from_json(op["meta"]) if "meta" in op else self.meta
        self.data = from_json(op["data"]) if "data" in op else self.data
        self.steps |= op.get("steps", {})
        self.log += map(from_json, op.get("log", []))
        if crashes := {name for name in self.crash_after if f"step:{name}" in self.steps}:
            self.crash_after -= crashes
            self.status = "queued"
            return False
        match op["op"]:
            case "finish":
                self.status, self.result = "finished", read_result(op["result"]["return_value"])
            case "fail":
                self.status, self.error = "failed", from_json(op["problem"])
            case "pause":
                self.status = "queued"
                self._skipped += op["wait"] / 1000
        return True
