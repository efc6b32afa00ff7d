"""Reads a CSV file as spreadsheets save it, and writes one that they show as it is."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, takewhile

from passoff import Fail, Upload

Row = tuple[int, list[str]]
"""Its number as a spreadsheet shows it, and its cells."""

NAME, EMAIL = r"name|nom|naam|navn", r"mail|courriel|correo|e-?post"

_HEADING = re.compile(f"{NAME}|{EMAIL}", re.IGNORECASE)
_SEPARATORS = ",;\t|"
_LOOKED_AT = 200
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF")


@dataclass(frozen=True)
class Sheet:
    separator: str
    columns: list[str]
    rows: list[Row]


def read_sheet(file: Upload) -> Sheet:
    with file.open() as raw:
        if raw.read(4) in _NOT_TEXT:
            raise Fail("This is not a CSV file. In your spreadsheet, choose Save As, and then CSV.")
    with file.text() as text:
        lines = list(text)
    # Excel writes this line and does not show it.
    named = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
    lines = lines[bool(named) :]
    try:
        separator = named[1] if named else max(_SEPARATORS, key=lambda each: _fit(lines, each))
        rows = list(_rows(lines, separator))
    except csv.Error as error:
        raise Fail(f"The file cannot be read as CSV: {error}.") from None
    if not rows:
        raise Fail("The file has no rows.")
    # Only a row that names a column is taken for the header. Any other might be someone's, and must not go unnoticed.
    top = takewhile(lambda row: not any("@" in cell for cell in row[1]), rows[:_LOOKED_AT])
    named_rows = [n for n, (_, cells) in enumerate(top) if _filled(cells) > 1 and any(map(_HEADING.search, cells))]
    start = max(named_rows, key=lambda n: _filled(rows[n][1]), default=None)
    header, rows = ([], rows) if start is None else (rows[start][1], rows[start + 1 :])
    width = max(len(cells) for cells in chain([header], (cells for _, cells in rows[:_LOOKED_AT])))
    return Sheet(separator, _names(header, width), rows)


def write_sheet(separator: str, rows: list[list[str]]) -> bytes:
    """With the mark by which Excel knows UTF-8."""
    csv.writer(out := io.StringIO(), delimiter=separator, quoting=csv.QUOTE_ALL).writerows(map(_as_text, rows))
    return out.getvalue().encode("utf-8-sig")


def _as_text(cells: list[str]) -> list[str]:
    """A spreadsheet would run a formula, and drop a number's leading zeros or its digits past the 15th."""
    return ["'" + cell if re.match(r"[=+\-@\t\r]|0\d+$|\d{16,}$", cell) else cell for cell in cells]


def _rows(lines: list[str], separator: str) -> Iterator[Row]:
    for number, cells in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1):
        if _filled(cells := [cell.strip() for cell in cells]):
            yield number, cells


def _fit(lines: list[str], separator: str) -> tuple[int, int]:
    """How many of the first rows have the same number of cells, and what that is."""
    widths = Counter(len(cells) for _, cells in islice(_rows(lines, separator), _LOOKED_AT) if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _names(header: list[str], width: int) -> list[str]:
    names: list[str] = []
    for n, given in enumerate(header + [""] * (width - len(header)), 1):
        name = " ".join(given.split())[:60] or f"Column {n}"
        names.append(f"{name} (column {n})" if name in names else name)
    return names
