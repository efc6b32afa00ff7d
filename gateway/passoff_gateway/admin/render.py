"""The dashboard's templates, style sheet and script."""

from pathlib import Path

from passoff_gateway.admin import formatting
from passoff_gateway.pages.assets import make_asset
from passoff_gateway.pages.render import Templates
from passoff_gateway.pages.theme import Theme

_STATIC = Path(__file__).with_name("static")

ASSETS = {
    "admin.css": make_asset((_STATIC / "admin.css").read_bytes(), "text/css"),
    "live.js": make_asset((_STATIC / "live.js").read_bytes(), "text/javascript"),
}


def _asset_path(name: str) -> str:
    """With no prefix, since Jinja works out a constant's filter only once."""
    return f"/admin/assets/{name}?v={ASSETS[name].version}"


page = Templates(
    "passoff_gateway.admin",
    Theme(),
    admin_asset=_asset_path,
    clock=formatting.clock,
    counted=formatting.counted,
    duration=formatting.duration,
    indented=formatting.indented,
    jobs_url=formatting.jobs_url,
    moment=formatting.moment,
    number=formatting.number,
    short_id=formatting.short_id,
    step_result=formatting.step_result,
    with_query=formatting.with_query,
).page
