"""`passoff dev`: the local stack, reloaded when the app's code or the theme is edited."""

import signal
from contextlib import suppress
from pathlib import Path

from passoff.model.settings import BadSetting, Settings
from passoff_gateway.auth.passes import LINK_SECONDS, Passes, sign_in_link
from passoff_gateway.auth.token import load_token
from passoff_gateway.pages.theme import DEFAULT_FOLDER
from passoff_gateway.pages.views import load_pages
from passoff_infra.devserver.edits import follow_edits
from passoff_infra.devserver.stack import LocalStack
from passoff_infra.scaler.source import stamp


def run_dev(settings: Settings, functions: Path, port: int) -> None:
    # Every request to stop takes the path of Ctrl-C. Under nohup, SIGHUP is not such a request.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)

    with suppress(KeyboardInterrupt):
        edits = follow_edits(functions.resolve(), settings.data.resolve())
        # The watch begins at its first turn. An edit made while the worker starts must not be missed.
        next(edits)
        theme = _fingerprint(settings.theme or DEFAULT_FOLDER)
        with LocalStack(settings, functions, port) as stack:
            link = sign_in_link(Passes(load_token(settings)))
            print(f"Dashboard: {stack.url}{link} (the link lasts {LINK_SECONDS // 60} minutes)")
            print(f"Passoff is ready at {stack.url}", flush=True)
            try:
                for edited in edits:
                    stack.check()
                    if theme != (theme := _fingerprint(settings.theme or DEFAULT_FOLDER)):
                        _reload_theme(settings, stack)
                    if edited:
                        print(f"Reloading: {', '.join(edited)}", flush=True)
                        stack.reload()
            except KeyboardInterrupt:
                print("Stopping once the running steps have ended. Press Ctrl-C again to stop now.", flush=True)


def _fingerprint(folder: Path) -> int | None:
    """The folder is not watched, since it may not be there yet."""
    with suppress(OSError):
        return stamp(sorted(folder.rglob("*")))
    return None


def _reload_theme(settings: Settings, stack: LocalStack) -> None:
    try:
        load_pages(settings)
    except BadSetting as mistake:
        print(f"The theme stays as it was. {mistake}", flush=True)
    else:
        print("Reloading the theme", flush=True)
        stack.restart_gateway()
