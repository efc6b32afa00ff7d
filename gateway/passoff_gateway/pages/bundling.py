"""Joins a script and what it imports into one file, so that a site needs one plain `<script>` tag and one request.

It follows one-line imports from the same folder, and drops `export` before a declaration. The modules end up in one
scope, so their top-level names must differ.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from rcssmin import cssmin
from rjsmin import jsmin

_IMPORT = re.compile(r'import (?P<names>.+) from "\./(?P<file>[\w.]+)".*;')


def bundle(entry: Path) -> str:
    script: str = jsmin("\n".join(["(() => {", '"use strict";', *_lines(entry, set()), "})();"]))
    return script


def _lines(module: Path, seen: set[str]) -> Iterator[str]:
    for line in module.read_text(encoding="utf-8").splitlines():
        if not (match := _IMPORT.fullmatch(line)):
            yield line.removeprefix("export ")
        elif match["file"] not in seen:
            seen.add(match["file"])
            imported = module.with_name(match["file"])
            if imported.suffix == ".css":
                yield f"const {match['names']} = new CSSStyleSheet();"
                yield f"{match['names']}.replaceSync({json.dumps(cssmin(imported.read_text(encoding='utf-8')))});"
            else:
                yield from _lines(imported, seen)
