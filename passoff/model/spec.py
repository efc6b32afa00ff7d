"""What a worker publishes about a function, which is all that the gateway knows of it."""

import re
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from passoff.model.languages import language_code
from passoff.model.places import Place

TEN_YEARS = 10 * 365 * 86400

MAX_BODY = 1024 * 1024
MAX_BODY_WITH_UPLOAD = 100 * MAX_BODY

QueueName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}$")]
Seconds = Annotated[float, Field(gt=0, le=TEN_YEARS)]
Priority = Annotated[int, Field(ge=0, le=9)]


def _as_bytes(size: object) -> object:
    """As Docker writes sizes, in which `512m` is 512 MiB."""
    found = re.fullmatch(r"\s*([0-9.]+)\s*([kmg])i?b?\s*", size.lower()) if isinstance(size, str) else None
    return int(float(found[1]) * 1024 ** (" kmg".index(found[2]))) if found else size


def _in_order(replicas: tuple[int, int]) -> tuple[int, int]:
    if not 0 <= replicas[0] <= replicas[1] or not 1 <= replicas[1] <= 1000:
        raise ValueError("it is (fewest, most), with most from 1 to 1000")
    return replicas


class FunctionSpec(BaseModel):
    """One entry of the catalog. The options are those of `@function`."""

    model_config = ConfigDict(frozen=True)

    name: QueueName
    folder: str = ""
    description: str = ""
    form_schema: dict[str, Any]
    result_schema: dict[str, Any] | None = None
    reports: bool = False
    """Its worker has somewhere to report a crash or a timeout."""

    public: bool = False
    title: str | None = None
    language: Annotated[str, AfterValidator(language_code)] | None = None
    raw: bool = False
    steps: Annotated[int, Field(ge=1)] | None = None
    retries: Annotated[int, Field(ge=0)] = 0
    timeout: Seconds = 3600
    queue: QueueName
    priority: Priority = 5
    expires: Seconds | None = None
    ignorable: bool = False
    concurrency: Annotated[int, Field(ge=1)] | None = None
    per_owner: Annotated[int, Field(ge=1)] | None = None
    cron: str | None = None
    timezone: str = "UTC"
    isolate: bool = False
    cancelable: bool = True
    on_end: bool = False
    dedupe: Seconds | None = None
    redirect: Annotated[str, Field(pattern=r"^(https?://[^/\s]|/[^/\\\s]|/$)[^\s]*$")] | None = None
    keep: Seconds = 7 * 86400
    max_body: Annotated[int, Field(ge=1)] = MAX_BODY
    memory: Annotated[int, BeforeValidator(_as_bytes), Field(ge=64 * 1024 * 1024)] | None = None
    cpus: Annotated[float, Field(ge=0.01, le=1024)] | None = None
    replicas: Annotated[tuple[int, int], AfterValidator(_in_order)] = (0, 4)
    slots: Annotated[int, Field(ge=1)] = 8

    @cached_property
    def form(self) -> Place:
        return Place.of(self.form_schema)

    def takes_files(self) -> bool:
        return _has_upload(self.form_schema)


def _has_upload(schema: object) -> bool:
    if isinstance(schema, dict):
        return schema.get("x-upload") is True or any(map(_has_upload, schema.values()))
    return isinstance(schema, list) and any(map(_has_upload, schema))
