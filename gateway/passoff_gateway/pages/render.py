"""Fills a template, and sends it with the headers that every page needs."""

import logging
import re
from collections.abc import Callable, Mapping

from jinja2 import (
    BaseLoader,
    ChoiceLoader,
    Environment,
    FileSystemLoader,
    PackageLoader,
    PrefixLoader,
    StrictUndefined,
    Template,
)
from starlette.responses import HTMLResponse

from passoff.model.settings import BadSetting
from passoff_gateway.language import ENGLISH, Language
from passoff_gateway.links import link
from passoff_gateway.pages.assets import asset_url
from passoff_gateway.pages.formatting import paragraphs
from passoff_gateway.pages.theme import Theme
from passoff_gateway.replies import PRIVATE

log = logging.getLogger("passoff.gateway")

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; font-src 'self'; "
    "connect-src 'self'; base-uri 'none'; frame-ancestors 'none'; form-action "
)
MAY_REDIRECT = {"content-security-policy": _POLICY + "http: https:"}
"""For a page whose post can end at a function's `redirect`. Browsers hold every hop after a post to `form-action`."""

_HEADERS = {
    **PRIVATE,
    "content-security-policy": _POLICY + "'self'",
    # Not "no-referrer": that would also blank the Origin header of our own forms' posts.
    "referrer-policy": "same-origin",
}

_BLOCKED = re.compile(
    r"<style|\sstyle=|<script(?![^>]*\ssrc=)|<(script|img|link[^>]*stylesheet)[^>]*\s(src|href)=.?(https?:)?//",
    re.IGNORECASE,
)


class Templates:
    """One package's templates. They can build on those of the visitors' pages."""

    def __init__(self, package: str, theme: Theme, **filters: Callable[..., object]) -> None:
        pages = PackageLoader("passoff_gateway.pages")
        loaders: list[BaseLoader] = [PackageLoader(package), pages, PrefixLoader({"passoff": pages})]
        if theme.folder:
            loaders.append(FileSystemLoader(theme.folder, "utf-8-sig"))
        environment = Environment(
            loader=ChoiceLoader(loaders),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        environment.globals |= {"asset_url": asset_url, "link": link, "theme": theme, "base": "base.html"}
        environment.filters |= {"paragraphs": paragraphs, **filters}
        if theme.folder and (theme.folder / "base.html").exists():
            _use_base(environment, loaders[-1], f"{theme.folder}/base.html")
        # Compiled now, so that no request waits for the disk.
        own = PackageLoader(package).list_templates()
        self._compiled = {name: environment.get_template(name) for name in own if name.endswith(".html")}

    def page(
        self,
        template: str,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
        language: Language = ENGLISH,
        /,
        **values: object,
    ) -> HTMLResponse:
        html = _render(self._compiled[template], language, values)
        return HTMLResponse(html, status, {**_HEADERS, "content-language": language.tag, **(headers or {})})


def _render(template: Template, language: Language, values: dict[str, object]) -> str:
    return template.render(values, language=language, say=language.say, _=language.gettext, ngettext=language.ngettext)


def _use_base(environment: Environment, theme: BaseLoader, path: str) -> None:
    blocks = "".join(f"{{% block {name} %}}<!--{name}-->{{% endblock %}}" for name in ("head", "main"))
    try:
        environment.globals["base"] = theme.load(environment, "base.html", environment.globals)
        html = _render(environment.from_string("{% extends base %}" + blocks), ENGLISH, {})
    except Exception as error:
        line = f":{error.lineno}" if hasattr(error, "lineno") else ""
        remedy = ' To build on ours, extend "passoff/base.html".' if isinstance(error, RecursionError) else ""
        raise BadSetting(f"{path}{line} cannot be used: {error}.{remedy}") from None
    if missing := [name for name in ("head", "main") if f"<!--{name}-->" not in html]:
        raise BadSetting(f"{path} needs {{% block {missing[0]} %}}{{% endblock %}}.")
    if _BLOCKED.search(html):
        log.warning("%s has inline styles or scripts, or another site's files. Browsers will not load them.", path)
