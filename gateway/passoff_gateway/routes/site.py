"""The list of functions, and the files that the pages load."""

import json
import re
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from passoff.store import StoreAway
from passoff_gateway.gateway import Gateway
from passoff_gateway.links import link
from passoff_gateway.pages.assets import ASSETS, Asset, site_script
from passoff_gateway.pages.words import script_words
from passoff_gateway.replies import PRIVATE, json_reply, wants_page

_ACCEPTS_GZIP = re.compile(r"gzip(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))", re.IGNORECASE)


async def index(gateway: Gateway, request: Request) -> Response:
    trusted = gateway.has_token(request)
    own = owner.functions if not trusted and (owner := await gateway.owners.of(request)) else ()
    specs = sorted(await gateway.store.catalog.all(), key=lambda spec: spec.name)
    specs = [spec for spec in specs if spec.public or trusted or spec.name in own]
    if wants_page(request):
        return gateway.pages.index(specs)
    listed = [
        {"name": spec.name, "description": spec.description, "public": spec.public, "url": link(f"/f/{spec.name}")}
        for spec in specs
    ]
    return json_reply({"functions": listed})


async def asset(gateway: Gateway, request: Request) -> Response:
    return send_versioned(request, ASSETS.get(request.path_params["name"]))


async def theme_file(gateway: Gateway, request: Request) -> Response:
    reply = send_versioned(request, gateway.pages.theme.assets.get(request.path_params["name"]))
    # An SVG may hold a script, which would run if the file were opened by itself.
    reply.headers["content-security-policy"] = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    return reply


def send_versioned(request: Request, found: Asset | None) -> Response:
    if found is None:
        raise HTTPException(404)
    # During an upgrade, an old gateway may be asked for the new version. Its answer must not be kept under that name.
    lasting = {"cache-control": "max-age=31536000, immutable"} if request.query_params.get("v") == found.version else {}
    return _send(request, found, lasting)


async def script(gateway: Gateway, request: Request) -> Response:
    """Its address has no version in it, so browsers keep it only briefly. Any site may load it."""
    headers = {
        "cache-control": "max-age=300",
        "access-control-allow-origin": "*",
        "cross-origin-resource-policy": "cross-origin",
    }
    catalog, languages = gateway.store.catalog, gateway.languages
    with suppress(StoreAway):
        await catalog.all()
    own = {name: languages.of(spec) for name, spec in catalog.last_read.items()}
    own = {name: language for name, language in own.items() if language is not languages.default}
    words = {"": script_words(languages.default)} | {each.tag: script_words(each) for each in own.values()}
    tags = {name: language.tag for name, language in own.items() if catalog.last_read[name].public}
    # In ASCII, since a page of any charset may load it.
    return _send(request, site_script(json.dumps([words, tags], separators=(",", ":")).encode()), headers)


def _send(request: Request, found: Asset, headers: dict[str, str]) -> Response:
    headers = PRIVATE | headers | {"vary": "Accept-Encoding"}
    if _ACCEPTS_GZIP.search(request.headers.get("accept-encoding", "")):
        return Response(found.gzipped, headers=headers | {"content-encoding": "gzip"}, media_type=found.media_type)
    return Response(found.content, headers=headers, media_type=found.media_type)
