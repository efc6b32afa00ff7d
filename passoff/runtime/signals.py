"""`ctx.wait_for`, `ctx.ask` and `ctx.call`: the waits that something outside the job ends."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NoReturn

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from passoff.definition import definition_of
from passoff.errors import CallFailed, Fail, Misuse, WaitTimeout
from passoff.model.checkup import FORM_REFUSED, UNEXPECTED, read_error
from passoff.model.field_errors import first_of_each_field, violations
from passoff.model.messages import _
from passoff.model.record import StepFacts
from passoff.model.secrets import NO_SECRETS, Secrets
from passoff.model.spec import TEN_YEARS
from passoff.model.storage import FileRef
from passoff.model.times import millis
from passoff.model.waits import DEEPEST_CALL, MOST_OPEN, Kind, Posted, key_of
from passoff.running import running_step
from passoff.runtime import forms, submits
from passoff.runtime.base import BaseAttempt
from passoff.runtime.journal import hidden_error
from passoff.runtime.prompts import form_of, prompt_of
from passoff.runtime.steps import Steps, field_of
from passoff.runtime.validation import validate
from passoff.runtime.waits import NOT_AFTER_THE_END
from passoff.store import signals
from passoff.store.posting import new_job_id
from passoff.store.results import read_value
from passoff.store.signals import ChildOutcome, Opening, Taken

_TOO_LATE = _("No answer came in time.")
_TOO_MANY = f"A job can have {MOST_OPEN} waits and calls open at once. For more, use ctx.map."


@dataclass(frozen=True)
class Signals:
    attempt: BaseAttempt
    steps: Steps

    def address(self, name: str) -> str:
        """Random, since whoever knows the job's id must not be able to work it out."""
        journal, key = self.attempt.journal, key_of(str(name))
        with journal.lock:
            if (url := journal.stored.get(f"url:{key}")) and "revivals" not in self.attempt.job.state:
                return url
            if not url:
                if running_step.get():
                    raise Misuse("Call ctx.signal_url in the handler itself, and give the address to the step.")
                if not (site := self.attempt.host.public_url):
                    raise Misuse("ctx.signal_url needs PASSOFF_PUBLIC_URL, the gateway's address, on the worker.")
                journal.mark(f"url:{key}", url := f"{site.rstrip('/')}/signals/{secrets.token_hex(16)}")
            # A job that was in the history alone has lost it.
            journal.add_address(url.rpartition("/")[2], key)
            return url

    async def wait(self, kind: Kind, name: str, model: Any, timeout: float, show: Any, defaults: Any) -> Any:
        journal, storage = self.attempt.journal, self.attempt.storage
        record = await self._enter(name, kind)
        if not isinstance(timeout, int | float) or not timeout <= TEN_YEARS:
            raise Misuse(f"The timeout of {name!r} must be a number of seconds, of ten years at most.")
        adapter, key = form_of(model)[0], key_of(name)

        async def opening(**refusal: Any) -> Opening:
            prompt = prompt_of(name, model, show, defaults, self.attempt.spec, journal.secrets)
            stored = await storage.put(f"The question {name!r}", to_json({**prompt, **refusal}))
            return {"kind": kind, "wait": millis(max(timeout, 0)), "prompt": stored}

        if record:
            async with self._replaying(record):
                if "error" in record[0]:
                    self._raise(name, WaitTimeout(_TOO_LATE))
                posted: Posted = from_json(record[1])
                form, its_secrets, readings = await self._read(posted)
            try:
                value = validate(adapter, form, readings)
            except ValidationError:
                raise Misuse(f"The model of {name!r} no longer takes what it took on an earlier attempt.") from None
        else:
            await self.steps.begin(name)
            began, reopening, refused = time.time(), None, None
            while True:
                if not (taken := await self._next(name, key, opening, reopening, refused)):
                    await self._record(name, key, {"kind": kind, "error": f"WaitTimeout: {_TOO_LATE}"}, began, b"")
                    self._raise(name, WaitTimeout(_TOO_LATE))
                posted, refused = from_json(taken["signal"]), taken["number"]
                form, its_secrets, readings = await self._read(posted)
                try:
                    value = validate(adapter, form, readings)
                    break
                except ValidationError as invalid:
                    errors = first_of_each_field(violations(invalid, adapter.core_schema))
                    places = ", ".join(error["pointer"] for error in errors)
                    journal.log.logger.warning("The model of %r refused what was sent, at %s.", name, places)
                    hide = Secrets(journal.secrets.values + its_secrets.values).hide
                    error = hidden_error({"message": FORM_REFUSED, "errors": errors}, hide).decode()
                    reopening = await opening(error=error, refused=posted)
            await self._record(name, key, {"kind": kind}, began, taken["signal"].encode())
        if its_secrets:
            journal.learn(its_secrets)
            journal.has_later_secrets = True
        forms.keep_defaults(value, journal, f"{key}:")
        return value

    async def call(self, name: str, function: Any, form: Any, options: dict[str, Any]) -> Any:
        attempt, key = self.attempt, key_of(str(name), is_a_call=True)
        job, journal = attempt.job, attempt.journal
        record = await self._enter(name, "call")

        async def start() -> None:
            callers = [job.id, *(job.config["caller"]["ids"] if "caller" in job.config else ())]
            if len(callers) > DEEPEST_CALL:
                raise Misuse(f"Calls can be {DEEPEST_CALL} deep, and {name!r} would go deeper.")
            post = await submits.make_post(attempt, name, function, form, new_job_id(), options)
            if len(post.starts()) > 1:
                raise Misuse(f"The call {name!r} can have only one delay.")
            post.caller = {"uid": job.uid, "key": key, "ids": callers}
            reply = await submits.send(attempt, self.steps, name, post, lambda *given: signals.start_call(key, *given))
            if reply == "too many":
                raise Misuse(_TOO_MANY)

        if record:
            async with self._replaying(record):
                facts, raw = record[0], await attempt.storage.get(record[1])
        else:
            await self.steps.begin(name)
            began, taken = time.time(), await self._next(name, key, start, None, None)
            facts, raw = await self._outcome(from_json(taken["signal"]) if taken else {"id": "", "status": "failed"})
            await self._record(name, key, facts, began, await attempt.storage.put(f"The result of {name!r}", raw))
        if "error" in facts:
            (failure := CallFailed(*from_json(raw))).add_note(facts["error"].partition(": ")[2])
            self._raise(name, failure)
        with journal.lock:
            journal.progress.advance()
        journal.moved()
        return definition.read_result(raw) if (definition := definition_of(function)) else from_json(raw)

    async def _outcome(self, child: ChildOutcome) -> tuple[StepFacts, bytes]:
        storage, status = self.attempt.storage, child["status"]
        if "result" in child:
            return {"kind": "call"}, read_value(child["result"])
        try:
            if "file" in child:
                file = FileRef.parse(child["file"])
                return {"kind": "call"}, await storage.insist(storage.files.read, child["id"], *file)
        except FileNotFoundError:
            status = "deleted"
        # A form that the child has refused is the caller's mistake, and not the visitor's.
        error = read_error(child["error"]) if "error" in child else None
        message = error["message"] if error and "errors" not in error else UNEXPECTED
        summary = f"CallFailed: The job {child['id']} ended as {status}."
        return {"kind": "call", "error": summary}, to_json([message, status, child["id"]])

    async def _enter(self, name: str, kind: Kind) -> tuple[StepFacts, str] | None:
        record = self.steps.enter(name, kind)
        await self.steps.await_cancel(field_of(name))
        return record

    def _replaying(self, record: tuple[StepFacts, str]) -> AbstractAsyncContextManager[None]:
        """Around the reading of any file, or a wait that ended later could overtake this one."""
        self.steps.replayed()
        return self.steps.order.turn(record[0]["at"]) if "at" in record[0] else nullcontext()

    async def _next(
        self,
        name: str,
        key: str,
        open_it: Callable[[], Awaitable[Opening | None]],
        opening: Opening | None,
        refused: int | None,
    ) -> Taken | None:
        """The next thing that comes, or None at the timeout."""
        steps, journal = self.steps, self.attempt.journal
        with self._withdrawing(name, key):
            while True:
                if journal.is_over:
                    await journal.admit()
                    raise Misuse(NOT_AFTER_THE_END)
                reply = await journal.write(signals.take(key, opening, refused))
                opening = refused = None
                if reply == "timed out":
                    return None
                if reply == "too many":
                    raise Misuse(_TOO_MANY)
                if reply == "unopened":
                    opening = await open_it()
                elif "signal" in reply:
                    return reply
                else:
                    left = reply["due"] / 1000 - journal.link.now()
                    pause = steps.waits.timed(left, "wait", f"Waiting for {journal.secrets.hide(name)!r}.")
                    pause.listens = True
                    await steps.wait(field_of(name), pause)

    @contextmanager
    def _withdrawing(self, name: str, key: str) -> Iterator[None]:
        """If the handler stops waiting and carries on, as after `asyncio.timeout`. A replay must do so too."""
        journal, began = self.attempt.journal, time.monotonic()
        try:
            yield
        except asyncio.CancelledError:
            with journal.lock:
                if not journal.is_over:
                    journal.put(f"canceled:{field_of(name)}", b"%.3f" % (time.monotonic() - began))
                    journal.close_wait(key, "withdrawn")
            raise

    async def _read(self, posted: Posted) -> tuple[Any, Secrets, Any]:
        get, config = self.attempt.storage.get, posted["config"]
        form = from_json(await get(config["form"])) if "form" in config else deepcopy(posted["form"])
        its_secrets = Secrets.from_file(await get(config["secrets"])) if "secrets" in config else NO_SECRETS
        readings = from_json(await get(config["readings"])) if config.get("readings") else posted.get("readings", ())
        return its_secrets.put_back(form), its_secrets, readings

    async def _record(self, name: str, key: str, facts: StepFacts, began: float, value: bytes) -> None:
        steps, journal = self.steps, self.attempt.journal
        with journal.lock:
            if steps.branches.may_race():
                facts["at"] = steps.order.stamp()
            steps.put(name, facts, began, value)
            steps.recorded += 1
            if value:
                journal.close_wait(key, "taken")
        await journal.commit()
        if "at" in facts:
            await steps.take_turn(facts["at"])

    def _raise(self, name: str, error: Fail) -> NoReturn:
        raise self.steps.culprits.raised(error, field_of(name))
