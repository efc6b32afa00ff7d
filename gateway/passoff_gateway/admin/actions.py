"""What the dashboard's buttons do. Each leads back to a page, so that a reload repeats nothing."""

from functools import partial

from pydantic import TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from passoff.model.spec import QueueName
from passoff.store import Refused, control
from passoff.store.again import again as post_again
from passoff_gateway.admin.formatting import jobs_url
from passoff_gateway.admin.render import see
from passoff_gateway.gateway import Gateway
from passoff_gateway.problems import Problem
from passoff_gateway.routes.jobs import Change, is_forced, known

_QUEUE_NAME = TypeAdapter[str](QueueName)


async def retry(gateway: Gateway, request: Request) -> Response:
    return await _change(gateway, request, partial(control.retry, force=is_forced(request)), "retry")


async def again(gateway: Gateway, request: Request) -> Response:
    return see(f"/admin/jobs/{known(await post_again(gateway.store, request.path_params['id']))['id']}")


async def close_again(gateway: Gateway, request: Request) -> Response:
    return await _change(gateway, request, control.close_again, "")


async def dismiss(gateway: Gateway, request: Request) -> Response:
    return await _change(gateway, request, control.dismiss, "")


async def cancel(gateway: Gateway, request: Request) -> Response:
    return await _change(gateway, request, control.cancel, "cancel")


async def _change(gateway: Gateway, request: Request, change: Change, name: str) -> Response:
    job_id = request.path_params["id"]
    try:
        known(await change(gateway.store, job_id))
    except Refused as refused:
        return see(f"/admin/jobs/{job_id}?refused={name if refused.reason == 'state' else refused.reason}")
    return see(f"/admin/jobs/{job_id}")


async def retry_failed(gateway: Gateway, request: Request) -> Response:
    function = request.query_params.get("function") or None
    done = await control.retry_failed(gateway.store, function)
    left = str(done.refused) if done.refused else ""
    return see(jobs_url(function, "failed", retried=str(done.resumed), left=left))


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
