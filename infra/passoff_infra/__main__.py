"""The entry of the `passoff` command."""

import os
import sys


def main() -> None:
    # A worker's job process needs this seed. A worker that has it too can fork that process, and share its memory.
    if sys.argv[1:2] == ["worker"] and os.environ.get("PYTHONHASHSEED") != "0":
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONHASHSEED": "0"})
    from passoff_infra.cli import commands

    commands.main()


if __name__ == "__main__":
    main()
