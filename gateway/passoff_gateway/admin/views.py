"""The dashboard's pages."""

import asyncio
import re
from collections.abc import Iterable

from starlette.requests import Request
from starlette.responses import Response

from passoff.model.checkup import ENDS
from passoff.model.masking import masked
from passoff.model.search import JobFilter
from passoff.model.spec import FunctionSpec
from passoff.store import checkups, details, listing, rq_tasks
from passoff.store.attention import report
from passoff.store.errors import HistoryAway
from passoff.store.overview import overview as read_overview
from passoff.store.statistics import periods
from passoff_gateway.admin import charts
from passoff_gateway.admin.formatting import STATUSES
from passoff_gateway.admin.render import ASSETS, page
from passoff_gateway.admin.timeline import timeline
from passoff_gateway.gateway import Gateway
from passoff_gateway.language import ENGLISH
from passoff_gateway.pages.results import Results, lay_out
from passoff_gateway.problems import Problem
from passoff_gateway.routes.downloads import send_output, send_zip
from passoff_gateway.routes.jobs import NO_RETRY, known
from passoff_gateway.routes.operator import filled_in, read_filter
from passoff_gateway.routes.site import send_versioned

_REFUSALS = {
    "retry": "The job was not retried: it was no longer failed or canceled.",
    "cancel": "The job was not canceled: it had already ended.",
    "delete": "The job was not deleted: its undo or cleanup is still running.",
    "memory": "The job was not retried: Redis has no room to take it back from the history.",
    **{reason: f"The job was not retried. {why}" for reason, why in NO_RETRY.items()},
}
_NOTICES = ("retried", "left", "full", "deleted", "closing")


async def overview(gateway: Gateway, request: Request) -> Response:
    store, span = gateway.store, charts.SPANS.get(request.query_params.get("span", ""), charts.SPANS["hour"])
    now, past, failures = await asyncio.gather(
        read_overview(store), periods(store.connection, span.seconds, span.bars), listing.failure_groups(store, None, 5)
    )
    return page(
        "overview.html",
        now=await report(store, now),
        failures=failures,
        charts=[charts.throughput(past, span), charts.waiting(past, span)],
        spans=charts.SPANS,
        span=span,
        statuses=STATUSES,
    )


async def tasks(gateway: Gateway, request: Request) -> Response:
    return page("tasks.html", queues=await rq_tasks.queues(gateway.store))


async def failures(gateway: Gateway, request: Request) -> Response:
    groups = await listing.failure_groups(gateway.store, None, 100)
    return page("failures.html", failures=groups, is_whole=bool(gateway.store.history.id))


async def jobs(gateway: Gateway, request: Request) -> Response:
    store, query = gateway.store, request.query_params
    if (query.get("status") or STATUSES[0]) not in STATUSES:
        raise Problem(404, f"There is no such status. A job is one of: {', '.join(STATUSES)}.")
    names = {function["name"] for function in (await read_overview(store))["functions"]}
    form = {"functions": sorted(names | {query.get("function", "")} - {""}), "statuses": STATUSES}
    try:
        wanted, given = filter_in(request)
    except Problem as problem:
        return page("jobs.html", 422, problem=problem.detail, given=dict(query), **form)
    try:
        found, is_partial = await listing.list_jobs(store, wanted, query.get("after")), False
    except HistoryAway:
        found, is_partial = await listing.list_jobs(store, wanted, query.get("after"), redis_only=True), True
    return page(
        "jobs.html",
        problem=None,
        found=found,
        is_partial=is_partial,
        given=given,
        # A search of Redis reads every job there, which is too much to do again and again.
        is_live=wanted.is_by_place or bool(store.history.id and wanted.status in ENDS),
        after=query.get("after"),
        notices=_counts(request, _NOTICES),
        **form,
    )


def filter_in(request: Request) -> tuple[JobFilter, dict[str, str]]:
    """Also as it was typed."""
    given = filled_in(request, "after", *_NOTICES)
    return read_filter(given), dict(given)


def _counts(request: Request, names: Iterable[str]) -> dict[str, int]:
    query = request.query_params
    return {name: int(query[name]) for name in names if re.fullmatch("[0-9]{1,12}", query.get(name, ""))}


async def job(gateway: Gateway, request: Request) -> Response:
    detail = known(await details.detail(gateway.store, request.path_params["id"]))
    spec = await gateway.store.catalog.get(detail.checkup["function"])
    refusal = _REFUSALS.get(request.query_params.get("refused", ""))
    # The sign-in opens nothing outside /admin, and the job may need the token.
    results = await lay_out(gateway.store, detail.facts, detail.checkup, ENGLISH, request.query_params, "/admin")
    # A megabyte of input or a thousand steps would hold up every other request.
    return await asyncio.to_thread(_job_page, detail, spec, results, gateway.store.connection.now(), refusal)


def _job_page(
    detail: details.Detail, spec: FunctionSpec | None, results: Results, now: float, refusal: str | None
) -> Response:
    return page(
        "job.html",
        job=detail.checkup,
        detail=detail,
        caller=(called := checkups.config_in(detail.facts).get("caller")) and called["ids"][0],
        ended=detail.checkup["status"] in ENDS,
        # With no model to say which fields are secret, any of them may be.
        form=masked(detail.form, spec.form) if spec else None,
        timeline=timeline(detail, detail.past["log"], now),
        log=detail.past["log"],
        traceback=detail.past["traceback"],
        refusal=refusal,
        results=results,
        no_retry=NO_RETRY.get(detail.no_retry or ""),
    )


async def download(gateway: Gateway, request: Request) -> Response:
    facts = known(await checkups.find_facts(gateway.store, request.path_params["id"], brief=True))
    return await send_output(gateway.store, request, facts)


async def download_all(gateway: Gateway, request: Request) -> Response:
    return await send_zip(gateway.store, known(await checkups.find_facts(gateway.store, request.path_params["id"])))


async def asset(gateway: Gateway, request: Request) -> Response:
    return send_versioned(request, ASSETS.get(request.path_params["name"]))
