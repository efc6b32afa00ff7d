"""What a search asks for, and what it can know of a job."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from passoff.model.checkup import Status
from passoff.model.options import Owner, as_iso_time
from passoff.model.spec import QueueName
from passoff.model.times import millis

SPARE_BITS = 21
"""A job's position in the history is when it ended, in milliseconds, followed by so many bits that set it apart."""

_ID_PREFIX = re.compile("[A-Za-z0-9_-]+")
_SHORTEST_PREFIX = 8
_FAR_FUTURE = 2**42 - 1
_LINK = re.compile(r"\S*/(?:jobs|checkup)/([A-Za-z0-9_-]+)(?:[/?#]\S*)?")
_PLAIN: dict[int, str | None] = dict.fromkeys([*range(0x300, 0x370), 0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])
_PLAIN |= dict.fromkeys((0x2018, 0x2019), "'") | dict.fromkeys((0x201C, 0x201D, 0x201E), '"')
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    return _UNSTORABLE.sub(" ", text)


def searchable(text: str) -> str:
    """Both sides of a search go through this. Case, Latin accents and the style of quotes do not count."""
    if text.isascii():
        return storable(text).lower()
    plain = unicodedata.normalize("NFD", storable(text).casefold()).translate(_PLAIN)
    return unicodedata.normalize("NFC", plain)


def _as_typed(text: str) -> str:
    """A job's link stands for its id."""
    if _UNSTORABLE.search(text) or not searchable(text).strip():
        raise ValueError("Not text.")
    return link[1] if (link := _LINK.fullmatch(text)) else text


@dataclass(slots=True)
class Summary:
    id: str
    function: str
    status: Status
    changed: int
    """When its status last changed, in milliseconds."""
    owner: str | None
    failure: str | None
    """For a failed job: its exception, less the parts that vary from job to job."""
    text: str
    """Searchable."""


@dataclass(slots=True)
class Entry:
    """A job as it goes into the history."""

    summary: Summary
    expires: int
    files: str | None
    """Its uid, if it has any files."""
    head: bytes
    body: bytes | None
    repeats: list[tuple[str, str, int]]
    is_stock: bool


class Turn(NamedTuple):
    """A gateway's right to write to the history once."""

    history: str
    fence: int
    confirmed: int
    """The fence of the latest write that Redis knows of."""


def _in_utc(at: datetime) -> datetime:
    return at if at.tzinfo else at.replace(tzinfo=UTC)


_Time = Annotated[datetime | None, BeforeValidator(as_iso_time), AfterValidator(lambda at: at and _in_utc(at))]
_TIME = "a date or a time, like 2027-01-31 or 2027-01-31T09:30:00Z, which is in UTC unless it has an offset"


class JobFilter(BaseModel):
    """A job must meet all that is given. Each field's description finishes the sentence "It must be …"."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    function: QueueName | None = Field(default=None, description="a function's name")
    status: Status | None = Field(
        default=None, description="one of queued, scheduled, started, finished, failed, canceled and skipped"
    )
    owner: Owner | None = Field(default=None, description="text of 1 to 200 characters")
    q: Annotated[str, Field(max_length=300), AfterValidator(_as_typed)] | None = Field(
        default=None, description="text of 1 to 300 characters"
    )
    failure: str | None = Field(default=None, min_length=1, max_length=300, description="the name of a failure group")
    since: _Time = Field(default=None, description=_TIME)
    until: _Time = Field(default=None, description=_TIME)

    @cached_property
    def words(self) -> list[str]:
        """Each must be somewhere in the job's text. What is in double quotes is one word."""
        found = re.findall(r'"([^"]*[^"\s][^"]*)"|(\S+)', searchable(self.q or ""))
        # A pasted address often comes with what stood around it.
        words = (
            " ".join(quoted.split()) or plain.strip("<>()[],;").removeprefix("mailto:").rstrip(".") or plain
            for quoted, plain in found
        )
        return list(dict.fromkeys(words))

    @cached_property
    def ids(self) -> tuple[str, str] | None:
        """The first and last id that `q` could name."""
        if not (self.q and _ID_PREFIX.fullmatch(self.q)):
            return None
        return self.q, self.q + "~" * (len(self.q) >= _SHORTEST_PREFIX)

    @cached_property
    def period(self) -> tuple[int, int]:
        """In milliseconds, without its end."""
        since, until = (
            min(max(millis(at.timestamp()), 0), _FAR_FUTURE) if at else default
            for at, default in ((self.since, 0), (self.until, _FAR_FUTURE))
        )
        return since, until

    @property
    def is_empty(self) -> bool:
        return not any(vars(self).get(name) for name in JobFilter.model_fields)

    @property
    def is_by_place(self) -> bool:
        """Whether RQ's lists and registries alone can answer it."""
        return not (self.owner or self.q or self.failure or self.since or self.until)

    def matches(self, job: Summary) -> bool:
        """`history/search.py` asks the same in SQL."""
        return (
            all(
                getattr(self, name) in (None, getattr(job, name)) for name in ("function", "status", "owner", "failure")
            )
            and self.period[0] <= job.changed < self.period[1]
            and (
                all(word in job.text for word in self.words) or bool(self.ids and self.ids[0] <= job.id <= self.ids[1])
            )
        )


def bad_filters(error: ValidationError) -> dict[str, str]:
    """A sentence for each filter that was refused."""
    fields = JobFilter.model_fields
    return {
        name: f"The filter {name} must be {fields[name].description}."
        if name in fields
        else f"There is no filter {name}. The filters are {', '.join(fields)}."
        for name in (str(problem["loc"][0]) for problem in error.errors())
    }
