"""One job's records in memory, for `passoff.testing`. It takes the same writes as Redis does."""

import time
from typing import Any

import msgpack
from pydantic_core import from_json

from passoff.model.spec import FunctionSpec
from passoff.store.connection import Reply, as_bytes
from passoff.store.holder import ClaimedJob
from passoff.store.records import read_form, read_result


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
        self.submitted: list[tuple[str, Any]] = []
        self._items: dict[tuple[str, int], str] = {}
        self._results: dict[tuple[str, int], str] = {}
        self._map: dict[str, Any] | None = None
        self.crash_after: set[str] = set()

    def claim(self, job_id: str) -> ClaimedJob:
        """While a map is running, this is its one fork."""
        self.attempts += not self._map
        self.status = "started"
        return ClaimedJob(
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
            fork=self._map and self._map["task"] | {"parent": job_id, "fork": 0, "forks": 1},
        )

    def named(self, prefix: str) -> dict[str, str]:
        return {field.removeprefix(prefix): value for field, value in self.steps.items() if field.startswith(prefix)}

    def now(self) -> float:
        """Waits pass at once."""
        return time.time() + self._skipped

    def send(self, op: bytes, reply: Reply) -> None:
        reply(self.status == "started" and self._apply(msgpack.unpackb(op, unicode_errors="surrogateescape")))

    def _apply(self, op: dict[str, Any]) -> Any:
        if self._map:
            return self._apply_to_fork(self._map, op)
        if op["op"] == "submit":
            self.steps[op["field"]] = op["step"]
            self.submitted.append((op["post"]["job"]["fn"], read_form(as_bytes(op["post"]["record"]["data"]))))
        self.meta = from_json(op["meta"]) if "meta" in op else self.meta
        self.data = from_json(op["data"]) if "data" in op else self.data
        self.steps |= op.get("steps", {})
        self.log += map(from_json, op.get("log", []))
        if op["op"] != "fork" and (crashes := {name for name in self.crash_after if f"step:{name}" in self.steps}):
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
            case "look_up":
                return [FunctionSpec(name=op["name"], queue=op["name"], form_schema={}).model_dump_json()]
            case "put_items":
                self._items |= {(op["key"], n): item for n, item in enumerate(op["items"], op["first"])}
            case "fork":
                self.status, self._map = "queued", op["map"] | {"task": op["task"], "done": 0, "tries": 0}
            case "results":
                return [self._results[op["key"], n] for n in range(op["first"], op["count"])]
        return True

    def _apply_to_fork(self, plan: dict[str, Any], op: dict[str, Any]) -> Any:
        """The items run one after another, in order."""
        key, outcome = plan["key"], op.get("outcome") or {}
        if op["op"] == "fail":
            self.status, self.error = "failed", from_json(op["problem"])
        elif op["op"] == "finish":
            self.status, self._map = "queued", None
            self.steps[f"mapped:{key}"] = str(plan["done"])
        elif "wait" in outcome:
            plan["tries"] = outcome.get("tries", plan["tries"])
        elif "error" in outcome and not plan["collect"]:
            self.steps[f"failed:{key}"] = outcome["error"]
            return {}
        elif outcome:
            self._results[key, plan["done"]] = outcome.get("value") or "!" + outcome["error"]
            plan["done"], plan["tries"] = plan["done"] + 1, 0
        if plan["done"] == plan["count"]:
            return {}
        return {"item": plan["done"], "json": self._items[key, plan["done"]], "tries": plan["tries"]}
