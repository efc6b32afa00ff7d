"""The pages, each from plain data."""

import secrets

from starlette.responses import Response

from passoff.model.checkup import ENDS, Checkup
from passoff.model.spec import FunctionSpec
from passoff_gateway.forms.names import Pairs, arrange
from passoff_gateway.forms.shape import Shape
from passoff_gateway.forms.uploads import Uploaded
from passoff_gateway.pages.controls import Drawing
from passoff_gateway.pages.formatting import place
from passoff_gateway.pages.render import MAY_REDIRECT, page
from passoff_gateway.problems import Problem


def index_page(specs: list[FunctionSpec]) -> Response:
    return page("index.html", specs=specs)


def form_page(spec: FunctionSpec, shape: Shape, action: str) -> Response:
    return _form_page(spec, shape, action, Drawing(shape), "", None)


def refused_form_page(spec: FunctionSpec, shape: Shape, action: str, pairs: Pairs, problem: Problem) -> Response:
    drawing = Drawing(shape, arrange(pairs, shape.fields), problem.errors)
    key = next((value for name, value in pairs if name == "_key" and not isinstance(value, Uploaded)), "")
    return _form_page(spec, shape, action, drawing, key, problem)


def _form_page(
    spec: FunctionSpec, shape: Shape, action: str, drawing: Drawing, key: str, problem: Problem | None
) -> Response:
    return page(
        "form.html",
        problem.status if problem else 200,
        {**(problem.headers if problem else {}), **(MAY_REDIRECT if spec.redirect else {})},
        spec=spec,
        action=action,
        drawing=drawing,
        key=key or secrets.token_urlsafe(16),
        multipart=shape.holds_file,
        problem=problem,
    )


def progress_page(job: Checkup, public_form: Shape | None) -> Response:
    errors = job["error"].get("errors", []) if job["error"] else []
    result = job["result"] if isinstance(job["result"], dict) else {}
    return page(
        "progress.html",
        200,
        MAY_REDIRECT,  # Cancel may be pressed just after the job has finished.
        job=job,
        ended=job["status"] in ENDS,
        early={key: value for key, value in job["data"].items() if key not in result or result[key] != value},
        errors=[(place(error["pointer"], public_form), error["detail"]) for error in errors],
        public=public_form is not None,
    )


def problem_page(problem: Problem, reload: bool) -> Response:
    return page("problem.html", problem.status, problem.headers, problem=problem, reload=reload)
