"""The HTTP requests and responses that exceptions hold: those of httpx, requests and urllib.

Of a request only the method and the URL are kept, since the rest holds credentials.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from io import BytesIO
from typing import Any

from passoff.runtime.values.parts import is_a

_PATIENCE = 2.0


@dataclass
class _UrllibPart:
    kind: str
    facts: dict[str, Any]


def attributes(error: Exception, found: dict[str, Any], longest: int) -> dict[str, Any]:
    """Those that may be stored, with urllib's open response in a form that can be."""
    kept = {name: value for name, value in found.items() if not _is_unknown_request(name, value)}
    if isinstance(headers := kept.get("headers"), dict):
        kept["headers"] = dict(_without_cookies(headers.items()))
    if is_a(error, "urllib", "HTTPError"):
        file, headers = found.get("fp"), found.get("hdrs")
        if not isinstance(file, BytesIO):
            # It can be read only once, and an exception may be described again.
            file = vars(error)["fp"] = BytesIO(_drain(file, lambda size: found["fp"].read1(size), longest))
        kept["fp"] = _UrllibPart("urllib.body", {"body": file.getvalue()})
        kept["hdrs"] = _UrllibPart("urllib.headers", {"headers": _without_cookies(getattr(headers, "items", list)())})
    return kept


def _is_unknown_request(name: str, value: object) -> bool:
    is_request = name.lstrip("_") in ("request", "request_info", "request_headers", "request_body")
    return is_request and value is not None and not _request(value)


def _without_cookies(headers: Iterable[tuple[Any, Any]]) -> list[list[Any]]:
    return [[name, value] for name, value in headers if not str(name).lower().startswith("set-cookie")]


def _drain(response: Any, read: Callable[[int], bytes], longest: int) -> bytes:
    """The start of a body that has not been read. A server that stalls must not hold the job."""
    body, deadline = b"", time.monotonic() + _PATIENCE
    with suppress(AttributeError, OSError):
        response.fp.raw._sock.settimeout(_PATIENCE)
    with suppress(Exception):
        while len(body) < longest and time.monotonic() < deadline and (chunk := read(longest - len(body))):
            body += chunk
    return body


def _request(value: Any) -> tuple[str, dict[str, Any]] | None:
    for package, name in (("httpx", "Request"), ("requests", "PreparedRequest"), ("requests", "Request")):
        if is_a(value, package, name):
            return f"{package}.request", {"method": value.method, "url": str(value.url)}
    return None


def describe(value: Any, longest: int) -> tuple[str, dict[str, Any]] | None:
    if isinstance(value, _UrllibPart):
        return value.kind, value.facts
    if is_a(value, "httpx", "Response"):
        kind, request, reason = "httpx.response", value._request, value.reason_phrase
        headers = [(name.decode("latin-1"), text.decode("latin-1")) for name, text in value.headers.raw]
        url = None
    elif is_a(value, "requests", "Response"):
        kind, request, reason = "requests.response", value.request, value.reason
        headers, url = list(value.headers.items()), value.url
        if value._content is False:
            raw = value.raw
            value._content = _drain(getattr(raw, "_fp", None), lambda size: raw.read1(size, True), longest)
    else:
        return _request(value)
    return kind, {
        "status": value.status_code,
        "reason": reason,
        "url": url,
        "headers": _without_cookies(headers),
        "body": getattr(value, "_content", None) or b"",
        "encoding": value.encoding,
        "elapsed": vars(value).get("elapsed", vars(value).get("_elapsed")),
        "request": _request(request),
    }


def rebuild(kind: str, facts: dict[str, Any]) -> Any:
    return _BUILDERS[kind](**facts)


def reopen(error: Any) -> None:
    """urllib's HTTPError is a file too."""
    if is_a(error, "urllib", "HTTPError") and "fp" in vars(error):
        import_module("urllib.response").addinfourl.__init__(error, error.fp, error.hdrs, error.filename, error.code)


def _httpx_response(headers: list[list[str]], body: bytes, request: Any, **facts: Any) -> Any:
    httpx = import_module("httpx")
    response = httpx.Response(
        facts["status"],
        content=body,
        request=request and rebuild(*request),
        extensions={"reason_phrase": facts["reason"].encode()},
    )
    # Only now, or httpx would decompress the body a second time.
    response.headers = httpx.Headers([(name.encode("latin-1"), text.encode("latin-1")) for name, text in headers])
    response.encoding = facts["encoding"]
    if facts["elapsed"] is not None:
        response.elapsed = facts["elapsed"]
    return response


def _requests_response(status: int, headers: list[list[str]], body: bytes, request: Any, **facts: Any) -> Any:
    response = import_module("requests").Response()
    response.status_code, response.request = status, request and rebuild(*request)
    response._content, response._content_consumed = body, True
    response.headers.update(headers)
    vars(response).update(facts)
    return response


def _requests_request(method: str, url: str) -> Any:
    request = import_module("requests").PreparedRequest()
    request.method, request.url = method, url
    request.prepare_headers(None)
    return request


def _urllib_headers(headers: list[list[str]]) -> Any:
    message = import_module("http.client").HTTPMessage()
    for name, value in headers:
        message[name] = value
    return message


_BUILDERS: dict[str, Callable[..., Any]] = {
    "httpx.request": lambda method, url: import_module("httpx").Request(method, url),
    "httpx.response": _httpx_response,
    "requests.request": _requests_request,
    "requests.response": _requests_response,
    "urllib.body": lambda body: BytesIO(body),
    "urllib.headers": _urllib_headers,
}
