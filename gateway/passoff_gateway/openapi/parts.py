"""The schemas and replies that many operations share."""

from typing import Any, NotRequired

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from passoff.model.checkup import Checkup, FieldError
from passoff.store.attention import Report
from passoff.store.details import JobLog
from passoff.store.listing import JobPage

Json = dict[str, Any]

COMPONENTS = "#/components/schemas/"
TOKEN: list[Json] = [{"token": []}]
TOKEN_OPTIONAL: list[Json] = [{}, *TOKEN]


class Problem(TypedDict):
    """RFC 9457. A caller that accepts text/html gets a page in its place."""

    type: str
    title: str
    status: int
    detail: str
    errors: NotRequired[list[FieldError]]


class Deleted(TypedDict):
    """`closing` counts the jobs that were left, since their undo or cleanup was still running."""

    deleted: int
    closing: int


_PROBLEMS = {
    400: "The body is malformed.",
    401: "The token is needed.",
    403: "A browser sent this from a site that is not in PASSOFF_ORIGINS.",
    404: "There is no such thing, or it is no longer kept.",
    409: "The job's state does not allow this.",
    410: "The wait has timed out, or its job has ended.",
    413: "The body is too large.",
    415: "The body's type, charset or encoding is not supported.",
    422: "A field or a parameter is wrong, or the Idempotency-Key was used for other content.",
    429: "This address is over one of its budgets, or has sent too many wrong tokens.",
    503: "Redis or the history is away, or there is no room.",
}
_RETRY_AFTER = {"Retry-After": {"description": "Seconds to wait.", "required": True, "schema": {"type": "integer"}}}

_REPLIES: TypeAdapter[Any] = TypeAdapter(Checkup | Problem | JobLog | Report | JobPage | Deleted)
SCHEMAS: Json = _REPLIES.json_schema(ref_template=COMPONENTS + "{model}")["$defs"]


def ref(name: str) -> Json:
    return {"$ref": COMPONENTS + name}


def reply(description: str, schema: Json, media_type: str = "application/json") -> Json:
    return {"description": description, "content": {media_type: {"schema": schema}}}


def problems(*statuses: int) -> Json:
    return {
        str(status): reply(_PROBLEMS[status], ref("Problem"), "application/problem+json")
        | ({"headers": _RETRY_AFTER} if status in (429, 503) else {})
        for status in statuses
    }


def parameter(name: str, place: str, description: str, schema: Json) -> Json:
    return {"name": name, "in": place, "required": place == "path", "description": description, "schema": schema}
