"""The gateway. `passoff gateway` runs it alone, and `asgi()` inside an app of your own."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from passoff_gateway.auth.owners import Identify

__all__ = ["asgi"]


def asgi(identify: "Identify | None" = None, *, functions: Iterable[str] = ()) -> "ASGIApp":
    """The gateway, to mount at any path.

    `identify(request)` returns the signed-in owner, or None. Such an owner may also post to these private `functions`.
    """
    from passoff_gateway.mounting import Mounted

    return Mounted(identify, functions)
