"""Joins a script and what it imports into one file, so that a site needs one plain `<script>` tag and one request.

Comments and spare spaces are left out. It understands just what `scripts/` uses: one-line imports from the same folder,
`export` before a declaration, comments on lines of their own, strings in double quotes or unnested backticks, and
regular expressions with no space or quote. The modules end up in one scope, so their top-level names must differ.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

_IMPORT = re.compile(r'import (?P<names>.+) from "\./(?P<file>[\w.]+)".*;')
_STRING_OR_SPACED_SIGN = re.compile(r'("(?:\\.|[^"])*"|`[^`]*`)| ?([=,:;{}()?&|<>]) ?')
_SPACED_CSS_SIGN = re.compile(r" ?([{};,]) ?|(:) ")


def joined(entry: Path) -> str:
    lines = ["(() => {", '"use strict";', *_lines(entry, set()), "})();"]
    return "".join(line if line.endswith((";", "{", ",")) else line + "\n" for line in lines)


def _lines(module: Path, seen: set[str]) -> Iterator[str]:
    for line in _code(module):
        if not (match := _IMPORT.fullmatch(line)):
            yield _STRING_OR_SPACED_SIGN.sub(r"\1\2", line.removeprefix("export "))
        elif match["file"] not in seen:
            seen.add(match["file"])
            imported = module.with_name(match["file"])
            if imported.suffix == ".css":
                rules = _SPACED_CSS_SIGN.sub(r"\1\2", "".join(_code(imported)))
                yield f"const {match['names']} = new CSSStyleSheet();"
                yield f"{match['names']}.replaceSync({json.dumps(rules)});"
            else:
                yield from _lines(imported, seen)


def _code(file: Path) -> list[str]:
    lines = map(str.strip, file.read_text(encoding="utf-8").splitlines())
    return [line for line in lines if line and not line.startswith(("//", "/*"))]
