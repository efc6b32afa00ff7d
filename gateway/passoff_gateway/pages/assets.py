"""The style sheet, script and icon, served from memory."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

# An unusual prefix, so that a proxy can mount the gateway's paths beside those of an existing site.
PREFIX = "/_passoff"

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@dataclass(frozen=True)
class Asset:
    content: bytes
    media_type: str
    version: str


def _load(path: Path) -> Asset:
    content = path.read_bytes()
    return Asset(content, _MEDIA_TYPES[path.suffix], hashlib.sha256(content).hexdigest()[:12])


ASSETS = {
    path.name: _load(path) for path in Path(__file__).with_name("static").iterdir() if path.suffix in _MEDIA_TYPES
}


def asset_url(name: str) -> str:
    return f"{PREFIX}/{name}?v={ASSETS[name].version}"
