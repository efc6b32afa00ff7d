"""The checkup: all that the holder of a job's id may know about the job."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired
from urllib.parse import quote

from typing_extensions import TypedDict  # Before Python 3.12, pydantic can describe only this one.

Status = Literal["queued", "scheduled", "started", "finished", "failed", "canceled", "skipped"]

ENDS = frozenset({"finished", "failed", "canceled", "skipped"})

UNEXPECTED = "Something went wrong on our side, and the job could not be finished."
"""All that a visitor is told of a failure whose cause is for the developer."""


class FieldError(TypedDict):
    pointer: str
    detail: str
    parameter: NotRequired[str]


class JobError(TypedDict):
    message: str
    errors: NotRequired[list[FieldError]]


class Checkup(TypedDict):
    id: str
    function: str
    status: Status
    current_step: int
    total_steps: int | None
    percent: int | None
    message: str | None
    data: dict[str, Any]
    waiting: str | None
    position: int | None
    eta_seconds: int | None
    attempt: int
    queued_at: str
    updated_at: str
    result: Any
    error: JobError | None
    undo: NotRequired[Literal["running", "done", "failed"]]
    cancelable: NotRequired[bool]
    redirect: NotRequired[str]
    ids: NotRequired[list[str]]


class JobRow(Checkup):
    """A job in a list: its checkup without the result and the data, and what only an operator sees."""

    owner: str | None
    duration_seconds: float | None
    """From its first start to its end, or until now."""
    exception: str | None


def pointer(path: Sequence[str | int]) -> str:
    """A JSON Pointer in its URI fragment form (RFC 6901)."""
    return "#" + "".join("/" + quote(str(part).replace("~", "~0").replace("/", "~1")) for part in path)
