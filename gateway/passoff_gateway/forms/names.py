"""Arranges a form's flat names, such as `items[0][sku]` or `address.city`, as a tree."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from passoff_gateway.forms.bounds import MAX_DEPTH
from passoff_gateway.problems import Problem

_NESTED = re.compile(r"[^.\[\]]++(?:\[[^\[\]]*+\]|\.[^.\[\]]++)++")
_SEGMENT = re.compile(r"\[([^\]]*)\]|([^.\[\]]+)")
_LINE_END = re.compile(r"\r\n?")


Pairs = list[tuple[str, str]]


class Saved(str):
    """The text of a file that was sent for a field which takes text."""


@dataclass(slots=True)
class Sent:
    """All that was sent under one name."""

    values: list[str] = field(default_factory=list)
    children: dict[str, "Sent"] = field(default_factory=dict)
    listed: bool = False
    """The name ended in `[]`."""

    def child(self, name: str) -> "Sent":
        return self.children.get(name) or Sent()

    @property
    def blank(self) -> bool:
        return not any(map(tidy, self.values)) and all(child.blank for child in self.children.values())

    @property
    def numbered(self) -> bool:
        return all(name.isascii() and name.isdigit() for name in self.children)

    def rows(self) -> list["Sent"]:
        """The numbered children in order, less the blank ones: a form offers more rows than people fill in."""
        order = sorted(self.children, key=lambda index: (len(index.lstrip("0")), index.lstrip("0")))
        return [row for index in order if not (row := self.children[index]).blank]

    def find(self, paths: list[list[Any]], shown: str) -> tuple[list[Any], "Sent"]:
        """What was sent for a field, and the one of its model's paths to put it at. A page sends it as `shown`."""
        if len(paths) == 1 and paths[0] == [shown]:
            return paths[0], self.child(shown)
        for path in paths:
            if not (sent := reduce(Sent._step, path, self)).blank:
                return path, sent
        return [shown] if [shown] in paths else paths[0], self.child(shown)

    def _step(self, step: str | int) -> "Sent":
        if isinstance(step, int) and -len(self.values) <= step < len(self.values):
            return Sent([self.values[step]])
        return self.child(str(step))


def tidy(text: str) -> str:
    """Text less what editors and browsers add to it: a byte order mark, outer spaces, and carriage returns."""
    text = text.lstrip("\ufeff").strip()
    return _LINE_END.sub("\n", text) if "\r" in text else text


def split_name(name: str, literal: Container[str]) -> tuple[list[str], bool]:
    """The segments, and whether the name ends in `[]`. A name in `literal` is an alias with a dot or a bracket."""
    if name in literal or not _NESTED.fullmatch(name):
        return [name], False
    if "." in name and (head := name.partition("[")[0]) != name and head in literal:
        segments, listed = split_name("_" + name.removeprefix(head), ())
        return [head, *segments[1:]], listed
    if len(_SEGMENT.split(name, MAX_DEPTH)[-1]) > 0:
        raise Problem(413, f"A field's name may be nested at most {MAX_DEPTH} levels deep.")
    return [bracketed or bare for bracketed, bare in _SEGMENT.findall(name.removesuffix("[]"))], name.endswith("[]")


def arrange(pairs: Iterable[tuple[str, str]], literal: Container[str]) -> Sent:
    root = Sent()
    for name, value in pairs:
        segments, listed = split_name(name, literal)
        node = root
        for segment in segments:
            node = node.children.setdefault(segment, Sent())
        node.values.append(value)
        node.listed |= listed
    return root
