"""What the dashboard's buttons do. Each leads back to a page, so that a reload repeats nothing."""

from pydantic import TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from passoff.model.spec import QueueName
from passoff.store import Refused, control
from passoff_gateway.admin.formatting import jobs_url
from passoff_gateway.admin.render import see
from passoff_gateway.gateway import Gateway
from passoff_gateway.problems import Problem
from passoff_gateway.routes.jobs import Change, known

_QUEUE_NAME = TypeAdapter[str](QueueName)


async def retry(gateway: Gateway, request: Request) -> Response:
    return await _change(gateway, request, control.retry, "retry")


async def cancel(gateway: Gateway, request: Request) -> Response:
    return await _change(gateway, request, control.cancel, "cancel")


async def _change(gateway: Gateway, request: Request, change: Change, name: str) -> Response:
    job_id = request.path_params["id"]
    try:
        known(await change(gateway.store, job_id))
    except Refused:
        return see(f"/admin/jobs/{job_id}?refused={name}")
    return see(f"/admin/jobs/{job_id}")


async def retry_failed(gateway: Gateway, request: Request) -> Response:
    function = request.query_params.get("function") or None
    done = await control.retry_failed(gateway.store, function)
    return see(
        jobs_url(function, "failed", retried=str(done.resumed), **{"left": str(done.refused)} if done.refused else {})
    )


async def pause(gateway: Gateway, request: Request) -> Response:
    return await _set_paused(gateway, request, paused=True)


async def resume(gateway: Gateway, request: Request) -> Response:
    return await _set_paused(gateway, request, paused=False)


async def _set_paused(gateway: Gateway, request: Request, *, paused: bool) -> Response:
    try:
        queue = _QUEUE_NAME.validate_python(request.path_params["name"])
    except ValidationError:
        raise Problem(404, "No queue can have this name.") from None
    await gateway.store.call(control.set_paused(queue, paused))
    return see("/admin#queues")
