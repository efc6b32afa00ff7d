"""Times as they are stored and shown."""

from datetime import UTC, datetime
from functools import lru_cache
from math import ceil


def millis(seconds: float) -> int:
    return ceil(seconds * 1000)


def iso(seconds: float) -> str:
    whole, part = divmod(round(seconds * 1000), 1000)
    return f"{_iso_second(whole)}.{part:03}Z"


@lru_cache(maxsize=4096)
def _iso_second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()[:19]
