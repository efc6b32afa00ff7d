"""The attempts that wait in place in a job process. They hold a stack, but none of its slots."""

import threading
from collections.abc import Callable


def most_parked(concurrency: int) -> int:
    return max(100, 10 * concurrency)


class Parking:
    """For use from any thread."""

    def __init__(self, places: int, on_parked: Callable[[], object]) -> None:
        self._places, self._on_parked = places, on_parked
        self._lock = threading.Lock()
        self._reserved: set[object] = set()
        self.parked: set[object] = set()

    def reserve(self, run: object, *, needed: bool) -> bool:
        """Half of the places are kept for those that need them."""
        with self._lock:
            if len(self._reserved) < self._places // (1 if needed else 2):
                self._reserved.add(run)
            return run in self._reserved

    def set_parked(self, run: object, parked: bool) -> None:
        if parked:
            self.parked.add(run)
            self._on_parked()
        else:
            self.parked.discard(run)
            self._reserved.discard(run)
