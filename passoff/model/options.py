"""What the sender of one job can choose, over its function's defaults."""

import re
import time
from datetime import datetime
from typing import Annotated, Self
from uuid import UUID

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    ValidationError,
    model_validator,
)

from passoff.model.spec import TEN_YEARS, Priority, QueueName, Seconds

MAX_FORKS = 1000
MAX_DELAYS = 100


def _as_list(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int | float) else value


def as_iso_time(value: object) -> object:
    """A `+` that was not escaped in a query string arrives as a space. Pydantic would read a number as a Unix time."""
    if not isinstance(value, str):
        return value
    if value[4:5] != "-":
        raise ValueError("not ISO 8601")
    text = re.sub(" ?UTC$", "Z", value.strip())
    return text[:11] + text[11:].replace(" ", "+")


def _within_ten_years(at: datetime) -> datetime:
    if abs(at.timestamp() - time.time()) > TEN_YEARS:
        raise ValueError("too far off")
    return at


Time = Annotated[AwareDatetime, AfterValidator(_within_ten_years)]
Owner = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$", coerce_numbers_to_str=True)]
Delays = Annotated[list[Annotated[float, Field(ge=0, le=TEN_YEARS)]], Field(min_length=1, max_length=MAX_DELAYS)]


class JobOptions(BaseModel):
    """Each field's description finishes the sentence "It must be …"."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    priority: Priority | None = Field(default=None, description="a whole number from 0 (first) to 9 (last)")
    queue: QueueName | None = Field(default=None, description="a name of up to 100 letters, digits, _ and -")
    delay: Annotated[Delays | None, BeforeValidator(_as_list)] = Field(
        default=None, description=f"seconds from 0 up, or up to {MAX_DELAYS} such numbers with commas between them"
    )
    at: Annotated[Time | None, BeforeValidator(as_iso_time)] = Field(
        default=None,
        description="a time like 2027-01-31T09:30:00Z, with its offset, within ten years and without delay",
    )
    expires: Seconds | None = Field(default=None, description="a number of seconds above 0")
    ignorable: bool | None = Field(default=None, description="true or false")
    forks: int | None = Field(default=None, ge=1, le=MAX_FORKS, description=f"a whole number from 1 to {MAX_FORKS}")
    callback: HttpUrl | None = Field(default=None, description="an http or https URL")
    owner: Owner | None = Field(default=None, description="text of 1 to 200 characters, such as a user's id")

    @model_validator(mode="after")
    def _one_way_to_wait(self) -> Self:
        if self.at and self.delay:
            raise ValueError("at")
        return self


NO_OPTIONS = JobOptions()


def bad_options(error: ValidationError) -> dict[str, str]:
    """A sentence for each option that was refused."""
    names = (str(problem["loc"][0]) if problem["loc"] else "at" for problem in error.errors())
    fields = JobOptions.model_fields
    return {
        name: f"The option {name} must be {fields[name].description}."
        if name in fields
        else f"There is no option {name}. The options are {', '.join(fields)}."
        for name in names
    }


def owner_name(given: object) -> str:
    """The text of any other object could be the same for two users."""
    if isinstance(given, bool) or not isinstance(given, str | int | UUID):
        raise TypeError(f"An owner is a user's id: a str, an int or a UUID, and not a {type(given).__name__}.")
    return str(JobOptions(owner=str(given)).owner)
