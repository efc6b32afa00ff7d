"""A post's job options, from its query string."""

from pydantic import ValidationError
from starlette.requests import Request

from passoff.model.options import NO_OPTIONS, JobOptions, bad_options
from passoff_gateway.problems import Problem, bad_parameters


def read_options(request: Request, *, trusted: bool, takes_files: bool, can_sign: bool) -> JobOptions:
    if not request.scope["query_string"]:
        return NO_OPTIONS
    query = request.query_params
    given = {name: ",".join(query.getlist(name)).strip() for name in JobOptions.model_fields if name in query}
    if given and not trusted:
        detail = f"Job options need the token: {', '.join(given)}."
        raise Problem(401, detail, headers={"www-authenticate": "Bearer"})
    try:
        options = JobOptions.model_validate(given)
    except ValidationError as error:
        raise bad_parameters(bad_options(error)) from None
    if takes_files and len(options.delay or ()) > 1:
        raise bad_parameters({"delay": "The option delay must be one number, since an upload belongs to one job."})
    if options.callback and not can_sign:
        raise bad_parameters({"callback": "The option callback needs PASSOFF_WEBHOOK_SECRET to be set on the gateway."})
    return options
