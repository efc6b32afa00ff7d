"""A refusal, in words that are safe to show to anyone."""

from collections.abc import Callable, Mapping, Sequence
from math import ceil

from passoff.model.checkup import FieldError
from passoff.model.messages import _
from passoff.store import Refused, StoreAway
from passoff.store.errors import FilesAway, HistoryAway

NO_FUNCTION = _("There is no function with this name.")


class Problem(Exception):
    def __init__(
        self,
        status: int,
        detail: str,
        *,
        errors: Sequence[FieldError] = (),
        headers: Mapping[str, str] | None = None,
        for_visitors: str | None = None,
    ) -> None:
        """`for_visitors` takes the place of a `detail` that is for the operator, on a page and in `/passoff.js`."""
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.for_visitors = for_visitors or detail
        self.errors = errors
        self.headers = headers or {}


def bad_parameters(sentences: dict[str, str]) -> Problem:
    errors: list[FieldError] = [{"pointer": "#", "parameter": name, "detail": text} for name, text in sentences.items()]
    return Problem(422, " ".join(sentences.values()), errors=errors)


_OVER_BUDGET: dict[str, Callable[[str], str]] = {
    "rate": lambda wait: _("Too many posts have come from your address. Try again in {wait}.", wait=wait),
    "jobs": lambda wait: _("Too many jobs from your address have yet to finish. Try again once some have."),
    "bytes": lambda wait: _("Too much data has come from your address lately. Try again in {wait}.", wait=wait),
}
_AWAY = _("The service cannot reach its job store. Try again in a moment.")
_CONFLICTS = {
    "form": "This job's form cannot be read.",
    "secrets": "This job's form had secrets, which have been erased. Post it anew.",
    "closing": "This job's undo or cleanup is still running. Try again once that is done.",
}


def from_store(cause: StoreAway | Refused) -> Problem:
    if isinstance(cause, Refused):
        if cause.reason == "key":
            return Problem(422, "This Idempotency-Key was already used for other content. Use a new key.")
        if cause.reason == "removed":
            return Problem(404, NO_FUNCTION)
        if cause.reason in _CONFLICTS:
            return Problem(409, _CONFLICTS[cause.reason])
        if cause.reason in _OVER_BUDGET:
            wait = max(1, ceil(cause.wait))
            in_words = _("{seconds} s", seconds=wait) if wait < 7200 else _("{hours} h", hours=ceil(wait / 3600))
            detail = _OVER_BUDGET[cause.reason](in_words)
            return Problem(429, detail, headers={"retry-after": str(wait)})
        if cause.reason == "disk":
            detail = _("The service has no room for uploads just now. Try again in a little while.")
        else:
            detail = _("The service has too much work to take more just now. Try again in a little while.")
        return Problem(503, detail, headers={"retry-after": "30"})
    if isinstance(cause, FilesAway | HistoryAway):
        return Problem(503, str(cause), headers={"retry-after": "5"}, for_visitors=_AWAY)
    return Problem(503, _AWAY, headers={"retry-after": "2"})
