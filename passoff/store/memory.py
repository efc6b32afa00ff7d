"""One job's records in memory, for `passoff.testing`. It answers an attempt's actions as the Lua does.

Each `_NAME` method is the action of that name in `attempts.py` or `maps.py`. A map has one fork.
"""

import time
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_core import from_json

from passoff.model.record import ClaimedJob, JobState, MapPlan, read_config
from passoff.model.spec import FunctionSpec
from passoff.model.times import iso
from passoff.store.maps import NextItem
from passoff.store.operation import Op, Reply, as_map, pack, unpack
from passoff.store.posting import NewJob
from passoff.store.results import read_value


@dataclass
class _Round:
    plan: MapPlan
    fork: ClaimedJob
    meta_tail: str
    next: int = 0
    later: dict[int, float] = field(default_factory=dict)
    tries: dict[int, int] = field(default_factory=dict)


def _job_from(job_id: str, new_job: Any) -> ClaimedJob:
    fields = as_map(new_job["rq"])
    state: JobState = {"status": "queued", "attempt": 0}
    config = read_config(new_job["config"])
    return ClaimedJob(
        job_id, new_job["origin"], config, state, iso(time.time()), fields["data"], fields["meta"], None, "testing"
    )


class MemoryStore:
    def __init__(self, job_id: str, new_job: NewJob) -> None:
        self.job = _job_from(job_id, unpack(pack(new_job)))
        self.steps: dict[str, str] = {}
        self.log: list[dict[str, Any]] = []
        self.result: bytes | None = None
        self.error: Any = None
        self.submitted: dict[str, ClaimedJob] = {}
        self._items: dict[str, list[str]] = {}
        self._round: _Round | None = None
        self._running: ClaimedJob | None = None
        self._claims = 0
        self._skipped = 0.0

    def claim(self) -> ClaimedJob:
        """The job, or while it waits for a map, the fork. Any earlier attempt loses it."""
        job = self._running = self._round.fork if self._round else self.job
        self._claims += 1
        job.state |= {"status": "started", "attempt": job.attempt + 1, "execution": f"testing-{self._claims}"}
        job.state["writes"] = 0
        return replace(job, state=job.state.copy())

    def reclaim(self) -> None:
        """The running attempt's process has died."""
        self._leave("queued")

    def now(self) -> float:
        """Waits pass at once."""
        return time.time() + self._skipped

    def send(self, op: Op[Any], reply: Reply) -> None:
        arguments = unpack(pack(op.arguments))
        if op.name == "finish_all":
            arguments[4:] = [("attempts", "finish", arguments[4:])]
        reply(unpack(pack(self._write(*arguments))))

    def _write(self, job_id: str, execution: str, number: int, changes: Any, action: Any) -> Any:
        job = self._running
        if not job or (job.id, job.execution) != (job_id, execution):
            return False
        self._is_repeat = number <= job.state["writes"]
        if not self._is_repeat:
            job.state["writes"] = number
            self._apply(job, changes or {})
        answer = getattr(self, f"_{action[1]}")(*action[2])
        return True if answer is None else answer

    def _apply(self, job: ClaimedJob, changes: dict[str, Any]) -> None:
        job.meta, job.data = changes.get("meta", job.meta), changes.get("data", job.data)
        if job is self.job:
            self.steps |= changes.get("steps", {})
            self.log += map(from_json, changes.get("log", []))
            if "inline" in changes:
                job.state |= {"inline": changes["inline"], "spilled": changes["spilled"]}

    def _leave(self, status: Any) -> None:
        assert self._running
        self._running.state["status"], self._running = status, None

    def _record(self) -> None:
        pass

    def _own_files(self) -> None:
        pass

    def _expect_files(self, uids: list[str]) -> None:
        pass

    def _read_steps(self, cursor: str) -> object:
        return {"steps": [text for pair in self.steps.items() for text in pair], "cursor": "0", "logged": len(self.log)}

    def _look_up(self, name: str) -> object:
        """Every function exists."""
        return [FunctionSpec(name=name, queue=name, form_schema={}).model_dump_json()]

    def _submit(self, new_job: Any, starts: Any, backlog: int, field: str, step: str) -> None:
        self.submitted.setdefault(starts[0]["id"], _job_from(starts[0]["id"], new_job))
        self.steps[field] = step

    def _finish(self, return_value: str, file: str | None) -> None:
        if self._running is self.job:
            self.result = read_value(return_value)
            if file:
                self.job.state["result"] = file
        self._leave("finished")

    def _fail(self, job_error: str, exc_string: str, culprits: list[str]) -> None:
        self._leave("failed")
        self.job.state["status"], self.error = "failed", from_json(job_error)

    def _pause(self, wait: int, why: str, note: str | None) -> None:
        self._skipped += wait / 1000
        self._leave("scheduled")

    def _hand_back(self, why: str | None, note: str | None) -> None:
        self._leave("queued")

    def _give_way(self) -> None:
        self._leave("queued")

    def _put_items(self, key: str, first: int, items: list[str]) -> None:
        self._items.setdefault(key, [])[first : first + len(items)] = ["i" + item for item in items]

    def _start_map(self, plan: MapPlan, fork_job: Any, meta_tail: str, note: str) -> None:
        self._leave("deferred")
        number = self.job.state["round"] = self.job.state.get("round", 0) + 1
        self._round = _Round(plan, _job_from(f"{self.job.uid}-{number}-0", fork_job), meta_tail)
        self._round.fork.state["number"] = 0

    def _next_item(self, outcome: Any, take: bool) -> NextItem:
        if self._round and outcome and not self._is_repeat:
            self._record_item(self._round, outcome)
        if not (current := self._round):
            return {}
        state, items = current.fork.state, self._items[current.plan["key"]]
        if "item" not in state:
            if not take:
                return {"wait": 0}
            soonest = min(current.later, key=current.later.__getitem__, default=None)
            if soonest is not None and (wait := current.later[soonest] - self.now()) <= 0:
                del current.later[state.setdefault("item", soonest)]
            elif current.next < len(items):
                state["item"], current.next = current.next, current.next + 1
            else:
                return {"wait": int(wait * 1000) + 1}
        item, usage = state["item"], self.job.state
        found: NextItem = {"item": item, "stored": items[item][1:], "tries": current.tries.get(item, 0)}
        return found | {"inline": usage.get("inline", 0), "spilled": usage.get("spilled", 0)}

    def _record_item(self, current: _Round, outcome: Any) -> None:
        state, plan, item = self.job.state, current.plan, current.fork.state.pop("item")
        state["inline"] = state.get("inline", 0) + outcome.get("inline", 0)
        state["spilled"] = state.get("spilled", 0) + outcome.get("spilled", 0)
        if "wait" in outcome:
            current.later[item] = self.now() + outcome["wait"] / 1000
            current.tries[item] = outcome.get("tries", current.tries.get(item, 0))
            return
        stops = "error" in outcome and not current.fork.config["fork"]["collect"]
        done = current.next - len(current.later) - stops
        if stops:
            self.steps[f"failed:{plan['key']}"] = outcome["error"]
        else:
            self._items[plan["key"]][item] = "r" + outcome["value"] if "value" in outcome else "e" + outcome["error"]
            step = max(plan["shown"], plan["base"] + done)
            self.job.meta = f'{{"current_step":{step},"updated_at":"{iso(self.now())}",{current.meta_tail}'
        if stops or done == plan["count"]:
            self.steps[f"mapped:{plan['key']}"] = str(done)
            state["status"], self._round = "queued", None

    def _results(self, key: str, first: int, count: int) -> list[str]:
        return self._items[key][first:count]
