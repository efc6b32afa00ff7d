"""`passoff.testing` runs a handler on other threads, and a Django test's transaction is on the test's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any

from django.db import connections

from passoff.integrations.databases import django_connections


@contextmanager
def lending_connections() -> Iterator[None]:
    usual, own_thread, made = connections._connections, get_ident(), []
    lent = {wrapper.alias: wrapper for wrapper in django_connections() if wrapper.in_atomic_block}

    class Lender:
        def __getattr__(self, alias: str) -> Any:
            return lent.get(alias) or getattr(usual, alias)

        def __setattr__(self, alias: str, wrapper: Any) -> None:
            made.extend([wrapper] * (get_ident() != own_thread))
            setattr(usual, alias, wrapper)

    for wrapper in lent.values():
        wrapper.inc_thread_sharing()
    connections._connections = Lender()
    try:
        yield
    finally:
        connections._connections = usual
        for wrapper in lent.values():
            wrapper.dec_thread_sharing()
        # Or the test database could not be dropped.
        for wrapper in made:
            wrapper.inc_thread_sharing()
            wrapper.close()
