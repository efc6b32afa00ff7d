"""Answering a job's question, and sending it a signal."""

from starlette.requests import Request
from starlette.responses import Response

from passoff.model.messages import _
from passoff.model.origins import parse_origin
from passoff.model.places import without_ignored
from passoff.model.schema import without_keywords
from passoff.model.waits import answer_path, key_of
from passoff.store import Refused, StoreAway, signals
from passoff.store.checkups import Described
from passoff.store.forms import store_form
from passoff_gateway.auth.origins import refuse_other_sites
from passoff_gateway.forms.body import Body, most_text, read_body
from passoff_gateway.forms.prompts import Prompted, prompted
from passoff_gateway.forms.uploads import SignalUploads
from passoff_gateway.gateway import FUNCTION, Gateway
from passoff_gateway.pages.questions import asking, lay_out_shown
from passoff_gateway.pages.results import Shown
from passoff_gateway.problems import Problem, from_store
from passoff_gateway.replies import json_reply, see, wants_page
from passoff_gateway.routes.jobs import find_facts, known

LATE = _("This no longer takes an answer. Its time is up, or its job has ended.")
_RECEIVED = _("Thank you. Your answer has been received.")
_ANSWERED = _("This has already been answered.")
_EARLY = _("This is not ready for an answer yet. Try again in a moment.")


async def answer(gateway: Gateway, request: Request) -> Response:
    """For whoever may see the job."""
    job_id, key = (await find_facts(gateway, request))["id"], request.path_params["key"]
    if request.method != "POST":
        # From a table's pager, on a page that has refused an answer.
        return see(f"/jobs/{job_id}?{request.url.query}".removesuffix("?"))
    refuse_other_sites(request, gateway.store.settings.origins)
    if not (wait := await signals.find_question(gateway.store, job_id, key)):
        raise Problem(410, LATE)
    return await receive(gateway, request, wait, answer_path(job_id, key), f"/jobs/{job_id}", files_at="")


async def by_name(gateway: Gateway, request: Request) -> Response:
    gateway.require_token(request)
    job_id, name = request.path_params["id"], request.path_params["name"]
    wait = known(await signals.find(gateway.store, job_id, key_of(name)))
    return await receive(gateway, request, wait, None, f"/jobs/{job_id}")


async def by_address(gateway: Gateway, request: Request) -> Response:
    """The address is the key, and any site may post to it. Nothing here may give the job's id away."""
    if not (wait := await signals.find_by_address(gateway.store, token := request.path_params["token"])):
        raise Problem(404, LATE)
    request.scope[FUNCTION] = parse_origin(wait["origin"]).function
    if request.method == "POST":
        return await receive(gateway, request, wait, f"/signals/{token}", f"/signals/{token}")
    return await show(gateway, request, wait, f"/signals/{token}")


async def show(
    gateway: Gateway, request: Request, wait: Described, action: str, files_at: str | None = None
) -> Response:
    """With no `files_at`, what a question shows is left out."""
    if wait["stands"] == "late":
        raise Problem(410, LATE)
    asked = await prompted(gateway.store, gateway.languages, wait)
    if not wants_page(request):
        schema = without_keywords(asked.prompt["schema"]) if asked.prompt else None
        return json_reply({"is_open": wait["stands"] == "open", "schema": schema})
    if wait["stands"] != "open":
        said = _EARLY if wait["stands"] == "early" else _RECEIVED if "sent" in request.query_params else _ANSWERED
        may_change = wait["stands"] == "early" or (wait["stands"] == "pending" and asked.prompt is not None)
        return gateway.pages.notice(asked.function, said, reload=may_change)
    shown = await _shown(gateway, request, asked, files_at)
    return gateway.pages.question(asked.function, await asking(gateway.store, asked, action, shown))


async def receive(
    gateway: Gateway, request: Request, wait: Described, action: str | None, then: str, files_at: str | None = None
) -> Response:
    """A browser goes on to `then`, or if it is refused gets its form back, which posts to `action`."""
    store, sender, body = gateway.store, gateway.anonymous_address(request), None
    asked = await prompted(store, gateway.languages, wait)
    try:
        done: signals.Delivery | None = "late" if wait["stands"] == "late" else "repeat"
        if wait["stands"] not in ("late", "taken"):
            uploads = SignalUploads(store, wait["id"], wait["uid"], anonymous=bool(sender))
            with gateway.holdings.hold(sender, most_text(asked.form.shape, asked.spec)):
                async with uploads:
                    body = await read_body(request, asked.form.shape, asked.spec, uploads)
                    done = await _deliver(gateway, asked, body, uploads)
    except (Problem, Refused, StoreAway) as error:
        problem = error if isinstance(error, Problem) else from_store(error)
        if not (action and asked.prompt and body and isinstance(body.content, list) and wants_page(request)):
            raise
        shown = await _shown(gateway, request, asked, files_at)
        again = await asking(store, asked, action, shown, (body.content, problem))
        return gateway.pages.question(asked.function, again, problem)
    if done == "full":
        raise Problem(429, "The job has been sent as much under this name as it keeps.", headers={"retry-after": "60"})
    if done in (None, "late"):
        raise Problem(410, LATE)
    if wants_page(request):
        return see(then + "?sent" * (then == action and done == "accepted"))
    return json_reply({"status": done}, 202 if done == "accepted" else 200)


async def _deliver(gateway: Gateway, asked: Prompted, body: Body, uploads: SignalUploads) -> signals.Delivery | None:
    value, _key, readings = await asked.form.read(body)
    form = without_ignored(value, asked.spec.form)
    stored = store_form(asked.wait["uid"], form, asked.spec.form, readings=readings)
    # If Redis does not answer, the job may have the signal. Its files then stay until the job goes.
    uploads.owned = True
    done = await signals.deliver(gateway.store, asked.wait, stored, form, gateway.digest_key)
    uploads.owned = done == "accepted"
    return done


async def _shown(gateway: Gateway, request: Request, asked: Prompted, files_at: str | None) -> Shown | None:
    if files_at is None:
        return None
    return await lay_out_shown(gateway.store, asked, request.path_params["id"], request.query_params, files_at)
