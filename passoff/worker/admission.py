"""How many more jobs a shared process may start.

Nobody knows beforehand whether a job computes or waits. So a process starts a few, looks at what they do to its core,
and starts four times as many if it has time to spare. A full one only replaces the jobs that end, which leaves the rest
to other processes.
"""

import time
from collections.abc import Callable

SAMPLE = 0.01
"""Seconds between looks."""

# Shares of a core. Handlers that compute are known by the lower one even when other programs take turns with them.
_COMPUTING, _BUSY = 0.35, 0.85
# CPU seconds for each exchange with Redis, above which the time is the handlers' and not Passoff's.
_HEAVY = 0.0015
# A job that nobody else takes gets in after this long, or short jobs would wait for the end of long ones.
_PATIENCE = 0.25
_WIDEST = 1024


class Admission:
    def __init__(
        self,
        exchanges: Callable[[], int],
        clock: Callable[[], float] = time.monotonic,
        cpu: Callable[[], float] = time.process_time,
    ) -> None:
        self._clock, self._cpu, self._exchanges = clock, cpu, exchanges
        self._last = self._read()
        self.credits = self._window = 1
        self.needs_help = False
        """Work is waiting for which it has no time."""
        self._started = self._ended = self._stalls = 0
        self._is_light = True
        self._had_time = self._moved = self._last[0]

    def started(self, count: int) -> None:
        self.credits -= count
        self._started += count

    def ended(self) -> None:
        self.credits += 2 if self._is_light else 1
        self._ended += 1

    def look(self, *, has_work: bool) -> None:
        if self._clock() < self._last[0] + SAMPLE:
            return
        sample = now, _, _ = self._read()
        seconds, cpu, exchanges = (new - old for new, old in zip(sample, self._last, strict=True))
        self._is_light = cpu < _HEAVY * max(exchanges, self._started, 1)
        if cpu > seconds * (_BUSY if self._is_light else _COMPUTING):
            self._hold_back(now, has_work)
        else:
            is_short = has_work and self.credits <= 0
            self._window = min(4 * self._window, _WIDEST) if is_short else min(self._window, max(2 * self._started, 1))
            self.credits = max(self._window, min(self.credits, 2 * self._ended))
            self._had_time, self._moved, self._stalls = now, now, 0
        self.needs_help = has_work and now - self._had_time > (0.5 if self._is_light else 3 * SAMPLE)
        self._last, self._started, self._ended = sample, 0, 0

    def _read(self) -> tuple[float, float, float]:
        return self._clock(), self._cpu(), self._exchanges()

    def _hold_back(self, now: float, has_work: bool) -> None:
        self._window, self.credits = max(self._window // 2, 1), min(self.credits, 3 * self._ended)
        if self._ended or not has_work or now - self._last[0] > 2 * _PATIENCE:
            self._moved, self._stalls = now, 0
        elif now > self._moved + _PATIENCE:
            self.credits = min(2 ** (self._stalls // 4), _WIDEST)
            self._moved, self._stalls = now, min(self._stalls + 1, 40)
