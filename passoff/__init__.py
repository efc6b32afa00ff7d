"""What a handler imports."""

from typing import TYPE_CHECKING, Any

from passoff.closing import Outcome, undoable
from passoff.context import AsyncContext, Context
from passoff.definition import function
from passoff.errors import ClientError, Fail, ItemError, RetryAfter
from passoff.limits import limit
from passoff.model.request import Request
from passoff.running import Current, current
from passoff.upload import Upload

if TYPE_CHECKING:
    from passoff.client import Client

__all__ = [
    "AsyncContext",
    "Client",
    "ClientError",
    "Context",
    "Current",
    "Fail",
    "ItemError",
    "Outcome",
    "Request",
    "RetryAfter",
    "Upload",
    "current",
    "function",
    "limit",
    "undoable",
]


def __getattr__(name: str) -> Any:
    """The client is loaded on first use, so that workers do not carry an HTTP library for nothing."""
    if name != "Client":
        raise AttributeError(f"module 'passoff' has no attribute {name!r}")
    from passoff.client import Client

    return Client
