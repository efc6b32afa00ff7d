"""When a cron line next falls due."""

from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError


def next_tick(line: str, timezone: str, after: float) -> float:
    """Raises `ValueError` for a line or a time zone that is malformed."""
    try:
        ticks = CronSim(line, datetime.fromtimestamp(after, ZoneInfo(timezone)))
        # In the second of two equal hours, the first tick on offer can be that of the first hour.
        return next(tick.timestamp() for tick in ticks if tick.timestamp() > after)
    except (ZoneInfoNotFoundError, OSError):
        raise ValueError(f"timezone={timezone!r} is unknown. Use a name such as 'Europe/Oslo'.") from None
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"cron={line!r}: {str(error) or 'It never falls due'}. Write it as '30 9 * * MON'.") from None
