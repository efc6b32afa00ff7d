"""The names of RQ queues: `FUNCTION[@QUEUE][.pN|.ignorable][.forks]`. RQ calls a job's queue its origin.

All the jobs in one are alike to a worker, so it can take whatever is at the head.
"""

import re
from functools import lru_cache
from typing import NamedTuple

DEFAULT_PRIORITY = 5
IGNORABLE = 10
"""The level below every priority."""

_NAME = re.compile(r"([\w-]+)(?:@([\w-]+))?(?:\.p([0-9])|(\.ignorable))?(\.forks)?", re.ASCII)


class Origin(NamedTuple):
    function: str
    queue: str
    level: int = DEFAULT_PRIORITY
    forks: bool = False

    @property
    def name(self) -> str:
        queue = "" if self.queue == self.function else f"@{self.queue}"
        level = "" if self.level == DEFAULT_PRIORITY else ".ignorable" if self.level == IGNORABLE else f".p{self.level}"
        return f"{self.function}{queue}{level}{'.forks' * self.forks}"


@lru_cache(maxsize=8192)
def parse_origin(name: str) -> Origin:
    """A name of any other form is a queue with no function. `store/lua/queues.lua` reads names the same way."""
    if not (found := _NAME.fullmatch(name)):
        return Origin("", name)
    function, queue, priority, ignorable, forks = found.groups()
    level = IGNORABLE if ignorable else int(priority or DEFAULT_PRIORITY)
    return Origin(function, queue or function, level, bool(forks))
