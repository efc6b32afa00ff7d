"""Lets logic that is written once, as coroutines, serve callers that have no event loop."""

from collections.abc import Coroutine
from typing import Any, TypeVar

R = TypeVar("R")


def drive(coroutine: Coroutine[Any, Any, R]) -> R:
    """Runs a coroutine that only ever blocks to its end, with no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: R = end.value
        return result
    raise AssertionError("A coroutine that should block was suspended.")
