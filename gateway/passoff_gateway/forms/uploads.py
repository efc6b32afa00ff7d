"""Streams a post's files to storage."""

import asyncio
import hashlib
import secrets
from contextlib import suppress
from typing import Self

from passoff.files import NewFile
from passoff.store import Refused, Store, StoreAway, files, signals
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

    @property
    def _number(self) -> int:
        return self.count

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._file:
            with suppress(OSError):  # A full disk has no room for the rest of its buffer.
                await asyncio.to_thread(self._file.close)
        if self.count and not self.owned:
            with suppress(StoreAway):
                await self._discard()

    async def _prepare(self) -> None:
        await self._store.call(files.expect([self._job_id]))

    async def _discard(self) -> None:
        await self._store.files.run(self._files.delete, self._job_id)
        await self._store.call(files.deleted(self._job_id))

    async def begin(self) -> None:
        if not self.count:
            await self._prepare()
        self.count += 1
        self.size += _SMALLEST_FILE
        self._size, self._digest = 0, hashlib.sha256()
        self._file = await self._store.files.run(self._files.create, self._job_id, upload_name(self._number))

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
        return Uploaded(upload_reference(self._number, filename, content_type, self._size, self._digest.hexdigest()))


class SignalUploads(Uploads):
    """They go in the folder of a job that is there already, beside its own and those of other signals."""

    def __init__(self, store: Store, job_id: str, uid: str, *, anonymous: bool) -> None:
        super().__init__(store, uid, anonymous=anonymous)
        self._owning, self._first = signals.own_files(job_id, uid), 2**32 + secrets.randbits(48)

    @property
    def _number(self) -> int:
        return self._first + self.count

    async def _prepare(self) -> None:
        await self._store.call(self._owning)

    async def _discard(self) -> None:
        for number in range(self._first + 1, self._number + 1):
            await self._store.files.run(self._files.delete, self._job_id, upload_name(number))
