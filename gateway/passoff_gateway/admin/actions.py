"""What the dashboard's buttons do. Each leads back to a page, so that a reload repeats nothing."""

from functools import partial

from pydantic import TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from passoff.model.spec import QueueName
from passoff.store import Refused, checkups, control, deleting, listing, signals
from passoff.store.again import again as post_again
from passoff_gateway.admin.formatting import with_query
from passoff_gateway.admin.render import page
from passoff_gateway.admin.views import filter_in
from passoff_gateway.gateway import Gateway
from passoff_gateway.problems import Problem
from passoff_gateway.replies import see
from passoff_gateway.routes.functions import accept
from passoff_gateway.routes.jobs import Change, is_forced, known
from passoff_gateway.routes.operator import narrow
from passoff_gateway.routes.signals import receive, show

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
    wanted, given = filter_in(request)
    done = await control.retry_failed(gateway.store, wanted)
    notices = {"retried": done.resumed, "left": done.refused or None, "full": int(done.is_full) or None}
    return see(with_query("/admin/jobs", given | {"status": "failed"}, **notices))


async def delete(gateway: Gateway, request: Request) -> Response:
    """A GET asks first."""
    job_id = request.path_params["id"]
    if request.method != "POST":
        job = checkups.brief_checkup(known(await checkups.find_facts(gateway.store, job_id, brief=True)))
        return page("delete.html", job=job, action=f"/admin/jobs/{job_id}/delete", back=f"/admin/jobs/{job_id}")
    try:
        known(await deleting.delete_job(gateway.store, job_id) or None)
    except Refused:
        return see(f"/admin/jobs/{job_id}?refused=delete")
    return see("/admin/jobs?deleted=1")


async def delete_matching(gateway: Gateway, request: Request) -> Response:
    wanted, given = filter_in(request)
    narrow(wanted)
    if request.method != "POST":
        found = await listing.list_jobs(gateway.store, wanted, count=1)
        action, back = with_query("/admin/delete", given), with_query("/admin/jobs", given)
        return page("delete.html", job=None, found=found, given=given, action=action, back=back)
    done = await deleting.delete_matching(gateway.store, wanted)
    return see(with_query("/admin/jobs", given, deleted=done.deleted, closing=done.closing or None))


async def run(gateway: Gateway, request: Request) -> Response:
    """Any function's form, which posts as a holder of the token."""
    spec, _owner = await gateway.function(request, trusted=True)
    action = f"/admin/run/{spec.name}"
    if request.method != "POST":
        return gateway.pages.form(spec, gateway.form(spec).shape, action)
    accepted = await accept(gateway, request, spec, None, action)
    return accepted if isinstance(accepted, Response) else see(f"/admin/jobs/{accepted['id']}")


async def answer(gateway: Gateway, request: Request) -> Response:
    """The operator answers a question, or sends a signal."""
    job_id, key = request.path_params["id"], request.path_params["key"]
    wait, action = known(await signals.find(gateway.store, job_id, key)), f"/admin/jobs/{job_id}/waits/{key}"
    if request.method == "POST":
        return await receive(gateway, request, wait, action, f"/admin/jobs/{job_id}", "/admin")
    return await show(gateway, request, wait, action, "/admin")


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
