"""The files that a job saves."""

import hashlib
import os
import shutil
from contextlib import closing
from io import BytesIO
from typing import IO
from urllib.parse import quote

from passoff.errors import Misuse
from passoff.runtime.failures import printable
from passoff.runtime.journal import Journal
from passoff.runtime.storage import Storage

Content = bytes | bytearray | str | IO[bytes]


class Outputs:
    def __init__(self, job_id: str, storage: Storage, journal: Journal) -> None:
        self._job_id = job_id
        self._storage = storage
        self._journal = journal

    async def save(self, filename: str, content: Content) -> str:
        journal = self._journal
        if not isinstance(filename, str) or not 0 < len(filename) <= 255:
            raise Misuse("ctx.save needs a file name of 1 to 255 characters.")
        if not isinstance(content, bytes | bytearray | str) and not hasattr(content, "read"):
            raise Misuse("ctx.save takes bytes, text or an open binary file.")
        filename = self._take_name(printable(filename))
        name, field = await self._storage.new_name("output"), f"file:{filename}"
        await journal.bridge.call(self._write, (name, content), {})
        journal.put(field, name.encode())
        await journal.commit()
        earlier, journal.stored[field] = journal.stored.get(field), name
        if earlier:
            await journal.bridge.call(self._storage.files.delete, (self._storage.uid, earlier), {})
        return f"/jobs/{self._job_id}/files/{quote(filename, safe='')}"

    def _take_name(self, given: str) -> str:
        """Two names that come out the same in a URL are still two files."""
        journal, name = self._journal, _as_one_name(given)
        with journal.lock:
            field = f"saved:{name}"
            if journal.stored.get(field, name if f"file:{name}" in journal.stored else given) != given:
                stem, suffix = os.path.splitext(name)
                return f"{stem}-{hashlib.sha256(given.encode()).hexdigest()[:8]}{suffix}"
            if name != given and field not in journal.stored:
                journal.mark(field, given)
            journal.stored[field] = given
        return name

    def _write(self, name: str, content: Content) -> None:
        if isinstance(content, str):
            content = content.encode()
        with closing(self._storage.files.create(self._storage.uid, name)) as file:
            shutil.copyfileobj(BytesIO(content) if isinstance(content, bytes | bytearray) else content, file)
            file.commit()


def _as_one_name(filename: str) -> str:
    """The name often comes from an upload. Browsers and proxies would resolve dots and slashes in a URL's path."""
    name = "".join("_" if letter in "/\\\x7f" or letter < " " else letter for letter in filename)
    return name if name.strip(".") else name.replace(".", "_")
