"""The start of every process that runs handlers: it imports them, and then does what its supervisor says."""

import gc
import logging
import os
import shlex
import sys
from pathlib import Path
from typing import Any

import uvloop

from passoff.definition import Definition
from passoff.model.settings import load_settings
from passoff.process import children, logs
from passoff.process.lifeline import lead_group
from passoff.runtime.failures import printable
from passoff.worker import capture, forking, generators, shared
from passoff.worker.folders import function_folders, has_own_image, own_environment
from passoff.worker.ipc import ParentLink, exit_now, restore_signals
from passoff.worker.isolated import Isolated
from passoff.worker.loader import BrokenHandler, enter_app, load_folder, load_shared, start_integrations

log = logging.getLogger("passoff.worker")


def _load(orders: dict[str, Any], parent: ParentLink) -> tuple[dict[str, Definition], list[str]]:
    """The functions by name, and the folders that were imported."""
    definitions: dict[str, Definition] = {}
    added: dict[str, str] = {}
    imported, role, root = [], orders["role"], Path(orders["root"])
    of_the_app, broken_for_all = enter_app(root), None
    try:
        load_shared(root)
    except BrokenHandler as broken:
        broken_for_all = broken
    for folder in function_folders(root):
        is_wanted = orders.get("only") in (None, folder.name) and folder.name not in orders["skip"]
        if not is_wanted or (role == "shared" and has_own_image(folder)):
            continue
        parent.tell(importing=folder.name)
        try:
            if broken_for_all:
                raise broken_for_all
            if has_own_image(folder):
                _add_environment(folder, added, of_the_app)
            found = load_folder(folder)
        except (BrokenHandler, OSError, UnicodeError) as broken:
            remedy = _remedy(folder, broken)
            (log.warning if remedy else log.error)("Could not import %s. %s%s", folder.name, broken, remedy)
            if role == "managed":
                exit_now(1)
            parent.insist(broken=folder.name, why=printable(f"{broken}{remedy}"[:2000]))
            continue
        imported.append(folder.name)
        for definition in found:
            first = definitions.setdefault(definition.spec.name, definition)
            if first is not definition:
                log.error("Both %s and %s define %s. Rename one.", first.folder, folder.name, first.spec.name)
    parent.tell(importing=None)
    return definitions, imported


def _add_environment(folder: Path, added: dict[str, str], of_the_app: set[str]) -> None:
    """Outside containers the folders share one environment, in which a real variable wins over any `.env`."""
    own = own_environment(folder)
    if clashes := [name for name, value in own.items() if added.get(name, value) != value]:
        raise BrokenHandler(f"Another folder's .env gives {', '.join(clashes)} another value. Rename one of them")
    added |= {name: value for name, value in own.items() if name not in os.environ or name in of_the_app}
    os.environ.update(added)


def _remedy(folder: Path, broken: Exception) -> str:
    if not isinstance(broken.__cause__, ImportError) or not has_own_image(folder):
        return ""
    if (folder / "requirements.txt").exists():
        install = shlex.join([sys.executable, "-m", "pip", "install", "-r", str(folder / "requirements.txt")])
        return f". To run it outside Docker, install its packages and start again: {install}"
    return ". To run it outside Docker, install what its Dockerfile does."


def main(descriptor: int) -> None:
    parent, settings = ParentLink(descriptor), load_settings()
    logs.configure(settings)
    os.register_at_fork(after_in_child=restore_signals)
    orders, before = parent.receive(), forking.open_descriptors()
    capture.before_imports()
    with generators.unseeded() as seeders:
        definitions, imported = _load(orders, parent)
    capture.after_imports()
    start_integrations(settings, orders["worker"], [*definitions.values()])
    if set(orders.get("expected", ())) - definitions.keys():
        # Its import has failed where the template's did not. It must not take the place of a process that works.
        parent.insist(unfit=True)
        exit_now(1)
    opened = forking.open_descriptors() - before
    isolated = Isolated(settings)
    # What was imported lives for good, so the collector need not walk it again, or write to pages that copies share.
    gc.freeze()
    # Nor need it walk thousands of waiting jobs as often as it would a few.
    gc.set_threshold(max(gc.get_threshold()[0], 10 * orders["concurrency"]))
    if orders["is_template"]:
        obstacle = forking.obstacle(opened)
        parent.insist(specs=[each.spec.model_dump_json() for each in definitions.values()], obstacle=obstacle)
        if not obstacle:
            parent = forking.serve_forks(parent, opened)
            for seed in seeders:
                seed()
    orders |= parent.receive()
    lead_group(orders["lifeline"])
    os.environ[children.MARK] = orders["mark"]
    if "job" in orders:
        isolated.run(parent, definitions, orders)
    uvloop.run(shared.serve(settings, parent, definitions, imported, orders))


if __name__ == "__main__":
    main(int(sys.argv[1]))
