"""Signed values that stand in for the token for a while, so that a browser never has to keep the token."""

import hmac
import re
import time
from typing import Literal

Purpose = Literal["link", "cookie"]

LINK_SECONDS = 10 * 60
COOKIE_SECONDS = 12 * 3600

_PASS = re.compile(r"([0-9]{1,12})\.([0-9a-f]{64})")


class Passes:
    """Nothing is stored: a pass is good on every gateway that has the same token, and on none once that changes."""

    def __init__(self, token: str) -> None:
        self._key = token.encode()

    def issue(self, purpose: Purpose, seconds: int) -> str:
        expiry = str(int(time.time()) + seconds)
        return f"{expiry}.{self._signature(purpose, expiry)}"

    def accepts(self, purpose: Purpose, given: str) -> bool:
        parts = _PASS.fullmatch(given)
        if parts is None or int(parts[1]) < time.time():
            return False
        return hmac.compare_digest(parts[2], self._signature(purpose, parts[1]))

    def _signature(self, purpose: Purpose, expiry: str) -> str:
        return hmac.digest(self._key, f"passoff admin {purpose} {expiry}".encode(), "sha256").hex()


def sign_in_link(passes: Passes) -> str:
    return f"/admin/sign-in?pass={passes.issue('link', LINK_SECONDS)}"
