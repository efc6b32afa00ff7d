"""Under a path prefix, every address that the gateway gives out has that prefix."""

import io
import re
from html import unescape
from urllib.parse import urljoin, urlsplit

import httpx
import pytest

from passoff import Client
from tests.support.stack import AUTH, TOKEN, Stack

HANDLERS = """
    from passoff import function

    @function(public=True)
    def files(form, ctx):
        ctx.publish(early=ctx.save("early.txt", "early"))
        picture = ctx.step("Drawing", ctx.save, "dot.png", b"\\x89PNG\\r\\n\\x1a\\n")
        return {"picture": picture, "rows": [{"n": n} for n in range(300)]}

    @function(public=True)
    def fails(form): raise ValueError("no")
"""
PREFIX = "/shop/forms"
PAGE = {"Accept": "text/html"}


@pytest.fixture(scope="module")
def app():
    """Its jobs were stored before there was a prefix."""
    with Stack() as stack:
        stack.env["PASSOFF_HISTORY"] = f"sqlite:///{stack.folder}/history.db"
        stack.up(stack.write("work", HANDLERS))
        stack.finished, stack.failed = stack.run("files")["id"], stack.run("fails")["id"]
        stack.prefixed = stack.gateway(PASSOFF_PUBLIC_URL=f"https://example.com{PREFIX}/").url
        yield stack


@pytest.mark.parametrize("is_taken_off", [False, True])
def test_every_link_on_every_page_leads_somewhere_under_the_prefix(app, is_taken_off):
    starts = ["/", "/admin", "/admin/tasks", f"/jobs/{app.finished}", f"/jobs/{app.failed}", "/f/nothing"]
    seen, left = set(), [PREFIX + path for path in starts]
    with httpx.Client(base_url=app.prefixed, headers=AUTH | PAGE, trust_env=False) as http:
        while left:
            if (path := left.pop()) in seen:
                continue
            seen.add(path)
            reply = http.get(path.removeprefix(PREFIX) if is_taken_off else path)
            assert reply.status_code < 400 or reply.status_code == 405 or path.endswith("nothing"), path
            is_page = "html" in reply.headers.get("content-type", "")
            found = re.findall(r'(?:href|src|action|data-[\w-]+)="([/?][^"]*)"', reply.text if is_page else "")
            for address in [urljoin(path, unescape(each)) for each in found + reply.headers.get_list("location")]:
                assert address.startswith(PREFIX + "/"), (path, address)
                is_new = urlsplit(address).path not in {urlsplit(each).path for each in seen}
                left += [address] * (is_new and not address.endswith("/events"))
    assert {f"{PREFIX}/jobs/{app.finished}/{end}" for end in ("files/dot.png", "files/early.txt", "files.zip")} < seen
    assert len(seen) > 15


def test_programs_get_prefixed_addresses_too(app):
    with httpx.Client(base_url=app.prefixed + PREFIX, trust_env=False) as http:
        assert http.post("/f/files").headers["location"].startswith(f"{PREFIX}/checkup/")
        assert http.post("/f/files", headers=PAGE).headers["location"].startswith(f"{PREFIX}/jobs/")
        assert urlsplit(http.get("/openapi.json").json()["servers"][0]["url"]).path == PREFIX
        assert f'"{PREFIX}/jobs/{app.finished}/files/dot.png"' in http.get(f"/checkup/{app.finished}/events").text
        assert http.post("/f/files", headers={"Prefer": "wait=30"}).json()["result"]["picture"].startswith(PREFIX)
    for url in (app.prefixed, app.prefixed + PREFIX):
        with Client(url, TOKEN) as client:
            path = client.checkup(app.finished)["data"]["early"]
            client.download(path, saved := io.BytesIO())
            assert (path, saved.getvalue()) == (f"{PREFIX}/jobs/{app.finished}/files/early.txt", b"early")
