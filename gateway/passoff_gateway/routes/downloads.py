"""The files that a job saved."""

import mimetypes
import os
from collections.abc import Iterator
from typing import IO
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from passoff.store import Store, checkups
from passoff_gateway.gateway import Gateway
from passoff_gateway.problems import Problem
from passoff_gateway.replies import PRIVATE
from passoff_gateway.routes.jobs import find_facts

_TYPES = mimetypes.MimeTypes().types_map[True] | {".webp": "image/webp"}
_MISSING = "This job has no such file."


async def download(gateway: Gateway, request: Request) -> Response:
    return await send_output(gateway.store, await find_facts(gateway, request), request.path_params["name"])


async def send_output(store: Store, facts: checkups.Facts, filename: str) -> Response:
    if not (name := await checkups.find_output(store, facts, filename)):
        raise Problem(404, _MISSING)
    try:
        file = await store.files.run(store.files.backend.open, checkups.uid_in(facts), name)
    except FileNotFoundError:
        raise Problem(404, _MISSING) from None
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    headers = {
        **PRIVATE,
        # The content may be a visitor's, so it must never run as a page or a script of this site.
        "content-disposition": f"attachment; filename*=UTF-8''{quote(filename, safe='')}",
        "content-security-policy": "sandbox; default-src 'none'",
        "content-type": _type_of(filename),
        "content-length": str(size),
    }
    return StreamingResponse(_chunks(file), headers=headers)


def _type_of(filename: str) -> str:
    guess = _TYPES.get(os.path.splitext(filename)[1].lower(), "")
    is_inert = guess and not any(word in guess for word in ("script", "html", "xml", "css"))
    return guess if is_inert else "application/octet-stream"


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while chunk := file.read(256 * 1024):
            yield chunk
