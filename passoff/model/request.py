"""The request that made a job, for a function with `raw=True`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

_NEVER_KEPT = ("authorization", "proxy-authorization", "cookie")


class Headers(Mapping[str, str]):
    """Names may be given in any case. The values of a repeated header are joined with commas."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._values: dict[str, str] = {}
        for given, value in pairs:
            if (name := given.lower()) not in _NEVER_KEPT:
                self._values[name] = f"{self._values[name]}, {value}" if name in self._values else value

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


@dataclass(frozen=True, repr=False)
class Request:
    headers: Mapping[str, str]
    body: bytes
    """Exactly as it was sent."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "headers", Headers(self.headers.items()))
