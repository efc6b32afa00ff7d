"""When a cron line next falls due."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

_NAMED = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def next_tick(line: str, timezone: str, after: float) -> float:
    """Raises `ValueError` for a line or a time zone that is malformed."""
    found = re.fullmatch(r"\s*(?:(?:CRON_)?TZ=(\S+)\s+)?(?:cron\((.*)\)|(.*?))\s*", line, re.DOTALL)
    assert found
    timezone = found[1] or timezone
    try:
        ticks = CronSim(_as_usual(found[2] or found[3] or ""), datetime.fromtimestamp(after, ZoneInfo(timezone)))
        # In the second of two equal hours, the first tick on offer can be that of the first hour.
        return next(tick.timestamp() for tick in ticks if tick.timestamp() > after)
    except (ZoneInfoNotFoundError, OSError):
        raise ValueError(f"timezone={timezone!r} is unknown. Use a name such as 'Europe/Oslo'.") from None
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"cron={line!r}: {str(error) or 'It never falls due'}. Write it as '30 9 * * MON'.") from None


def _as_usual(line: str) -> str:
    """Five fields, or six with the seconds first. Quartz and AWS write `?` for one of the two days, and add a year."""
    fields = _NAMED.get(line.lower(), line).split()
    has_year = len(fields) == 7 or (len(fields) == 6 and "?" in (fields[2], fields[4]))
    if has_year and fields.pop() != "*":
        raise CronSimError("A year cannot be chosen")
    if len(fields) > 4 and fields[-3] == "?" and re.search(r"(?<![#/])[0-9]", fields[-1]):
        raise CronSimError("Crons that write ? disagree on whether day 1 is Sunday or Monday, so name the weekday")
    if fields:
        days = re.sub(r"(?i)(mon|tue|wed|thu|fri|sat|sun)[a-z]*day", r"\1", fields[-1])
        fields[-1] = re.sub(r"(?i)-sun\b", "-7", days)
    return " ".join("*" if field == "?" else field for field in fields)
