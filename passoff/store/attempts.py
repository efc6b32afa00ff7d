"""What an attempt writes. Redis applies it only while the attempt holds its job."""

from typing import Any, Literal, NotRequired, Protocol, TypedDict

from passoff.model.checkup import Status
from passoff.model.record import ClaimedJob, Why
from passoff.store.operation import Action, Op, Reply, action, operation, set_operation
from passoff.store.posting import NewJob, Start
from passoff.store.results import Cause


class Duties(TypedDict):
    """What the job's end will call for."""

    cleanup: bool
    """Its handler has cleanup blocks, and has yet to leave them."""
    undo: bool
    reacted: bool
    """It has run steps in answer to its failure or cancel."""


class Ended(TypedDict):
    """The reply to an attempt whose job has ended under it. The write's action has not been run."""

    ended: Status
    closer: NotRequired[str]
    """The job under which the attempt may go on, to close its own. With one, the write's changes have counted."""


class Changes(TypedDict, total=False):
    """What has happened since the attempt's last write."""

    meta: bytes
    data: bytes
    steps: dict[str, bytes]
    log: list[bytes]
    text: list[list[Any]]
    """Pieces, as in `text.lua`."""
    closed: dict[str, Literal["taken", "withdrawn"]]
    """The waits that are over, by key."""
    addresses: dict[str, str]
    """From a signal's token to its wait's key."""
    inline: int
    spilled: int
    duties: Duties
    late: bool
    """The steps count even if the attempt has been revoked, for as long as it lingers."""
    park: bool
    """With an action that pauses the job: the attempt waits in place."""


class StepsPage(TypedDict):
    steps: list[str]
    """Fields and their values, in turn."""
    cursor: str
    logged: int


@operation
def _write(id: str, execution: str, number: int, changes: Changes | None, action: Action[Any]) -> Any: ...


@set_operation
def _finish_all(
    id: str, execution: str, number: int, changes: Changes | None, return_value: bytes, file: str | None
) -> bool: ...


@action
def record() -> object:
    """Writes the changes, and no more."""


@action
def read_steps(cursor: str) -> StepsPage:
    """The cursor is "0" at the start, and again at the end."""


@action
def own_files() -> object:
    """Call before storing a file, so that it is deleted with the job whatever becomes of this attempt."""


@action
def expect_files(uids: list[str]) -> object:
    """As `files.expect`, for the jobs of a submit."""


@action
def look_up(name: str) -> tuple[str | Literal[False]]:
    """The function's entry in the catalog."""


@action
def submit(new_job: NewJob, starts: list[Start], backlog: int, field: str, step: bytes) -> Literal[True, "full"]:
    """The step's record is written only if the post is accepted."""


@action
def finish(return_value: bytes, file: str | None) -> object: ...
@action
def fail(job_error: bytes, exc_string: bytes, culprits: list[str]) -> object: ...
@action
def pause(wait: int, why: Why, note: str | None) -> object: ...
@action
def hand_back(why: Why | None, note: str | None) -> object:
    """The job goes to the front of its queue."""


@action
def give_way() -> object:
    """The job goes to the back of its queue."""


@action
def crash(cause: Cause) -> object:
    """The process that ran this job alone died."""


class Link(Protocol):
    """What an attempt needs of a connection."""

    def send(self, op: Op[Any], reply: Reply) -> None: ...

    def now(self) -> float: ...


class Writer:
    def __init__(self, link: Link, job: ClaimedJob) -> None:
        self._link = link
        self.id, self._execution = job.id, job.execution
        """The id becomes the closer's if the job ends under the attempt."""
        self._writes = 0

    def send(self, action: Action[Any], changes: Changes | None, reply: Reply) -> None:
        """One thread at a time. The reply is False once the job is not this attempt's."""
        self._writes += 1
        if action.name == "finish" and action.module == "attempts":
            self._link.send(_finish_all(self.id, self._execution, self._writes, changes, *action.arguments), reply)
        else:
            self._link.send(_write(self.id, self._execution, self._writes, changes, action), reply)
