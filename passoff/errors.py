"""The exceptions that steer a job."""

from passoff.spec import TEN_YEARS


class Fail(Exception):
    """Ends the job with no retry. The visitor sees the message."""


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
