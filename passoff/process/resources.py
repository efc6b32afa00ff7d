"""What this process may use, within its container."""

import math
import os
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for limit in _read("cpu.max"), _read("cpu/cpu.cfs_quota_us") + _read("cpu/cpu.cfs_period_us"):
        if len(limit) == 2 and limit[0].isdigit():
            count = min(count, math.ceil(int(limit[0]) / int(limit[1])))
    return max(count, 1)


def memory() -> float:
    """In bytes."""
    limits = _read("memory.max") + _read("memory/memory.limit_in_bytes")
    return min((int(limit) for limit in limits if limit.isdigit()), default=math.inf)


def _read(name: str) -> list[str]:
    with suppress(OSError):
        return (_CGROUPS / name).read_text().split()
    return []
