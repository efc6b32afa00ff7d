"""Prints one folder's catalog, so that the scaler need not import its code."""

import sys
from pathlib import Path

from pydantic_core import to_json

from passoff.model.settings import load_settings
from passoff.worker.ipc import exit_now
from passoff.worker.loader import BrokenHandler, enter_app, load_folder, load_shared, start_integrations

if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    enter_app(folder.parent)
    try:
        load_shared(folder.parent)
        start_integrations(load_settings(), "", definitions := load_folder(folder))
    except BrokenHandler as broken:
        print(broken, file=sys.stderr)
        exit_now(1)
    print(f"\nCATALOG {to_json([definition.spec for definition in definitions]).decode()}")
    exit_now(0)
