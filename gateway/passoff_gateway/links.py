"""The one place where addresses are built. A gateway may be mounted at a path, or stand behind a proxy at one."""

from contextvars import ContextVar
from urllib.parse import quote

from pydantic_core import from_json, to_json
from starlette.types import Scope

from passoff.model.checkup import Checkup

_prefix: ContextVar[str] = ContextVar("prefix", default="")


def link(path: str) -> str:
    """From a path as the route table has it."""
    return _prefix.get() + path


def with_links(job: Checkup) -> Checkup:
    """A job stores its downloads' paths with no prefix, since that can change."""
    if not _prefix.get() or not (job["result"] or job["data"] or "question" in job):
        return job
    files = f"/jobs/{job['id']}/files/"
    linked: Checkup = from_json(to_json(job).replace(f'"{files}'.encode(), f'"{link(files)}'.encode()))
    if "question" in linked:
        linked["question"]["url"] = link(linked["question"]["url"])
    return linked


def enter(scope: Scope, public_path: str, roots: frozenset[str]) -> Scope:
    """Sets the request's prefix, and returns its scope without it. `roots` are the routes' first segments."""
    mounted, path = scope.get("root_path", "").rstrip("/"), scope["path"]
    _prefix.set(public_path or quote(mounted))
    for prefix in filter(None, (mounted, public_path)):
        # A proxy may have taken it off already.
        if f"{path}/".startswith(f"{prefix}/") and path[len(prefix) + 1 :].partition("/")[0] in roots:
            return {**scope, "root_path": "", "path": path[len(prefix) :] or "/"}
    return {**scope, "root_path": ""}
