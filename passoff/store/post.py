"""A post, and the operation that makes it a job."""

import hashlib
import json
import secrets
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from passoff.model.options import NO_OPTIONS, JobOptions
from passoff.model.spec import FunctionSpec
from passoff.store.records import job_record, level_of, millis, origin_of

_IGNORABLE_EXPIRES = 60


def new_job_id() -> str:
    return secrets.token_hex(16)


@dataclass(slots=True)
class Post:
    spec: FunctionSpec
    form: dict[str, Any]
    id: str = field(default_factory=new_job_id)
    trusted: bool = False
    """Whether the sender holds the token. Its keys are apart from anonymous ones."""
    idempotency_key: str | None = None
    form_key: str | None = None
    options: JobOptions = NO_OPTIONS
    has_files: bool = False
    sender: str | None = None
    """The address whose rate limit this counts against."""

    def as_op(self, now: float) -> dict[str, Any]:
        spec, options = self.spec, self.options
        ignorable = spec.ignorable if options.ignorable is None else options.ignorable
        expires = options.expires or spec.expires or (_IGNORABLE_EXPIRES if ignorable else None)
        queue = options.queue or spec.queue
        level = level_of(spec.priority if options.priority is None else options.priority, ignorable)
        origin = origin_of(queue, level)
        is_keyed = self.idempotency_key or self.form_key or spec.dedupe
        content = _digest(self.form, options.model_dump(mode="json", exclude_none=True)) if is_keyed else None
        repeats = self._repeats(content) if content else []
        job = {
            "id": self.id,
            "fn": spec.name,
            "queue": queue,
            "level": level,
            "origin": origin,
            "keep": millis(spec.keep),
            "timeout": millis(spec.timeout),
            "retries": spec.retries,
            "expires": expires and millis(expires),
            "forks": options.forks,
            "callback": options.callback and str(options.callback),
            "redirect": spec.redirect,
            "files": self.has_files or None,
            "repeats": [wanted["digest"] for wanted in repeats] or None,
        }
        record = job_record(spec, origin, to_json(self.form), now)
        return {
            "job": job,
            "record": record,
            "starts": self._starts(),
            "repeats": repeats,
            "content": content,
            "sender": self.sender,
        }

    def _starts(self) -> list[dict[str, Any]]:
        """One job for each delay."""
        if self.options.at:
            return [{"id": self.id, "at": millis(self.options.at.timestamp())}]
        return [
            {"id": _digest(self.id, n)[:32] if n else self.id, "delay": millis(delay)}
            for n, delay in enumerate(self.options.delay or [0])
        ]

    def _repeats(self, content: str) -> list[dict[str, Any]]:
        """The ways in which this post could be a repeat of an earlier one."""
        scope = (self.spec.name, self.trusted)
        repeats: list[dict[str, Any]] = []
        if self.idempotency_key:
            repeats.append({"digest": _digest(scope, "header", self.idempotency_key), "strict": True})
        if self.form_key:
            repeats.append({"digest": _digest(scope, "field", self.form_key, content)})
        if self.spec.dedupe:
            repeats.append({"digest": _digest(scope, "content", content), "lasts": millis(self.spec.dedupe)})
        return repeats


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:40]
