"""String formats, judged by the types that the worker will use.

JSON Schema's own rules are stricter: they refuse international addresses, and the times that browsers send.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from ipaddress import IPv4Address, IPv6Address
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, EmailStr, IPvAnyAddress, NameEmail, TypeAdapter, ValidationError


@dataclass(frozen=True)
class Format:
    accepts: Callable[[str], bool]
    sentence: str


def _like(kind: Any, start: str = "") -> Callable[[str], bool]:
    adapter: TypeAdapter[Any] = TypeAdapter(kind)
    opening = re.compile(start)

    def accepts(text: str) -> bool:
        try:
            adapter.validate_python(text)
        except ValidationError:
            return False
        return opening.match(text) is not None

    return accepts


_DAY = r"\d{4}-\d\d-\d\d"  # pydantic alone would read 20270131 as seconds since 1970.
_UUID = Format(_like(UUID), "Enter a UUID, like 123e4567-e89b-42d3-a456-426614174000.")

FORMATS = {
    "email": Format(_like(EmailStr), "Enter an email address, like name@example.com."),
    "name-email": Format(_like(NameEmail), "Enter an email address, like Ada <name@example.com>."),
    "date": Format(_like(date, _DAY), "Enter a date as YYYY-MM-DD, like 2027-01-31."),
    "date-time": Format(_like(datetime, _DAY), "Enter a date and time as YYYY-MM-DDTHH:MM, like 2027-01-31T09:30."),
    "time": Format(_like(time), "Enter a time as HH:MM, like 09:30."),
    "duration": Format(_like(timedelta), "Enter a length of time as HH:MM:SS, like 01:30:00."),
    "uri": Format(_like(AnyUrl), "Enter a full web address, like https://example.com."),
    "ipv4": Format(_like(IPv4Address), "Enter an IPv4 address, like 192.0.2.1."),
    "ipv6": Format(_like(IPv6Address), "Enter an IPv6 address, like 2001:db8::1."),
    "ipvanyaddress": Format(_like(IPvAnyAddress), "Enter an IP address, like 192.0.2.1."),
    **{f"uuid{version}": _UUID for version in ("", 1, 3, 4, 5, 6, 7, 8)},
}
