"""The dashboard's pages."""

import asyncio
import re
from typing import cast

from starlette.requests import Request
from starlette.responses import Response

from passoff.model.checkup import ENDS, Status
from passoff.store import listing
from passoff.store.listing import JobLog
from passoff.store.overview import overview as read_overview
from passoff.store.statistics import statistics
from passoff_gateway.admin import charts
from passoff_gateway.admin.formatting import STATUSES
from passoff_gateway.admin.masking import masked
from passoff_gateway.admin.render import ASSETS, page
from passoff_gateway.admin.timeline import timeline
from passoff_gateway.forms.shape import Shape
from passoff_gateway.gateway import Gateway
from passoff_gateway.problems import Problem
from passoff_gateway.routes.jobs import NO_RETRY, known
from passoff_gateway.routes.site import send_versioned

_REFUSALS = {
    "retry": "The job was not retried: it was no longer failed or canceled.",
    "cancel": "The job was not canceled: it had already ended.",
    **{reason: f"The job was not retried. {why}" for reason, why in NO_RETRY.items()},
}


async def overview(gateway: Gateway, request: Request) -> Response:
    connection = gateway.store.connection
    now, past = await asyncio.gather(read_overview(gateway.store), statistics(connection))
    drawn = [charts.throughput(past.minutes), charts.waiting(past.minutes)]
    return page("overview.html", now=now, charts=drawn, statuses=STATUSES)


async def jobs(gateway: Gateway, request: Request) -> Response:
    query = request.query_params
    function, status, after = query.get("function") or None, query.get("status") or None, query.get("after")
    if status and status not in STATUSES:
        raise Problem(404, f"There is no such status. A job is one of: {', '.join(STATUSES)}.")
    names = {spec.name for spec in await gateway.store.catalog.all()}
    return page(
        "jobs.html",
        found=await listing.list_jobs(gateway.store, function, cast(Status | None, status), after),
        # A function that has been removed still has its jobs, for as long as they are kept.
        functions=sorted(names | {function} if function else names),
        function=function,
        statuses=STATUSES,
        status=status,
        after=after,
        retried=_count(query.get("retried", "")),
        left=_count(query.get("left", "")),
    )


def _count(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,12}", text) else None


async def job(gateway: Gateway, request: Request) -> Response:
    connection, job_id = gateway.store.connection, request.path_params["id"]
    detail = known(await listing.detail(gateway.store, job_id))
    past = await listing.job_log(gateway.store, job_id)
    spec = await gateway.store.catalog.get(detail.checkup["function"])
    shape = gateway.form(spec).shape if spec else None
    refusal = _REFUSALS.get(request.query_params.get("refused", ""))
    # A megabyte of input or a thousand steps would hold up every other request.
    return await asyncio.to_thread(_job_page, detail, known(past), shape, connection.now(), refusal)


def _job_page(detail: listing.Detail, past: JobLog, shape: Shape | None, now: float, refusal: str | None) -> Response:
    return page(
        "job.html",
        job=detail.checkup,
        detail=detail,
        ended=detail.checkup["status"] in ENDS,
        # With no model to say which fields are secret, any of them may be.
        form=masked(detail.form, shape) if shape else None,
        timeline=timeline(detail, past["log"], now),
        log=past["log"],
        traceback=past["traceback"],
        refusal=refusal,
        no_retry=NO_RETRY.get(detail.no_retry or ""),
    )


async def asset(gateway: Gateway, request: Request) -> Response:
    return send_versioned(request, ASSETS.get(request.path_params["name"]))
