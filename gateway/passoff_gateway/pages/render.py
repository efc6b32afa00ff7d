"""Fills a template, and sends it with the headers that every page needs."""

from collections.abc import Callable, Mapping

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse

from passoff_gateway.forms.shape import as_text
from passoff_gateway.pages import formatting
from passoff_gateway.pages.assets import asset_url
from passoff_gateway.pages.downloads import download_name, downloads_in
from passoff_gateway.replies import PRIVATE

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; frame-ancestors 'none'; form-action "
)
MAY_REDIRECT = {"content-security-policy": _POLICY + "http: https:"}
"""For a page whose post can end at a function's `redirect`. Browsers hold every hop after a post to `form-action`."""

_HEADERS = {
    **PRIVATE,
    "content-security-policy": _POLICY + "'self'",
    # Not "no-referrer": that would also blank the Origin header of our own forms' posts.
    "referrer-policy": "same-origin",
}

_FILTERS: dict[str, Callable[..., object]] = {
    "as_text": as_text,
    "download_name": download_name,
    "downloads_in": downloads_in,
    "label": formatting.label,
    "paragraphs": formatting.paragraphs,
    "time_left": formatting.time_left,
}


class Templates:
    """One package's templates. They can build on those of the visitors' pages."""

    def __init__(self, package: str, **filters: Callable[..., object]) -> None:
        environment = Environment(
            loader=ChoiceLoader([PackageLoader(package), PackageLoader("passoff_gateway.pages")]),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        environment.globals["asset_url"] = asset_url
        environment.filters |= _FILTERS | filters
        # Compiled now, so that no request waits for the disk.
        own = PackageLoader(package).list_templates()
        self._compiled = {name: environment.get_template(name) for name in own if name.endswith(".html")}

    def page(
        self, template: str, status: int = 200, headers: Mapping[str, str] | None = None, /, **values: object
    ) -> HTMLResponse:
        return HTMLResponse(self._compiled[template].render(values), status, {**_HEADERS, **(headers or {})})


page = Templates("passoff_gateway.pages").page
