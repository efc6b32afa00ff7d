"""Links the Lua modules into the one script that Redis runs, and finds a line of that script in its file."""

import hashlib
import re
from bisect import bisect_right
from pathlib import Path

_FOLDER = Path(__file__).parent

# Redis has no `require`. This one runs a module on first use, so a batch pays only for the modules that it needs.
_HEAD = """local modules, loaded = {}, {}
local function require(name)
  local module = loaded[name]
  if not module then
    module = modules[name]()
    loaded[name] = module
  end
  return module
end
"""


def _link(paths: list[Path]) -> tuple[str, list[int]]:
    """The script, and the line before each file's first."""
    text, offsets = _HEAD, []
    for path in paths:
        text += f"function modules.{path.stem}()\n"
        offsets.append(text.count("\n"))
        text += f"{path.read_text(encoding='utf-8')}end\n"
    return text + "return modules.dispatch()\n", offsets


PATHS = sorted([*_FOLDER.glob("*.lua"), *_FOLDER.glob("lua/*.lua")])
SOURCE, _OFFSETS = _link(PATHS)
SHA = hashlib.sha1(SOURCE.encode(), usedforsecurity=False).hexdigest()


def locate(message: str) -> str:
    """Rewrites each `user_script:LINE` in an error as a file and a line in it."""

    def place(found: re.Match[str]) -> str:
        index = bisect_right(_OFFSETS, int(found[1]) - 1) - 1
        if index < 0:
            return found[0]
        return f"passoff/store/{PATHS[index].relative_to(_FOLDER).as_posix()}:{int(found[1]) - _OFFSETS[index]}"

    return re.sub(r"@?user_script: ?(\d+)", place, message)
