"""Sends each failure to Sentry once, with its function, step and job, and without its secrets."""

from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import asdict
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import sentry_sdk
from sentry_sdk.scope import Scope, global_event_processors, use_isolation_scope

from passoff import hooks
from passoff.model.secrets import Secrets
from passoff.running import running_attempt

_OURS = f"{Path(__file__).parents[1]}/"

_of_the_job: ContextVar[Scope | None] = ContextVar("sentry_scope", default=None)
"""A failure is reported after the attempt's hooks have ended, and should have what the job has added."""
_running: dict[int, Any] = {}
"""The attempts. A thread that a handler starts does not know which is its own."""


def install() -> None:
    if not sentry_sdk.is_initialized():
        return
    # First, or the SDK would take the report of a failure for a repeat of the worker's log line about it.
    global_event_processors.insert(0, _unless_own_line)
    sentry_sdk.get_global_scope().add_event_processor(_tidy)
    # Logs and spans pass no event processor.
    options = sentry_sdk.get_client().options
    for name in ("before_send_log", "before_send_span"):
        options[name] = partial(_before_send, options.get(name))
    hooks.around_attempt(_apart_from_other_jobs)
    hooks.failure_hooks.append(_report)
    hooks.exit_hooks.append(sentry_sdk.flush)


def _tags(run: hooks.Run) -> dict[str, Any]:
    return {f"passoff.{name}": value for name, value in asdict(run).items() if value and name != "owner"}


def _apart_from_other_jobs(run: hooks.Run) -> Iterator[None]:
    with sentry_sdk.isolation_scope() as scope:
        scope.clear_breadcrumbs()
        scope.set_tags(_tags(run))
        _of_the_job.set(scope)
        _running[id(scope)] = running_attempt.get()
        try:
            yield
        finally:
            del _running[id(scope)]


def _report(run: hooks.Run, cause: BaseException | str) -> None:
    with use_isolation_scope(_of_the_job.get() or sentry_sdk.get_isolation_scope()), sentry_sdk.new_scope() as own:
        own.set_tags(_tags(run))
        if isinstance(cause, str):
            sentry_sdk.capture_message(f"{run.function}: {cause}", "error")
        else:
            sentry_sdk.capture_exception(cause)


def _before_send(apps_own: Callable[[Any, Any], Any] | None, item: Any, hint: Any) -> Any:
    return _tidy(apps_own(item, hint) if apps_own else item, {})


def _unless_own_line(event: Any, hint: Any) -> Any:
    record = hint.get("log_record")
    return None if running_attempt.get() and record and record.pathname.startswith(_OURS) else event


def _tidy(event: Any, _hint: Any) -> Any:
    for attempt in [own] if (own := running_attempt.get()) else [*_running.values()]:
        secrets: Secrets = attempt.journal.secrets
        if secrets.values or secrets.request:
            event = _hidden(event, secrets.hide)
    return event


def _hidden(value: Any, hide: Callable[[str], str]) -> Any:
    """A frame's variables go altogether. They may hold a secret in part, or the whole request."""
    if isinstance(value, dict):
        return {key: _hidden(inner, hide) for key, inner in value.items() if key != "vars"}
    if isinstance(value, list | tuple | deque):
        return [_hidden(inner, hide) for inner in value]
    if value is None or isinstance(value, int | float | datetime):
        return value
    text = value if isinstance(value, str) else repr(value)
    return value if hide(text) == text else hide(text)
