"""What in an input differs from one process to the next and means nothing: secrets and temporary names."""

import os
import re
from functools import cache, lru_cache

_SECRET_NAME = re.compile(
    r"(passw(or)?d|passphrase|secret|authorization|(api|secret|private|access)_?key"
    r"|(api|access|refresh|auth|bearer)_?token)$"
)
_SECRET_VARIABLE = re.compile(r"(^|_)SECRET_|(SECRET|PASSW(OR)?D|PASSPHRASE|TOKEN|APIKEY|_KEY|_PASS|CREDENTIALS)$")
_TEMPORARY_NAME = re.compile(r"tmp(?<![a-zA-Z0-9]tmp)[a-z0-9_]{8}(?![a-z0-9])")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s@]+@")


def is_secret(name: str, value: object) -> bool:
    # As in `reset_password=True`, a flag is never the secret itself.
    return _is_secret_name(name[-24:]) and type(value) is not bool


@lru_cache(4096)
def _is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name.lower().replace("-", "_")) is not None


@cache
def _environment() -> tuple[list[str], str, re.Pattern[str]]:
    """Its secrets, its temporary folder, and the pattern of a name directly under any temporary folder."""
    secrets = {text for name, text in os.environ.items() if len(text) >= 8 and _SECRET_VARIABLE.search(name.upper())}
    own = os.environ.get("TMPDIR", "").rstrip("/")
    own = own if own.startswith("/") else "/tmp"
    folders = rf"{re.escape(own)}|(/private)?(/var/folders/[^/]+/[^/]+/T|(/var|/usr)?/tmp)"
    pattern = re.compile(rf"(?<![\w.~-])({folders})/[^/\s'\"?,;:]+")
    return sorted(secrets, key=lambda text: (-len(text), text)), own, pattern


def mask(text: str) -> str:
    secrets, folder, under_folder = _environment()
    for secret in secrets:
        if secret in text:
            text = text.replace(secret, "\0")
    if "/" in text:
        if "/tmp/" in text or folder in text or "/T/" in text:
            text = under_folder.sub("/\0", text)
        if "@" in text:
            text = _URL_PASSWORD.sub("\\1\0@", text)
    return _TEMPORARY_NAME.sub("\0", text) if "tmp" in text else text
