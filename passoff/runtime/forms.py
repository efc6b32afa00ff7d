"""A job's form, as its handler gets it."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from passoff.errors import Misuse
from passoff.model.checkup import FORM_REFUSED
from passoff.model.field_errors import first_of_each_field, violations
from passoff.runtime import values
from passoff.runtime.journal import Journal
from passoff.store.operation import Action


def keep_defaults(form: Any, journal: Journal, of: str = "") -> None:
    """A default such as `uuid4` or `datetime.now` is made once for the job, and not once for each attempt."""
    if not isinstance(form, BaseModel):
        return
    for name, field in type(form).__pydantic_fields__.items():
        if field.default_factory in (None, list, dict, set) or name in form.model_fields_set:
            continue
        what, shape = f"The default of {name}", values.shape_of(field.annotation, type(form).__module__)
        # One that cannot be stored is made again, and a step that gets it says so.
        with suppress(Misuse):
            if stored := journal.stored.get(f"default:{of}{name}"):
                vars(form)[name] = values.restore(what, shape, stored)
            elif journal.usage.fits_inline(len(raw := values.round_trip(what, shape, getattr(form, name))[0])):
                journal.put(f"default:{of}{name}", raw)


def refusal(form: TypeAdapter[Any], invalid: ValidationError, journal: Journal) -> Action[object]:
    errors = first_of_each_field(violations(invalid, form.core_schema))
    # Pydantic's own text would put the posted values in the traceback.
    lines = ["The form was refused.", *(f"{error['pointer']}: {error['detail']}" for error in errors)]
    return journal.failure({"message": FORM_REFUSED, "errors": errors}, "\n".join(lines))
