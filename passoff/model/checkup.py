"""The checkup: all that the holder of a job's id may know about the job."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, cast
from urllib.parse import quote

from pydantic_core import from_json, to_json
from typing_extensions import TypedDict  # Before Python 3.12, pydantic can describe only this one.

from passoff.model.messages import Message, _

Status = Literal["queued", "scheduled", "started", "finished", "failed", "canceled", "skipped"]

ENDS = frozenset({"finished", "failed", "canceled", "skipped"})

UNEXPECTED = _("Something went wrong on our side, and the job could not be finished.")
"""All that a visitor is told of a failure whose cause is for the developer."""
FORM_REFUSED = _("Some fields need another look.")


class FieldError(TypedDict):
    pointer: str
    detail: str
    parameter: NotRequired[str]


class JobError(TypedDict):
    message: str
    errors: NotRequired[list[FieldError]]


class Question(TypedDict):
    name: str
    url: str
    schema: dict[str, Any]
    defaults: Any
    show: Any
    errors: NotRequired[list[FieldError]]


class TextChange(TypedDict):
    """Cut the text at `at` characters, and then add `text`."""

    at: int
    text: str
    id: NotRequired[int]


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
    question: NotRequired[Question]
    text: NotRequired[TextChange]
    cancelable: NotRequired[bool]
    redirect: NotRequired[str]
    ids: NotRequired[list[str]]


class JobRow(Checkup):
    """A job in a list: its checkup without the result and the data, and what only an operator sees."""

    owner: str | None
    duration_seconds: float | None
    """From its first start to its end, or until now."""
    exception: str | None


def write_error(error: JobError) -> bytes:
    """A sentence with values in it is stored with its `source`, since no catalog has it as it reads."""

    def with_source(holder: Any, key: str) -> Any:
        text = holder[key]
        has_values = isinstance(text, Message) and text.values
        return {**holder, "source": [text.template, text.plural, text.values]} if has_values else holder

    errors = {"errors": [with_source(each, "detail") for each in error["errors"]]} if "errors" in error else {}
    return to_json(with_source(error, "message") | errors)


def read_error(stored: str | bytes) -> JobError:
    error: Any = from_json(stored)
    for holder, key in ((error, "message"), *((each, "detail") for each in error.get("errors", ()))):
        if source := holder.pop("source", None):
            holder[key] = Message(*source)
    return cast(JobError, error)


def pointer(path: Sequence[str | int]) -> str:
    """A JSON Pointer in its URI fragment form (RFC 6901)."""
    return "#" + "".join("/" + quote(str(part).replace("~", "~0").replace("/", "~1")) for part in path)
