"""A job's form, as its handler gets it."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from passoff.errors import Misuse
from passoff.model.checkup import FieldError, JobError, pointer
from passoff.runtime import values
from passoff.runtime.failures import printable
from passoff.runtime.journal import Journal
from passoff.store.operation import Action

_LONGEST_ERROR = 500


def keep_defaults(form: Any, journal: Journal) -> None:
    """A default such as `uuid4` or `datetime.now` is made once for the job, and not once for each attempt."""
    if not isinstance(form, BaseModel):
        return
    for name, field in type(form).__pydantic_fields__.items():
        if field.default_factory in (None, list, dict, set) or name in form.model_fields_set:
            continue
        what, shape = f"The default of {name}", values.shape_of(field.annotation, type(form).__module__)
        # One that cannot be stored is made again, and a step that gets it says so.
        with suppress(Misuse):
            if stored := journal.stored.get(f"default:{name}"):
                vars(form)[name] = values.restore(what, shape, stored)
            elif journal.usage.fits_inline(len(raw := values.round_trip(what, shape, getattr(form, name))[0])):
                journal.put(f"default:{name}", raw)


def refusal(invalid: ValidationError, journal: Journal) -> Action[object]:
    errors = _field_errors(invalid)
    # Pydantic's own text would put the posted values in the traceback.
    lines = ["The form was refused.", *(f"{error['pointer']}: {error['detail']}" for error in errors)]
    job_error: JobError = {"message": "Some fields need another look.", "errors": errors}
    return journal.failure(job_error, "\n".join(lines))


def _field_errors(invalid: ValidationError) -> list[FieldError]:
    """A key or a message may quote a posted value of any length."""
    return [
        {
            "pointer": pointer([part[:_LONGEST_ERROR] if isinstance(part, str) else part for part in found["loc"]]),
            "detail": printable(
                found["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")[:_LONGEST_ERROR]
            ),
        }
        for found in invalid.errors()[:100]
    ]
