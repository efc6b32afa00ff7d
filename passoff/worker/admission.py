"""How many more jobs a shared process may start.

Nobody knows beforehand whether a job computes or waits. So a process starts a few, looks at what they do to its core,
and starts four times as many if it has time to spare. A full one only replaces the jobs that end, which leaves the rest
to other processes.
"""

import time
from collections.abc import Callable
from math import inf

import psutil

SAMPLE = 0.01
"""Seconds between looks."""

# Shares of a core. Handlers that compute are known by the lower one even when other programs take turns with them.
_COMPUTING, _BUSY = 0.35, 0.85
# CPU seconds for each exchange with Redis, above which the time is the handlers' and not Passoff's.
_HEAVY = 0.0015
# A job that nobody else takes gets in after this long, or short jobs would wait for the end of long ones.
_PATIENCE, _MOST_PATIENCE = 0.25, 2.0
# Enough that the core has work while one job's end and the next one's claim are with Redis.
_OVERLAP = 2
_FEW, _WIDEST = 16, 1024


class Admission:
    def __init__(self, exchanges: Callable[[], int]) -> None:
        self._exchanges = exchanges
        self._last = self._read()
        self.needs_help = False
        """Work is waiting for which it has no time."""
        self._credits = self._window = 1
        self._started = self._ended = 0
        self._is_light = True
        self._recent_cpu = self._recent_exchanges = 0.0
        self._had_time, self._last_end = self._last[0], -inf
        self._trickle = _Trickle()

    @property
    def next_look(self) -> float:
        """Seconds. Each look takes the GIL from a handler, so a core that stays full is left in peace for longer."""
        return min(max(SAMPLE, (self._last[0] - self._had_time) / 4), 5 * SAMPLE)

    def room(self, running: int) -> int:
        return max(self._credits, _OVERLAP - running if self._last[0] < self._last_end + _PATIENCE else 0)

    def started(self, count: int) -> None:
        self._credits -= count
        self._started += count
        if count and self._credits <= 0 and not self._ended and self._window < _FEW:
            # The next look must see what these jobs do, and not the quiet before them.
            self._last = self._read()

    def ended(self) -> None:
        self._credits += 2 if self._is_light else 1
        self._ended += 1

    def look(self, *, has_work: bool) -> None:
        if time.monotonic() < self._last[0] + SAMPLE:
            return
        sample = now, _, _ = self._read()
        seconds, cpu, exchanges = (new - old for new, old in zip(sample, self._last, strict=True))
        # A burst's jobs start, run and end in waves, each of which is longer than a sample.
        fading = 0.5 ** (seconds / SAMPLE)
        self._recent_cpu = self._recent_cpu * fading + cpu
        self._recent_exchanges = self._recent_exchanges * fading + exchanges + self._started
        self._is_light = self._recent_cpu < _HEAVY * max(self._recent_exchanges, 1)
        self._last_end = now if self._ended else self._last_end
        is_full = cpu > seconds * (_BUSY if self._is_light else _COMPUTING)
        if self._is_light and self._recent_exchanges > 16 and now < self._last_end + _PATIENCE:
            # Quick jobs cost least in large batches, and hold nothing up.
            self._credits = self._window = min(max(self._credits, self._window, 2 * self._ended), _WIDEST)
        elif is_full:
            self._window, self._credits = max(self._window // 2, 1), min(self._credits, self._ended)
        elif has_work:
            self._credits = self._window = min(self._window * (4 if self._credits <= 0 else 1), _WIDEST)
        else:
            self._credits = self._window = min(self._window, max(2 * self._started, 1))
        if is_full and has_work and not self._ended and self._credits <= 0:
            self._credits = self._trickle.due(now) or self._credits
        else:
            self._trickle.reset(keeps_pace=has_work)
        self._had_time = self._had_time if is_full else now
        self.needs_help = has_work and now - self._had_time > (0.5 if self._is_light else 3 * SAMPLE)
        self._last, self._started, self._ended = sample, 0, 0

    def _read(self) -> tuple[float, float, float]:
        return time.monotonic(), time.process_time(), self._exchanges()


class _Trickle:
    """Lets jobs into a full process: ever more while they turn out to wait, and ever more seldom while they compute."""

    def __init__(self) -> None:
        self.reset(keeps_pace=False)

    def reset(self, *, keeps_pace: bool) -> None:
        self._since: float | None = None
        if not keeps_pace:
            self._patience, self._size, self._computing = _PATIENCE, 0, 1
            self._times: dict[int, float] = {}

    def due(self, now: float) -> int:
        self._since = self._since or now
        if now < self._since + self._patience:
            return 0
        earlier, self._times = self._times, {t.id: t.user_time + t.system_time for t in psutil.Process().threads()}
        computing = sum(used > earlier.get(thread, 0) + 0.015 for thread, used in self._times.items())
        self._since, before, self._computing = now, self._computing, computing if earlier else 1
        if earlier and computing > before:
            self._patience, self._size = min(4 * self._patience, _MOST_PATIENCE), 0
            return 0
        self._size = min(2 * self._size or 1, _WIDEST)
        self._patience = self._patience if self._size == 1 else _PATIENCE
        return self._size
