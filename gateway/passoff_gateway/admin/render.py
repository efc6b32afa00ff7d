"""The dashboard's templates, style sheet and script."""

from pathlib import Path

from starlette.responses import Response

from passoff_gateway.admin import words
from passoff_gateway.pages.assets import make_asset
from passoff_gateway.pages.render import Templates
from passoff_gateway.replies import PRIVATE

_STATIC = Path(__file__).with_name("static")

ASSETS = {
    "admin.css": make_asset((_STATIC / "admin.css").read_bytes(), "text/css"),
    "live.js": make_asset((_STATIC / "live.js").read_bytes(), "text/javascript"),
}


def _asset_url(name: str) -> str:
    return f"/admin/assets/{name}?v={ASSETS[name].version}"


page = Templates(
    "passoff_gateway.admin",
    admin_asset=_asset_url,
    clock=words.clock,
    counted=words.counted,
    duration=words.duration,
    indented=words.indented,
    jobs_url=words.jobs_url,
    moment=words.moment,
    number=words.number,
).page


def see(location: str) -> Response:
    return Response(status_code=303, headers={**PRIVATE, "location": location})
