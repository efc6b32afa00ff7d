"""The exceptions that users raise or catch, and those that steer a job."""

from passoff.model.checkup import FieldError
from passoff.model.spec import TEN_YEARS


class Fail(Exception):
    """Ends the job with no retry. The visitor sees the message."""


class WaitTimeout(Fail):
    """No signal or answer came in time."""


class CallFailed(Fail):
    """The job that `ctx.call` ran did not finish. The message is that job's own, for the visitor."""

    def __init__(self, message: str, status: str = "failed", job_id: str = "") -> None:
        super().__init__(message)
        self.status, self.job_id = status, job_id


class RetryAfter(Exception):
    """Tries again after this many seconds, without spending a retry."""

    def __init__(self, seconds: float) -> None:
        # A Retry-After header is text, and a computed wait can be just past.
        self.seconds = min(max(0.0, float(seconds)), TEN_YEARS)
        super().__init__(self.seconds)


class Interrupt(BaseException):
    """Unwinds a handler whose attempt is over. It is no `Exception`, so that `except Exception` lets it by."""


class Misuse(Exception):
    """A mistake in a handler that no retry would mend. The message says how to mend it, and holds no value."""


class ItemError(Exception):
    """Takes the place of a failed item's result in `ctx.map(..., errors="collect")`."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class ClientError(Exception):
    """The gateway refused. `status` is None if it could not be reached."""

    def __init__(self, status: int | None, detail: str, errors: list[FieldError] | None = None) -> None:
        self.status, self.detail, self.errors = status, detail, errors or []
        fields = [error for error in self.errors if error["pointer"] != "#"]
        super().__init__("\n".join([detail, *(f"{error['pointer'][2:]}: {error['detail']}" for error in fields)]))
