"""The ways in which the store says no."""

from typing import Literal, NotRequired, TypedDict

Reason = Literal["memory", "backlog", "rate", "key", "state", "removed", "form", "closing", "undone", "steps"]


class StoreAway(Exception):
    """Redis did not answer, or takes no writes."""


class FilesAway(StoreAway):
    """The files store cannot be used. The message says why, and names no secret."""


class StoreError(Exception):
    """An operation failed inside Redis. The message names the Lua file and line."""


class Refusal(TypedDict):
    refused: Reason
    wait: NotRequired[int]


class Refused(Exception):
    """Redis answered no.

    `memory`, `backlog`: there is no room. `rate`: the sender must wait.
    `key`: the idempotency key was used for other content.
    `state`: the job's status does not allow it. `removed`: the function has gone. `form`: the job's cannot be read.
    `closing`, `undone`, `steps`: no retry, as the job is still closing, was undone, or ran steps after its failure.
    """

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal["refused"])
        self.reason = refusal["refused"]
        self.wait = refusal.get("wait", 0) / 1000
