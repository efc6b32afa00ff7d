"""What a handler imports."""

from typing import TYPE_CHECKING, Any

from passoff.closing import Outcome, undoable
from passoff.context import AsyncContext, Context
from passoff.definition import function
from passoff.errors import CallFailed, ClientError, Fail, ItemError, RetryAfter, WaitTimeout
from passoff.hooks import Run, around_attempt, around_step
from passoff.limits import limit
from passoff.model.request import Request
from passoff.running import Current, current
from passoff.upload import Upload

if TYPE_CHECKING:
    from passoff.client import AsyncClient, Client

__all__ = [
    "AsyncClient",
    "AsyncContext",
    "CallFailed",
    "Client",
    "ClientError",
    "Context",
    "Current",
    "Fail",
    "ItemError",
    "Outcome",
    "Request",
    "RetryAfter",
    "Run",
    "Upload",
    "WaitTimeout",
    "around_attempt",
    "around_step",
    "current",
    "function",
    "limit",
    "undoable",
]


def __getattr__(name: str) -> Any:
    """The client is loaded on first use, so that workers do not carry an HTTP library for nothing."""
    if name not in ("Client", "AsyncClient"):
        raise AttributeError(f"module 'passoff' has no attribute {name!r}")
    from passoff import client

    return getattr(client, name)
