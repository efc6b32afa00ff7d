"""The style sheet, scripts and icon, served from memory."""

import gzip
import hashlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from passoff_gateway.links import link
from passoff_gateway.pages.bundling import bundle

# An unusual prefix, so that a proxy can mount the gateway's paths beside those of an existing site.
PREFIX = "/_passoff"

_STATIC = Path(__file__).with_name("static")
_SCRIPTS = Path(__file__).with_name("scripts")


@dataclass(frozen=True)
class Asset:
    content: bytes
    gzipped: bytes
    media_type: str
    version: str


def make_asset(content: bytes, media_type: str) -> Asset:
    return Asset(content, gzip.compress(content, mtime=0), media_type, hashlib.sha256(content).hexdigest()[:12])


def _script(name: str) -> Asset:
    return make_asset(bundle(_SCRIPTS / name).encode(), "text/javascript")


ASSETS = {
    "pages.css": make_asset((_STATIC / "pages.css").read_bytes(), "text/css"),
    "icon.svg": make_asset((_STATIC / "icon.svg").read_bytes(), "image/svg+xml"),
    "form.js": _script("form.js"),
    "progress.js": _script("progress.js"),
}
_SITE_SCRIPT = bundle(_SCRIPTS / "passoff.js").encode()


@lru_cache(1)
def site_script(words_json: bytes) -> Asset:
    """What other sites load, at an address that never changes."""
    return make_asset(_SITE_SCRIPT.replace(b"PASSOFF_WORDS", words_json), "text/javascript")


def asset_url(name: str) -> str:
    return link(f"{PREFIX}/{name}?v={ASSETS[name].version}")
