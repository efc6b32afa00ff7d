"""Turns whatever a route raised into an RFC 9457 problem, or a page for a browser."""

from http import HTTPStatus

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from passoff.model.messages import _
from passoff.store import Refused, StoreAway
from passoff_gateway.gateway import FUNCTION, Gateway
from passoff_gateway.pages.formatting import labelled
from passoff_gateway.problems import Problem, from_store
from passoff_gateway.replies import PRIVATE, wants_page, wants_words

# The last one stands for any bug. Starlette raises that again after the reply, so it reaches the log.
HANDLED = (Problem, StoreAway, Refused, HTTPException, ClientDisconnect, Exception)


async def explain(gateway: Gateway, request: Request, error: Exception) -> Response:
    problem, path = _as_problem(error), request.scope["path"]
    spec = gateway.store.catalog.last_read.get(request.scope.get(FUNCTION) or path.removeprefix("/f/"))
    if wants_page(request):
        return gateway.pages.problem(problem, spec, reload=problem.status == 503 and request.method == "GET")
    language, detail = gateway.languages.of(spec), problem.detail
    errors = language.errors(problem.errors)
    if wants_words(request):
        detail, errors = (
            problem.for_visitors,
            labelled(errors, gateway.form(spec).shape if spec and spec.public else None, language),
        )
    said = Problem(problem.status, language.say(detail), errors=errors)
    return Response(problem_json(said), problem.status, {**PRIVATE, **problem.headers}, "application/problem+json")


def problem_json(problem: Problem) -> bytes:
    body: dict[str, object] = {
        "type": "about:blank",
        "title": HTTPStatus(problem.status).phrase,
        "status": problem.status,
        "detail": problem.detail,
    }
    if problem.errors:
        body["errors"] = problem.errors
    return to_json(body)


def _as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case StoreAway() | Refused():
            return from_store(error)
        case HTTPException(status_code=405):
            return Problem(405, _("This address does not take that method."), headers=error.headers)
        case HTTPException(status_code=404):
            return Problem(404, _("There is nothing at this address."))
        case HTTPException():  # From an app's `identify`.
            return Problem(error.status_code, str(error.detail), headers=error.headers)
        case ClientDisconnect():
            return Problem(400, "The connection closed before the whole body had arrived.")
        case _:
            return Problem(500, _("Something went wrong on our side."))
