"""One job's records in memory, for `passoff.testing`. It answers an attempt's actions as the Lua does.

Each `_NAME` method is the action of that name in one of the store's modules. A map has one fork.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_core import from_json, to_json

from passoff.model.checkup import ENDS, JobError, Status
from passoff.model.record import ClaimedJob, Closes, JobState, MapPlan, read_config
from passoff.model.spec import FunctionSpec
from passoff.model.times import iso, millis
from passoff.store.closing import StoredOutcome
from passoff.store.maps import NextItem
from passoff.store.operation import Op, Reply, as_map, pack, unpack
from passoff.store.parking import Woken
from passoff.store.posting import NewJob
from passoff.store.results import read_value, write_value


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
        self.pieces: list[str] = []
        self.signals: dict[str, list[bytes]] = {}
        """What has come, by its wait's key."""
        self.prompts: list[tuple[str, str]] = []
        self.run_child: Callable[[str, ClaimedJob], bytes] = lambda key, child: b""
        self._judged: dict[str, int] = {}
        self.deadlines: dict[str, float] = {}
        self._items: dict[str, list[str]] = {}
        self._round: _Round | None = None
        self._running: ClaimedJob | None = None
        self._closer: ClaimedJob | None = None
        self._claims = 0
        self._skipped = self._wake_at = 0.0

    @property
    def is_over(self) -> bool:
        return self.job.state["status"] in ENDS and not self._closer

    @property
    def is_running(self) -> bool:
        """The job or its closer."""
        return self._running is not None and not self._running.fork

    def claim(self, *, counts: bool = True) -> ClaimedJob | None:
        """The job, its fork or its closer. Any earlier attempt loses it. None if a parked attempt is to go on."""
        job = self._running = self._closer or (self._round.fork if self._round else self.job)
        job.state["status"] = "started"
        self._skipped += max(self._wake_at - self.now(), 0)
        if job.state.pop("parked", None):
            return None
        self._claims += 1
        job.state |= {"attempt": job.attempt + counts, "execution": f"testing-{self._claims}", "writes": 0}
        return replace(job, state=job.state.copy())

    def reclaim(self) -> None:
        """The running attempt's process has died."""
        self._leave("queued")

    def end(self, status: Status, error: JobError | None) -> None:
        """As a cancel or a timeout does, to a job that is running."""
        self._conclude(status, error, self.job.execution)

    def now(self) -> float:
        """Waits pass at once."""
        return time.time() + self._skipped

    def send(self, op: Op[Any], reply: Reply) -> None:
        arguments = unpack(pack(op.arguments))
        if op.name == "hurry":
            self._wake_at = 0
            return reply(True)
        if op.name == "finish_all":
            arguments[4:] = [("attempts", "finish", arguments[4:])]
        reply(unpack(pack(self._write(*arguments))))

    def _write(self, job_id: str, execution: str, number: int, changes: Any, action: Any) -> Any:
        job, state, changes = self._running, self.job.state, changes or {}
        if (job_id, execution) == (self.job.id, state.get("last")):
            return self._write_after_end(execution, number, changes)
        if not job or (job.id, job.execution) != (job_id, execution):
            return False
        self._is_repeat = number <= job.state["writes"]
        if not self._is_repeat:
            job.state["writes"] = number
            self._apply(job, changes)
        name = "close" if action[:2] == ["closing", "finish"] else action[1]
        answer = getattr(self, f"_{name}")(*action[2])
        if job is self.job and self._closer:
            return self._write_after_end(execution, number, {})
        return True if answer is None else answer

    def _write_after_end(self, execution: str, number: int, changes: dict[str, Any]) -> Any:
        state = self.job.state
        if not self._closer and changes.get("duties", {}).get("cleanup"):
            state["cleanup"] = True
            self._open_closing()
        if not (closer := self._closer):
            return {"ended": state["status"]}
        is_held = self._write(closer.id, execution, number, changes | {"park": False}, ["attempts", "record", []])
        return is_held and {"ended": state["status"], "closer": closer.id}

    def _apply(self, job: ClaimedJob, changes: dict[str, Any]) -> None:
        job.meta, job.data = changes.get("meta", job.meta), changes.get("data", job.data)
        if changes.get("park"):
            job.state["parked"] = job.execution
        if job.fork:
            return
        state = self.job.state
        self.steps |= changes.get("steps", {})
        self.pieces += (" ".join(map(str, piece)) for piece in changes.get("text", ()))
        state["pieces"] = len(self.pieces)
        self.log += map(from_json, changes.get("log", []))
        if "inline" in changes:
            state |= {"inline": changes["inline"], "spilled": changes["spilled"]}
        if duties := changes.get("duties"):
            for each in (state, job.state):
                each.pop("cleanup", None)
                each |= {"cleanup": True} if duties["cleanup"] else {}
            if not duties["undo"]:
                state.pop("undo", None)
            elif not self._closer:
                state["undo"] = "due"

    def _conclude(self, status: Status, error: JobError | None, last: str | None) -> None:
        state, self._running, self._round, self.error = self.job.state, None, None, error
        state["status"] = status
        if last := state.pop("parked", last):
            state["last"] = last
        self._open_closing()

    def _open_closing(self) -> None:
        job, state = self.job, self.job.state
        status: Any = state["status"]
        if state.pop("undo", None) and status != "finished":
            state["undo"] = "running"
        if not ("undo" in state or "cleanup" in state or "on_end" in job.config):
            return
        at = millis(self.now())
        closes: Closes = {"parent": job.id, "uid": job.uid, "created_at": job.created_at, "status": status, "at": at}
        config = job.config | {"closes": closes}
        self._closer = replace(job, id=f"{job.uid}-closing-1", config=config, state=state.copy(), meta="{}", data=None)
        if "last" in state:
            self._running = self._closer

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

    def _take(self, key: str, opening: Any, refused: int | None) -> object:
        """As for a person, a question is asked before each of its answers comes."""
        judged = self._judged[key] = refused or self._judged.get(key, 0)
        if opening:
            self.deadlines.setdefault(key, self.now() + opening["wait"] / 1000)
            self.prompts.append((opening["kind"], opening["prompt"]))
        if key not in self.deadlines:
            return "unopened"
        if left := self.signals.get(key, [])[judged:]:
            return {"number": judged + 1, "signal": left[0]}
        return "timed out" if self.now() >= self.deadlines[key] - 0.001 else {"due": millis(self.deadlines[key])}

    def _start_call(self, key: str, new_job: Any, starts: Any, backlog: int) -> None:
        self.signals[key], self.deadlines[key] = [self.run_child(key, _job_from(starts[0]["id"], new_job))], 0

    def _read_own(self, after: int) -> object:
        return {"pieces": self.pieces[after:]}

    def _finish(self, return_value: str, file: str | None) -> None:
        if self._running is not self.job:
            return self._leave("finished")
        self.result = read_value(return_value)
        if file:
            self.job.state["result"] = file
        self._conclude("finished", None, self._closing_execution())

    def _fail(self, job_error: str, exc_string: str, culprits: list[str]) -> None:
        self._conclude("failed", from_json(job_error), self._closing_execution())

    def _closing_execution(self) -> str | None:
        job = self.job
        has_duties = "cleanup" in job.state or "undo" in job.state or "on_end" in job.config
        return job.execution if self._running is job and has_duties else None

    def _wake(self, fields: list[str]) -> Woken:
        state, values = self.job.state, list[Any](self.steps.get(field, False) for field in fields)
        return {"values": values, "inline": state.get("inline", 0), "spilled": state.get("spilled", 0)}

    def _outcome(self) -> StoredOutcome:
        error, result = self.error and to_json(self.error).decode(), self.result and write_value(self.result).decode()
        file: Any = self.job.state.get("result") or False
        return {"error": error or False, "result": result or False, "file": file, "report": False}

    def _close(self, problem: str | None, failures: list[str], is_undone: bool) -> None:
        state, self._closer, self._running = self.job.state, None, None
        state.pop("last", None)
        if "undo" in state:
            state["undo"] = "done" if is_undone else "failed"
        if problem:
            state["problem"] = problem

    def _pause(self, wait: int, why: str, note: str | None) -> None:
        self._wake_at = self.now() + wait / 1000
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
