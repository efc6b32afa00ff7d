"""A post, and the operation that makes it a job."""

import hashlib
import json
import secrets
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from passoff.spec import FunctionSpec
from passoff.store.records import job_record, millis, origin_of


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
    has_files: bool = False
    sender: str | None = None
    """The address whose rate limit this counts against."""

    def as_op(self, now: float) -> dict[str, Any]:
        spec = self.spec
        origin = origin_of(spec.queue, spec.priority)
        content = _digest(self.form) if self.idempotency_key or self.form_key or spec.dedupe else None
        repeats = self._repeats(content) if content else []
        job = {
            "id": self.id,
            "fn": spec.name,
            "queue": spec.queue,
            "level": spec.priority,
            "origin": origin,
            "keep": millis(spec.keep),
            "timeout": millis(spec.timeout),
            "retries": spec.retries,
            "redirect": spec.redirect,
            "files": self.has_files or None,
            "repeats": [wanted["digest"] for wanted in repeats] or None,
        }
        record = job_record(spec, origin, to_json(self.form), now)
        return {"job": job, "record": record, "repeats": repeats, "content": content, "sender": self.sender}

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
