"""Joins a script and what it imports into one file, so that a site needs one plain `<script>` tag and one request.

It understands just what `scripts/` uses: one-line imports from the same folder, `export` before a declaration, and
comments on lines of their own. The modules end up in one scope, so their top-level names must differ.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

_IMPORT = re.compile(r'import (?P<names>.+) from "\./(?P<file>[\w.]+)".*;')


def joined(entry: Path) -> str:
    return "\n".join(["(() => {", '"use strict";', *_lines(entry, set()), "})();\n"])


def _lines(module: Path, seen: set[str]) -> Iterator[str]:
    for line in _code(module):
        if not (match := _IMPORT.fullmatch(line)):
            yield line.removeprefix("export ")
        elif match["file"] not in seen:
            seen.add(match["file"])
            imported = module.with_name(match["file"])
            if imported.suffix == ".css":
                yield f"const {match['names']} = new CSSStyleSheet();"
                yield f"{match['names']}.replaceSync({json.dumps(''.join(_code(imported)))});"
            else:
                yield from _lines(imported, seen)


def _code(file: Path) -> list[str]:
    lines = map(str.strip, file.read_text(encoding="utf-8").splitlines())
    return [line for line in lines if line and not line.startswith(("//", "/*"))]
