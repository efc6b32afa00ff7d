"""Whose a request is, and how much of this process each anonymous address holds."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from ipaddress import IPv6Address, IPv6Network

from starlette.types import Scope

from passoff.model.messages import _
from passoff.model.storage import KIB, MIB
from passoff_gateway.problems import Problem

_MOST_HELD = 64 * MIB
_A_REQUEST = 32 * KIB


def address_of(scope: Scope) -> str:
    """Behind a trusted proxy, the visitor's."""
    return address_block(scope["client"][0] if scope.get("client") else "unknown")


@lru_cache(maxsize=1024)
def address_block(host: str) -> str:
    """One IPv6 customer has a whole /64."""
    try:
        address = IPv6Address(host)
    except ValueError:
        return host[:64] or "unknown"
    return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))


class Holdings:
    """The memory that open requests take: bodies on their way in, replies on their way out, and streams of events."""

    def __init__(self) -> None:
        self._held = Counter[str]()

    def take(self, address: str, size: int) -> bool:
        """An address that holds nothing may take any amount."""
        held = self._held.get(address, 0)
        if held and held + size + _A_REQUEST > _MOST_HELD:
            return False
        self._held[address] = held + size + _A_REQUEST
        return True

    def give_back(self, address: str, size: int) -> None:
        self._held[address] -= size + _A_REQUEST
        if not self._held[address]:
            del self._held[address]

    @contextmanager
    def hold(self, address: str | None, size: int = 0) -> Iterator[None]:
        """None stands for a holder of the token."""
        if address and not self.take(address, size):
            detail = _("Too many requests from your address are open at once. Try again in a moment.")
            raise Problem(429, detail, headers={"retry-after": "5"})
        try:
            yield
        finally:
            if address:
                self.give_back(address, size)
