"""Streams a post's files to storage."""

import asyncio
import hashlib
from contextlib import suppress
from typing import Self

from passoff.files import NewFile
from passoff.store import Refused, Store, StoreAway, files
from passoff.upload import read_reference, upload_name, upload_reference

_SMALLEST_FILE = 4096
"""What one takes on a disk."""


class Uploaded(str):
    """A file's reference, which takes its place among the form's values."""

    @property
    def filename(self) -> str:
        return read_reference(self)[1]


class Uploads:
    """The files of one post. On the way out they are deleted, unless a job now owns them."""

    def __init__(self, store: Store, job_id: str, *, anonymous: bool) -> None:
        self._store, self._files, self._job_id = store, store.files.backend, job_id
        self._file: NewFile | None = None
        self._is_anonymous = anonymous
        self.count = self.size = 0
        self.owned = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._file:
            with suppress(OSError):  # A full disk has no room for the rest of its buffer.
                await asyncio.to_thread(self._file.close)
        if self.count and not self.owned:
            with suppress(StoreAway):
                await self._store.files.run(self._files.delete, self._job_id)
                await self._store.call(files.deleted(self._job_id))

    async def begin(self) -> None:
        if not self.count:
            await self._store.call(files.expect([self._job_id]))
        self.count += 1
        self.size += _SMALLEST_FILE
        self._size, self._digest = 0, hashlib.sha256()
        self._file = await self._store.files.run(self._files.create, self._job_id, upload_name(self.count))

    async def write(self, data: bytes) -> None:
        assert self._file
        self._size += len(data)
        self.size += len(data)
        self._digest.update(data)
        await self._store.files.run(self._write, self._file, data)

    def _write(self, file: NewFile, data: bytes) -> None:
        if (space := self._store.disk.of_files()) and not space.has_room(len(data), anonymous=self._is_anonymous):
            raise Refused({"refused": "disk"})
        file.write(data)

    async def end(self, filename: str, content_type: str) -> Uploaded:
        assert self._file
        await self._store.files.run(self._file.commit)
        self._file.close()
        self._file = None
        return Uploaded(upload_reference(self.count, filename, content_type, self._size, self._digest.hexdigest()))
