"""A refusal, in words that are safe to show to anyone."""

from collections.abc import Mapping, Sequence
from math import ceil

from passoff.model.checkup import FieldError
from passoff.store import Refused, StoreAway
from passoff.store.errors import FilesAway


class Problem(Exception):
    def __init__(
        self, status: int, detail: str, *, errors: Sequence[FieldError] = (), headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.errors = errors
        self.headers = headers or {}


def from_store(cause: StoreAway | Refused) -> Problem:
    if isinstance(cause, Refused):
        if cause.reason == "key":
            return Problem(422, "This Idempotency-Key was already used for other content. Use a new key.")
        if cause.reason == "removed":
            return Problem(404, "There is no function with this name.")
        if cause.reason == "form":
            return Problem(409, "This job's form cannot be read.")
        if cause.reason == "rate":
            wait = max(1, ceil(cause.wait))
            detail = f"Too many posts have come from your address. Try again in {wait} s."
            return Problem(429, detail, headers={"retry-after": str(wait)})
        detail = "The service has too much work to take more just now. Try again in a little while."
        return Problem(503, detail, headers={"retry-after": "30"})
    if isinstance(cause, FilesAway):
        return Problem(503, str(cause), headers={"retry-after": "5"})
    return Problem(503, "The service cannot reach its job store. Try again in a moment.", headers={"retry-after": "2"})
