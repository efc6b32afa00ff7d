"""An attempt's way to its job's values, in Redis or in files. `model/storage.py` has the rule for which."""

import logging
import secrets
import time
from collections.abc import Callable
from typing import Any, TypeVar

from passoff.errors import Interrupt, Misuse
from passoff.files import Files, write_file
from passoff.model.secrets import FILE_KIND
from passoff.model.storage import MAX_INLINE, MAX_STORED, FileRef, is_file_ref
from passoff.runtime.journal import Journal
from passoff.store import attempts

log = logging.getLogger("passoff.job")

R = TypeVar("R")

_LONGEST_WAIT = 2.0


class Storage:
    def __init__(self, uid: str, files: Files, journal: Journal) -> None:
        self.uid = uid
        self.files = files
        self._journal = journal
        self.has_files = False
        """This attempt may have written one."""

    def check_room(self, what: str, size: int = 0) -> None:
        usage = self._journal.usage
        if usage.inline + usage.spilled + size > MAX_STORED:
            raise Misuse(
                f"{what} would take the job's steps and maps past {MAX_STORED:,} bytes. "
                "Put large values in a file or a database, and pass on where they are."
            )
        if usage.inline > MAX_INLINE:
            raise Misuse(
                f"{what} would take the job's records in Redis past {MAX_INLINE:,} bytes. "
                "Do more in each step or item, or split the job with ctx.submit."
            )

    async def put(self, what: str, value_json: bytes) -> bytes:
        """What to record for a value: itself, or a reference to it once it is on disk."""
        self.check_room(what, len(value_json))
        is_secret = self._journal.secrets.occur_in(value_json)
        if not is_secret and self._journal.usage.fits_inline(len(value_json)):
            return value_json
        file = await self.write(FILE_KIND if is_secret else "value", value_json)
        with self._journal.lock:
            self._journal.usage.spilled += file.size
        return str(file).encode()

    async def get(self, stored: str) -> str | bytes:
        return (await self.get_all([stored]))[0] if is_file_ref(stored) else stored

    async def get_all(self, stored: list[str]) -> list[str | bytes]:
        return (
            await self._journal.bridge.call(self._read_all, (stored,), {})
            if any(map(is_file_ref, stored))
            else [*stored]
        )

    async def write(self, kind: str, content: bytes) -> FileRef:
        name = await self.new_name(kind)
        await self.insist(write_file, self.files, self.uid, name, content)
        return FileRef(name, 0, len(content))

    async def new_name(self, kind: str) -> str:
        """A new one each time, so that an attempt that has lost its job cannot overwrite anything."""
        if not self.has_files:
            await self._journal.write(attempts.own_files())
            self.has_files = True
        return f"{kind}-{secrets.token_hex(8)}"

    async def insist(self, fn: Callable[..., R], *args: Any) -> R:
        """Calls the files store, and waits out a failure as it would Redis's. The job's timeout ends the wait."""
        result: R = await self._journal.bridge.call(self._insist, (fn, *args), {})
        return result

    def _read_all(self, stored: list[str]) -> list[str | bytes]:
        try:
            return [
                self._insist(self.files.read, self.uid, *FileRef.parse(each)) if is_file_ref(each) else each
                for each in stored
            ]
        except FileNotFoundError as error:
            if any(each.startswith(f"@{FILE_KIND}-") for each in stored):
                raise Misuse("This job's secrets have been erased, so it cannot go on.") from error
            raise Misuse("A value that this job stored is missing from the files store.") from error

    def _insist(self, fn: Callable[..., R], *args: Any) -> R:
        wait = 0.0
        while True:
            try:
                return fn(*args)
            except FileNotFoundError:
                raise
            except OSError as error:
                if not wait:
                    log.warning("Waiting for the files store, which failed: %s", error)
            time.sleep(wait := min(2 * wait or 0.1, _LONGEST_WAIT))
            if self._journal.lost:
                raise Interrupt
