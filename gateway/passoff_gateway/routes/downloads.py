"""The files that a job saved."""

import asyncio
import mimetypes
import os
import re
import time
import unicodedata
import zipfile
from collections.abc import Iterator
from io import BytesIO
from typing import IO, Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from passoff.files import Files
from passoff.model.messages import _
from passoff.store import Store, checkups
from passoff_gateway.gateway import Gateway
from passoff_gateway.pages.results import downloads_of
from passoff_gateway.problems import Problem
from passoff_gateway.replies import PRIVATE
from passoff_gateway.routes.jobs import find_facts

_TYPES = mimetypes.MimeTypes().types_map[True] | {".webp": "image/webp"}
_MISSING = _("This job has no such file.")
_ONE_RANGE = re.compile(r"bytes=\s*(?:([0-9]{1,18})-([0-9]{0,18})|-([0-9]{1,18}))\s*", re.IGNORECASE)
_PIECE = 256 * 1024


async def download(gateway: Gateway, request: Request) -> Response:
    store, facts = gateway.store, await find_facts(gateway, request)
    if (wait := facts.get("question")) and wait["id"] != facts["id"]:
        shown: Any = {"id": wait["id"], "result": (await checkups.read_prompt(store, wait))["show"], "data": {}}
        if request.path_params["name"] in downloads_of(shown):
            facts = await checkups.find_facts(store, wait["id"], brief=True) or facts
    return await send_output(store, request, facts)


async def download_all(gateway: Gateway, request: Request) -> Response:
    return await send_zip(gateway.store, await find_facts(gateway, request))


async def send_output(store: Store, request: Request, facts: checkups.Facts) -> Response:
    filename = request.path_params["name"]
    if not (name := (await checkups.find_outputs(store, facts, [filename])).get(filename)):
        raise Problem(404, _MISSING)
    try:
        file = await store.files.run(store.files.backend.open, checkups.uid_in(facts), name)
    except FileNotFoundError:
        raise Problem(404, _MISSING) from None
    size = file.seek(0, os.SEEK_END)
    # Each save gets a new stored name.
    headers = _headers(filename) | {"accept-ranges": "bytes", "etag": f'"{name}"'}
    wanted = _range(request, headers["etag"], size)
    if wanted is not None and not wanted:
        file.close()
        raise Problem(416, "The range starts past the end of the file.", headers={"content-range": f"bytes */{size}"})
    if wanted:
        headers["content-range"] = f"bytes {wanted[0]}-{wanted[-1]}/{size}"
    headers["content-length"] = str(len(wanted or range(size)))
    return StreamingResponse(_pieces(file, wanted or range(size)), 206 if wanted else 200, headers)


async def send_zip(store: Store, facts: checkups.Facts) -> Response:
    """Only of the files that the checkup links to. A job may have saved others, which are not for its visitor."""
    job = await checkups.checkup_of(store, facts)
    if not (stored := await checkups.find_outputs(store, facts, await asyncio.to_thread(list, downloads_of(job)))):
        raise Problem(404, _MISSING)
    pieces = _zipped(store.files.backend, checkups.uid_in(facts), stored)
    return StreamingResponse(pieces, headers=_headers(f"{job['function']}.zip"))


def _headers(filename: str) -> dict[str, str]:
    # `curl -OJ` and other older clients know only the plain name.
    letters = (letter for letter in unicodedata.normalize("NFKD", filename) if not unicodedata.combining(letter))
    plain = re.sub(r'[^ -~]|["\\/%;]', "_", "".join(letters))
    return {
        **PRIVATE,
        # The content may be a visitor's, so it must never run as a page or a script of this site.
        "content-disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(filename, safe='')}",
        "content-security-policy": "sandbox; default-src 'none'",
        "content-type": _type_of(filename),
    }


def _type_of(filename: str) -> str:
    guess = _TYPES.get(os.path.splitext(filename)[1].lower(), "")
    is_inert = guess and not any(word in guess for word in ("script", "html", "xml", "css"))
    return guess if is_inert else "application/octet-stream"


def _range(request: Request, etag: str, size: int) -> range | None:
    """None for the whole file, which RFC 9110 allows for any request, such as one for several ranges."""
    found = _ONE_RANGE.fullmatch(request.headers.get("range", ""))
    if not found or not size or request.headers.get("if-range", etag) != etag:
        return None
    if found[3]:
        return range(max(size - int(found[3]), 0), size)
    first, last = int(found[1]), int(found[2] or max(size, int(found[1])))
    return range(first, min(last + 1, size)) if first <= last else None


def _pieces(file: IO[bytes], wanted: range) -> Iterator[bytes]:
    with file:
        file.seek(wanted.start)
        for start in wanted[::_PIECE]:
            yield file.read(min(_PIECE, wanted.stop - start))


class _Outlet(BytesIO):
    """What `zipfile` has written, and has yet to be sent."""

    def seek(self, *_where: int) -> int:
        raise OSError  # So `zipfile` puts each entry's size after its content.

    def tell(self) -> int:
        raise OSError

    def take(self) -> bytes:
        taken = self.getvalue()
        super().seek(0)
        self.truncate()
        return taken


def _zipped(files: Files, uid: str, stored: dict[str, str]) -> Iterator[bytes]:
    """Not compressed: anyone with the link may ask for it, and most outputs are compressed already."""
    outlet = _Outlet()
    with zipfile.ZipFile(outlet, "w") as archive:
        for filename, name in stored.items():
            file, entry = files.open(uid, name), zipfile.ZipInfo(filename, time.gmtime()[:6])
            entry.file_size, entry.external_attr = file.seek(0, os.SEEK_END), 0o100644 << 16
            with archive.open(entry, "w") as target:
                for piece in _pieces(file, range(entry.file_size)):
                    target.write(piece)
                    yield outlet.take()
    yield outlet.take()
