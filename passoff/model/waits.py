"""What a job waits for from outside: a signal, the answer to a question, or the end of a job that it has called."""

import hashlib
from typing import Any, Literal, NotRequired, Required, TypedDict

Kind = Literal["signal", "question", "call"]

DEFAULT_TIMEOUT = 7 * 86400
MOST_OPEN = 100
DEEPEST_CALL = 10


class OpenWait(TypedDict, total=False):
    """In `JobState.waits`, by its key."""

    kind: Required[Kind]
    due: Required[int]
    child: str
    is_pending: bool
    """Something has come that the handler has yet to judge."""
    is_news: bool
    """And it has yet to be woken for that."""


class Caller(TypedDict):
    """In the config of a job that `ctx.call` made."""

    uid: str
    key: str
    ids: list[str]
    """Of its caller, that one's caller, and so on."""


class Posted(TypedDict):
    """A signal or an answer as it is kept. `config` names its files, as a job's does for its form."""

    form: Any
    config: dict[str, Any]
    readings: NotRequired[Any]


class Prompt(TypedDict):
    """All that a gateway needs in order to draw a wait's form, and to read a post to it."""

    name: str
    schema: dict[str, Any]
    max_body: int
    defaults: Any
    show: Any
    error: NotRequired[str]
    """Why the model refused the latest post, as `write_error` stores it."""
    refused: NotRequired[Posted]


def key_of(name: str, *, is_a_call: bool = False) -> str:
    """No signal can pass for the end of a call."""
    return "call-" * is_a_call + hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:16]


def answer_path(job_id: str, key: str) -> str:
    return f"/jobs/{job_id}/answers/{key}"
