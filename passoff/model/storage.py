"""Where a job's values are kept. Small ones are in Redis, and any other is a file to which Redis holds a reference."""

from dataclasses import dataclass
from typing import NamedTuple

KIB = 1024
MIB = 1024 * KIB

LARGEST_INLINE = 16 * KIB
MAX_INLINE = 128 * MIB
MAX_STORED = 2048 * MIB

# Many small values add up, so the more a job has in Redis, the smaller a value must be to join them.
_LARGEST_WHILE_UNDER = ((512 * KIB, LARGEST_INLINE), (32 * MIB, KIB))
_ALWAYS_INLINE = 64


class FileRef(NamedTuple):
    """A value in one of its job's files. Its text starts with `@`, which no JSON does."""

    name: str
    offset: int
    size: int

    def __str__(self) -> str:
        return f"@{self.name}:{self.offset}:{self.size}"

    @classmethod
    def parse(cls, stored: str) -> "FileRef":
        name, offset, size = stored[1:].split(":")
        return cls(name, int(offset), int(size))


def is_file_ref(stored: str) -> bool:
    return stored.startswith("@")


@dataclass(slots=True)
class Usage:
    """The bytes that a job's steps and maps take."""

    inline: int = 0
    spilled: int = 0

    def fits_inline(self, size: int) -> bool:
        for total, largest in _LARGEST_WHILE_UNDER:
            if self.inline < total:
                return size <= largest
        return size <= _ALWAYS_INLINE
