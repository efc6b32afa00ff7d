"""Brings stored data up to this version's format. Each module here migrates from the format that it is named for."""

import asyncio
import logging
from typing import NoReturn

from passoff.model.record import FORMAT
from passoff.store.connection import plain_client
from passoff.store.errors import FilesAway
from passoff.store.store import Store
from passoff.store.wire import TROUBLE

log = logging.getLogger("passoff.store")


async def migrate_when_needed(store: Store) -> NoReturn:
    """Every gateway and worker runs this. One of them migrates, and all operations wait for it."""
    reported = None
    while True:
        await store.connection.is_outdated.wait()
        store.connection.is_outdated.clear()
        # Only here, so that a process which never meets old data does not carry this code.
        from passoff.store.migrations.format1 import migrate

        try:
            with plain_client(store.settings.redis_url) as client:
                if await asyncio.to_thread(migrate, client, store.files.backend):
                    log.info("Migrated the stored data to format %d", FORMAT)
        except (*TROUBLE, FilesAway) as error:
            if str(error) != reported:
                log.error("The migration has stopped, and will be tried again. %s", reported := str(error))
        await asyncio.sleep(0.25)
