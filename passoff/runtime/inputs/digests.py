"""The digest of one value: the same in every process, and of bounded cost.

Digests are kept in the records of running jobs, so a change to how a value is spelled here fails those jobs.
"""

from collections.abc import Collection
from hashlib import blake2b
from typing import Any, NamedTuple

from passoff.runtime.inputs.kinds import (
    COMMON,
    FULL,
    MARK,
    Field,
    entries_of,
    is_default,
    is_plain,
    kind_of,
    kind_of_class,
    spell_text,
)
from passoff.runtime.inputs.masking import is_secret, mask

SAMPLE = 500
LENGTH = 10
"""Of a digest."""

_CHARACTERS = 64
"""Text costs one value for each so many."""
_SHORT = 4096
"""Text up to this length is never sampled."""
_FEW = 32
"""Nor is a container with up to so many items."""
_DEEPEST = 40


class Look(NamedTuple):
    digest: str
    whole: bool
    """Whether it covers all of the value."""
    mutable: bool
    cost: int


def look(value: object, limit: int, frozen: bool, keys: dict[int, Any]) -> Look:
    """With `frozen`, the mutable parts do not count. `keys` keeps the keys of ORM rows from one look to the next."""
    walk = _Walk(limit, frozen, keys)
    try:
        return Look(_hash(walk.read(value)), True, walk.mutable, limit - walk.left)
    except _TooLarge:
        size = min(limit, FULL // 2)
        sample = _Sample(size, frozen, keys)
        return Look(_hash(sample.read(value)), False, sample.mutable, limit - walk.left + size - sample.left)


def glance(value: Any) -> str | None:
    """What `look` would give, sooner, if the value is one of the commonest scalars."""
    cls = type(value)
    if cls is str:
        return _hash(spell_text(value)) if len(value) <= _SHORT else None
    spell = COMMON.get(cls)
    return _hash(spell(value)) if spell else None


def _hash(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=LENGTH // 2).hexdigest()


class _TooLarge(Exception):
    pass


class _Walk:
    """Spells out all of a value, or raises. Which of the two it does never depends on the order of a dict or a set."""

    def __init__(self, limit: int, frozen: bool, keys: dict[int, Any]) -> None:
        self.limit = self.left = limit
        self.frozen = frozen
        self.keys = keys
        self.mutable = False
        self.path: dict[int, int] = {}

    def read(self, value: Any) -> str:
        self.left -= 1
        if self.left < 0:
            self.ran_out()
        cls: type = type(value)
        if cls is str and len(value) < _CHARACTERS:
            return spell_text(value)
        if spell := COMMON.get(cls):
            return spell(value)
        form, convert, mutable = kind_of_class(cls)
        if form == "scalar":
            return str(convert(value))
        path = self.path
        if (mutable and self.frozen) or len(path) >= _DEEPEST:
            return MARK
        if id(value) in path:
            return f"^{len(path) - path[id(value)]}"
        self.mutable |= mutable
        path[id(value)] = len(path)
        text: str = getattr(self, form)(convert(value))
        del path[id(value)]
        return text

    def ran_out(self) -> None:
        raise _TooLarge

    def text(self, value: str | bytes) -> str:
        if len(value) > self.limit * _CHARACTERS:
            raise _TooLarge
        return self.whole_text(value)

    def whole_text(self, value: str | bytes) -> str:
        text = spell_text(_decode(value))
        # The price is that of the masked text, or a longer secret could tip a value over the limit.
        self.left -= len(text) // (_CHARACTERS + 4)
        if self.left < 0:
            self.ran_out()
        return text if isinstance(value, str) else "b" + text

    def ordered(self, items: Any) -> str:
        if len(items) > self.left:
            raise _TooLarge
        return f"[{','.join(map(self.read, items[:]))}]"

    def unordered(self, items: Collection[Any]) -> str:
        if len(items) > self.left:
            raise _TooLarge
        entries = []
        for key, value in entries_of(items):
            self.left += 1
            entries.append(f"{self.read(key)}:{self.read(value)}")
        return f"{{{','.join(sorted(entries))}}}"

    def record(self, fields: list[tuple[str, Any, "Field"]]) -> str:
        kept = {}
        for name, value, field in fields:
            if not is_plain(value, self.frozen) or is_secret(name, value):
                continue
            if not is_default(value, field):
                kept[name] = value
            elif not self.frozen and kind_of(value).form not in ("scalar", "text"):
                self.mutable = True
        return self.unordered(kept.items())

    def row(self, row: tuple[int, str, tuple[Any, ...]]) -> str:
        identity, table, key = row
        self.mutable = True
        # Django clears the key of a row that it deletes.
        if any(part is None for part in key):
            key = self.keys.get(identity, key)
        self.keys[identity] = key
        return self.ordered((table, *key))


class _Sample(_Walk):
    """Spells out lengths, ends, and as much between the ends as the limit allows."""

    def ran_out(self) -> None:
        pass

    def within(self, share: int, value: object) -> str:
        rest, self.left = self.left - share, share
        text = self.read(value)
        self.left += rest
        return text

    def text(self, value: str | bytes) -> str:
        size, width = len(value), 8 * _CHARACTERS
        if size <= max(self.left * _CHARACTERS, _SHORT):
            return self.whole_text(value)
        count, pieces = max(self.left // 8, 2), []
        self.left -= count * 8
        for start in (n * (size - width) // (count - 1) for n in range(count)):
            # A piece may hold half of a temporary name or a secret, which only its surroundings show.
            around = _decode(value[max(start - width // 2, 0) : start + width + width // 2])
            pieces.append(_decode(value[start : start + width]) if mask(around) == around else MARK)
        return f"{size}~{''.join(pieces)}"

    def ordered(self, items: Any) -> str:
        size, before = len(items), self.left
        if before <= 0 or not size:
            return f"[{size}~]"
        parts = [self.within(before // min(size, 3), item) for item in items[:1]]
        # The first item tells what one costs, and so how many of them the limit allows.
        cost = max(before - self.left, 1)
        count = size if size <= _FEW else max(self.left // cost, 1)
        picked = items[size - 1 : 0 : -max(-((1 - size) // count), 1)]
        for n, item in enumerate(picked):
            parts.append(self.within(max(self.left // (len(picked) - n), min(2 * cost, self.left // 2)), item))
        return f"[{size}~{','.join(parts)}]"

    def unordered(self, items: Collection[Any]) -> str:
        left = self.left
        # No sample can ignore their order without reading every key.
        if left <= 0 or len(items) > max(left, _FEW):
            return f"{{{len(items)}~}}"
        by_key: dict[str, Any] = {}
        for key, value in entries_of(items):
            before = self.left
            text = self.within(min(left // len(items), _FEW), key)
            self.left = min(self.left + 1, before)
            # Values whose keys are spelled alike have no order.
            by_key[text] = None if text in by_key else value
        keys = sorted(by_key)
        return f"{{{len(items)}~{','.join(keys)}{self.ordered([by_key[key] for key in keys])}}}"


def _decode(value: str | bytes) -> str:
    return value if isinstance(value, str) else str(value, "latin-1")
