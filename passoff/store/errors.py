"""The ways in which the store says no."""

from typing import Literal, NotRequired, TypedDict

NoRoom = Literal["memory", "backlog", "disk"]
OverBudget = Literal["rate", "jobs", "bytes"]
NoRetry = Literal["closing", "undone", "steps", "secrets"]
Reason = Literal[NoRoom, OverBudget, NoRetry, "key", "state", "removed", "form"]


class StoreAway(Exception):
    """Redis did not answer, or takes no writes."""


class FilesAway(StoreAway):
    """The files store cannot be used. The message says why, and names no secret."""


class HistoryAway(StoreAway):
    """The history cannot be used. The message says why, and names no secret."""


class StoreError(Exception):
    """An operation failed inside Redis. The message names the Lua file and line."""


class Refusal(TypedDict):
    refused: Reason
    wait: NotRequired[int]


class Refused(Exception):
    """Redis answered no.

    `memory`, `backlog`, `disk`: there is no room. `rate`, `jobs`, `bytes`: the sender must wait.
    `key`: the idempotency key was used for other content.
    `state`: the job's status does not allow it. `removed`: the function has gone. `form`: the job's cannot be read.
    `closing`, `undone`, `steps`: no retry, as the job is still closing, was undone, or ran steps after its failure.
    `secrets`: its form's secrets have been erased.
    """

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal["refused"])
        self.reason = refusal["refused"]
        self.wait = refusal.get("wait", 0) / 1000
