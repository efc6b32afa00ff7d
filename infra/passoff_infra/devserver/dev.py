"""`passoff dev`: the local stack, reloaded when a handler or the theme is edited."""

import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from watchfiles import Change, DefaultFilter, watch

from passoff.model.settings import BadSetting, Settings
from passoff_gateway.auth.passes import LINK_SECONDS, Passes, sign_in_link
from passoff_gateway.auth.token import load_token
from passoff_gateway.pages.theme import DEFAULT_FOLDER
from passoff_gateway.pages.views import load_pages
from passoff_infra.devserver.stack import LocalStack
from passoff_infra.scaler.source import fingerprint


def run_dev(settings: Settings, functions: Path, port: int) -> None:
    # Every request to stop takes the path of Ctrl-C. Under nohup, SIGHUP is not such a request.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)

    with suppress(KeyboardInterrupt):
        edits = _edits(functions.resolve(), settings.data.resolve())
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
        return fingerprint(folder)
    return None


def _reload_theme(settings: Settings, stack: LocalStack) -> None:
    try:
        load_pages(settings)
    except BadSetting as mistake:
        print(f"The theme stays as it was. {mistake}", flush=True)
    else:
        print("Reloading the theme", flush=True)
        stack.restart_gateway()


def _edits(functions: Path, data: Path) -> Iterator[list[str]]:
    """The code edited since the last turn. It turns several times a second even when there is none."""
    is_not_litter = DefaultFilter(ignore_paths=[f"{data}/"])

    def is_code(change: Change, name: str) -> bool:
        # Other files do not count, or a handler that writes beside its code would reload itself for ever.
        path = Path(name)
        folder_came_or_went = path.parent == functions and path != data and not path.suffix and not path.is_file()
        return is_not_litter(change, name) and (path.suffix == ".py" or path.name == ".env" or folder_came_or_went)

    for changes in watch(functions, watch_filter=is_code, rust_timeout=200, yield_on_timeout=True):
        yield sorted({str(Path(name).relative_to(functions)) for _, name in changes})
