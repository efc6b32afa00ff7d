"""Prints one folder's catalog, so that the scaler need not import its code."""

import sys
from pathlib import Path

from pydantic_core import to_json

from passoff.worker.ipc import exit_now
from passoff.worker.loader import BrokenHandler, load_folder

if __name__ == "__main__":
    try:
        specs = [definition.spec for definition in load_folder(Path(sys.argv[1]))]
    except BrokenHandler as broken:
        print(broken, file=sys.stderr)
        exit_now(1)
    print(f"\nCATALOG {to_json(specs).decode()}")
    exit_now(0)
