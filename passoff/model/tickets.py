"""A ticket: a JWT, signed with the token, that stands for one owner for a while."""

import time
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import jwt

_AUDIENCE = "passoff"

# The token is its owner's choice, and the generated one is long enough.
warnings.filterwarnings("ignore", "The HMAC key is", module="jwt")


@dataclass(frozen=True, slots=True)
class Ticket:
    owner: str
    functions: frozenset[str]
    """Those to which it may post."""
    until: float

    @property
    def has_expired(self) -> bool:
        return self.until <= time.time()


def write_ticket(token: str, owner: str, functions: Iterable[str], seconds: float) -> str:
    claims = {"aud": _AUDIENCE, "sub": owner, "functions": sorted(functions), "exp": int(time.time() + seconds)}
    return jwt.encode(claims, token, "HS256")


def read_ticket(token: str, text: str) -> Ticket | None:
    """None unless the token has signed it. It may have expired."""
    try:
        claims = jwt.decode(
            text, token, ["HS256"], {"verify_exp": False, "require": ["sub", "exp"]}, audience=_AUDIENCE
        )
        return Ticket(claims["sub"], frozenset(claims.get("functions", ())), float(claims["exp"]))
    except (jwt.InvalidTokenError, TypeError, ValueError):
        return None


def is_jwt(text: str) -> bool:
    return text.startswith("eyJ") and text.count(".") == 2


def looks_like_ticket(text: str) -> bool:
    """An app may sign its users in with JWTs of its own."""
    try:
        return is_jwt(text) and jwt.decode(text, options={"verify_signature": False}).get("aud") == _AUDIENCE
    except jwt.InvalidTokenError:
        return False
