"""What the command line and programs ask as an operator."""

from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response

from passoff.model.checkup import JobRow
from passoff.model.search import JobFilter, bad_filters
from passoff.store import deleting, listing
from passoff.store.attention import report
from passoff.store.details import job_log
from passoff.store.overview import overview
from passoff_gateway.gateway import Gateway
from passoff_gateway.problems import Problem, bad_parameters
from passoff_gateway.replies import json_reply
from passoff_gateway.routes.jobs import known

MOST_LISTED = 500


async def status(gateway: Gateway, request: Request) -> Response:
    gateway.require_token(request)
    return json_reply(await report(gateway.store, await overview(gateway.store)))


async def log(gateway: Gateway, request: Request) -> Response:
    gateway.require_token(request)
    return json_reply(known(await job_log(gateway.store, request.path_params["id"])))


async def jobs(gateway: Gateway, request: Request) -> Response:
    owner = None if request.method == "DELETE" or gateway.has_token(request) else await gateway.owners.of(request)
    if not owner:
        gateway.require_token(request)
    query = request.query_params
    if request.method == "DELETE":
        # A filter that is blank by mistake must not widen a deletion.
        done = await deleting.delete_matching(gateway.store, narrow(read_filter(query.multi_items())))
        return json_reply(done._asdict())
    limit = query.get("limit") or "50"
    if not (limit.isascii() and limit.isdigit() and len(limit) < 9 and 1 <= int(limit) <= MOST_LISTED):
        raise bad_parameters({"limit": f"The parameter limit must be a whole number from 1 to {MOST_LISTED}."})
    given = filled_in(request, "after", "limit", "ticket", *(("owner", "failure") if owner else ()))
    # As it is: a filter would be trimmed, and so could name another owner.
    wanted = read_filter(given).model_copy(update={"owner": owner.name} if owner else {})
    page = await listing.list_jobs(gateway.store, wanted, query.get("after"), int(limit))
    if owner:
        page["jobs"] = [_for_its_owner(gateway, row) for row in page["jobs"] if row["owner"] == owner.name]
    return json_reply(page)


def _for_its_owner(gateway: Gateway, row: JobRow) -> Any:
    language = gateway.languages.of(gateway.store.catalog.last_read.get(row["function"]))
    return {**language.checkup(row), "exception": None}


async def delete(gateway: Gateway, request: Request) -> Response:
    gateway.require_token(request)
    known(await deleting.delete_job(gateway.store, request.path_params["id"]) or None)
    return json_reply(deleting.Deleted(1, 0)._asdict())


def filled_in(request: Request, *others: str) -> list[tuple[str, str]]:
    """The query's parameters, but for the blank ones and for `others`."""
    return [(name, text) for name, text in request.query_params.multi_items() if text.strip() and name not in others]


def read_filter(parameters: Iterable[tuple[str, str]]) -> JobFilter:
    given: dict[str, str] = {}
    for name, text in parameters:
        if given.setdefault(name, text.strip()) != text.strip():
            raise bad_parameters({name: f"Give the filter {name} once."})
    try:
        return JobFilter.model_validate(given)
    except ValidationError as error:
        raise bad_parameters(bad_filters(error)) from None


def narrow(wanted: JobFilter) -> JobFilter:
    if wanted.is_empty:
        raise Problem(422, f"Deleting jobs needs a filter: {', '.join(JobFilter.model_fields)}.")
    return wanted
