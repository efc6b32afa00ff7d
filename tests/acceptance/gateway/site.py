"""A running gateway with the functions in this folder, and ways to post to it."""

from pathlib import Path

FUNCTIONS = Path(__file__).with_name("functions")
URLENCODED = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data; boundary=XX"
JSON = "application/json"
BROWSER = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
ANONYMOUS = {"Authorization": ""}


def send(site, body, content_type=URLENCODED, function="everything", headers=()):
    headers = {"Content-Type": content_type, "Prefer": "wait=20", **dict(headers)}
    return site.http.post(f"/f/{function}", content=body, headers=headers)


def received(site, *args, **kwargs):
    """The form as the handler saw it."""
    reply = send(site, *args, **kwargs)
    assert reply.status_code == 200, reply.text
    assert reply.json()["status"] == "finished", reply.text
    return reply.json()["result"]


def refusal(site, status, *args, **kwargs):
    """The problem that a post is refused with. It must leave no job."""
    before = jobs(site)
    reply = send(site, *args, **kwargs)
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.json()["status"] == status
    assert jobs(site) == before
    return reply.json()


def errors(site, *args, **kwargs):
    return {error["pointer"]: error["detail"] for error in refusal(site, 422, *args, **kwargs)["errors"]}


def jobs(site):
    return {key for key in site.redis.all_keys() if key.startswith("rq:job:")}


def multipart(*parts):
    """Each part is a name, a value, and optionally more for its Content-Disposition line."""
    body = b""
    for name, value, *more in parts:
        body += f'--XX\r\nContent-Disposition: form-data; name="{name}"{"".join(more)}\r\n\r\n'.encode()
        body += (value if isinstance(value, bytes) else value.encode()) + b"\r\n"
    return body + b"--XX--\r\n"
