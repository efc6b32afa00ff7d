"""Slows down an address that tries one token after another."""

import time
from math import ceil

from passoff_gateway.problems import Problem

_MOST_WRONG, _SECONDS = 10, 60
_MOST_ADDRESSES = 10_000


class Guesses:
    """Only different tokens count, so a program with an outdated one shuts out no other at its address."""

    def __init__(self) -> None:
        self._wrong: dict[str, tuple[float, set[int]]] = {}
        """By address, oldest first: when its count is over, and the hashes of what it has tried."""

    def __bool__(self) -> bool:
        return bool(self._wrong)

    def admit(self, address: str) -> None:
        """Call before looking at a token. If the right one got by, guessing could go on."""
        now = time.monotonic()
        while self._wrong and next(iter(self._wrong.values()))[0] <= now:
            del self._wrong[next(iter(self._wrong))]
        over, tried = self._wrong.get(address, (now, set()))
        if len(tried) >= _MOST_WRONG:
            wait = ceil(over - now)
            detail = f"Too many wrong tokens have come from your address. Try again in {wait} s."
            raise Problem(429, detail, headers={"retry-after": str(wait)})

    def note_wrong(self, address: str, token: bytes) -> None:
        self._wrong.setdefault(address, (time.monotonic() + _SECONDS, set()))[1].add(hash(token))
        if len(self._wrong) > _MOST_ADDRESSES:
            del self._wrong[next(iter(self._wrong))]
