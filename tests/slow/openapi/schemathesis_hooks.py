"""Keeps generated requests within the rules that OpenAPI can state only in words. Every check stays on."""

import secrets
from datetime import UTC, datetime, timedelta

import schemathesis
from hypothesis import strategies

# `format: email` allows reserved domains such as .test, which pydantic's EmailStr refuses.
schemathesis.openapi.format("email", strategies.emails(domains=strategies.just("example.com")))


@schemathesis.hook
def before_call(context, case, kwargs):
    # A key may not be used again for other content.
    if (case.headers or {}).get("Idempotency-Key"):
        case.headers["Idempotency-Key"] = secrets.token_hex(8)
    # `at` must be within ten years, and excludes `delay`. A malformed one is left, to be refused.
    if is_time((case.query or {}).get("at")):
        if "delay" in case.query:
            del case.query["at"]
        else:
            case.query["at"] = (datetime.now(UTC) + timedelta(days=1)).isoformat()


def is_time(value):
    try:
        return datetime.fromisoformat(value).tzinfo is not None
    except (TypeError, ValueError):
        return False
