"""The pages, each from plain data."""

import secrets
from collections.abc import Sequence
from typing import Any

from starlette.responses import Response

from passoff.model.checkup import ENDS, FORM_REFUSED, Checkup, FieldError, TextChange
from passoff.model.messages import _
from passoff.model.settings import Settings
from passoff.model.spec import FunctionSpec
from passoff_gateway.forms.names import Pairs, arrange
from passoff_gateway.forms.shape import Shape
from passoff_gateway.forms.uploads import Uploaded
from passoff_gateway.language import Languages
from passoff_gateway.pages.controls import Drawing
from passoff_gateway.pages.formatting import heading, label, place
from passoff_gateway.pages.questions import Asking
from passoff_gateway.pages.render import MAY_REDIRECT, Templates
from passoff_gateway.pages.results import Results
from passoff_gateway.pages.sending import as_sent
from passoff_gateway.pages.theme import Theme, load_theme
from passoff_gateway.pages.words import OFFLINE, TOO_MUCH, words_of
from passoff_gateway.problems import Problem

_PROBLEMS = {
    401: _("This form is private"),
    404: _("Not found"),
    410: _("Too late"),
    413: TOO_MUCH,
    429: _("Too many tries"),
    500: _("Sorry about that"),
    503: _("Back in a moment"),
}


class Pages:
    def __init__(self, theme: Theme, languages: Languages) -> None:
        self.theme, self.languages = theme, languages
        self._page = Templates("passoff_gateway.pages", theme, heading=heading).page

    def index(self, specs: list[FunctionSpec]) -> Response:
        listed = [(spec, self.languages.of(spec)) for spec in specs]
        return self._page("index.html", 200, None, self.languages.default, specs=listed)

    def form(self, spec: FunctionSpec, shape: Shape, action: str) -> Response:
        return self._form(spec, shape, action, Drawing(shape, self.languages.of(spec)))

    def refused_form(self, spec: FunctionSpec, shape: Shape, action: str, pairs: Pairs, problem: Problem) -> Response:
        drawing = Drawing(shape, self.languages.of(spec), arrange(pairs, shape.names), problem.errors)
        key = next((value for name, value in pairs if name == "_key" and not isinstance(value, Uploaded)), "")
        return self._form(spec, shape, action, drawing, problem, key)

    def failed_form(
        self, spec: FunctionSpec, shape: Shape, action: str, form: Any, errors: Sequence[FieldError]
    ) -> Response:
        """In place of the progress page, when the model has refused the form in the worker."""
        language = self.languages.of(spec)
        drawing = Drawing(shape, language, as_sent(shape, form, language.locale), errors)
        return self._form(spec, shape, action, drawing, Problem(200, FORM_REFUSED))

    def progress(
        self,
        job: Checkup,
        spec: FunctionSpec | None,
        public_form: Shape | None,
        results: Results,
        asking: Asking | None,
        streamed: TextChange | None,
        *,
        may_cancel: bool,
    ) -> Response:
        language, errors = self.languages.of(spec), job["error"].get("errors", []) if job["error"] else []
        return self._page(
            "progress.html",
            200,
            MAY_REDIRECT,  # Cancel may be pressed just after the job has finished.
            language,
            job=job,
            heading=language.say(heading(spec) if spec else label(job["function"])),
            words=words_of(job, language),
            offline=OFFLINE,
            ended=job["status"] in ENDS,
            results=results,
            errors=[(place(error["pointer"], public_form, language), error["detail"]) for error in errors],
            public=public_form is not None,
            may_cancel=may_cancel,
            asking=asking,
            text=streamed["text"] if streamed else "",
        )

    def question(self, spec: FunctionSpec | None, asking: Asking, problem: Problem | None = None) -> Response:
        """On a page of its own."""
        language, status = self.languages.of(spec), problem.status if problem else 200
        values = {"asking": asking, "heading": language.say(heading(spec)) if spec else ""}
        return self._page("question.html", status, MAY_REDIRECT, language, **values)

    def question_alone(self, spec: FunctionSpec | None, asking: Asking | None) -> Response:
        return self._page("asked.html", 200, None, self.languages.of(spec), asking=asking)

    def notice(self, spec: FunctionSpec | None, words: str, *, reload: bool) -> Response:
        language = self.languages.of(spec)
        values = {"words": words, "heading": language.say(heading(spec)) if spec else "", "reload": reload}
        return self._page("notice.html", 200, None, language, **values)

    def results(self, spec: FunctionSpec | None, results: Results) -> Response:
        return self._page("results.html", 200, None, self.languages.of(spec), results=results)

    def problem(self, problem: Problem, spec: FunctionSpec | None, *, reload: bool) -> Response:
        language = self.languages.of(spec)
        title = language.say(_PROBLEMS.get(problem.status, _("That could not be sent")))
        values = {"problem": problem, "heading": title, "reload": reload}
        return self._page("problem.html", problem.status, problem.headers, language, **values)

    def _form(
        self,
        spec: FunctionSpec,
        shape: Shape,
        action: str,
        drawing: Drawing,
        problem: Problem | None = None,
        key: str = "",
    ) -> Response:
        language = self.languages.of(spec)
        return self._page(
            "form.html",
            problem.status if problem else 200,
            {**(problem.headers if problem else {}), **(MAY_REDIRECT if spec.redirect else {})},
            language,
            spec=spec,
            heading=language.say(heading(spec)),
            action=action,
            drawing=drawing,
            key=key or secrets.token_urlsafe(16),
            multipart=shape.holds_file,
            refusal=problem and problem.for_visitors,
        )


def load_pages(settings: Settings) -> Pages:
    """Raises `BadSetting` for any mistake in the theme or its catalogs."""
    theme = load_theme(settings.theme)
    return Pages(theme, Languages(settings.language, theme.folder and theme.folder / "locales"))
