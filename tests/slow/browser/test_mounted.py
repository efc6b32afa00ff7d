"""The manual's FastAPI app, with two signed-in users."""

import sys
from contextlib import suppress

import httpx
import pytest
from playwright.sync_api import expect

from passoff import Client
from tests.slow.browser.acts import download, send
from tests.support.manual import page_of
from tests.support.stack import TOKEN, Process, Stack, free_port, wait_for

ROUTES = """
from fastapi.responses import HTMLResponse

@app.get("/login/{user}")
def login(user: str, request: Request):
    request.session["user"] = user

@app.get("/own", response_class=HTMLResponse)
def own(action: str = "/tasks/f/export"):
    return f'''<form data-passoff method="post" action="{action}"><label>Title <input name="title"></label>
    <button>Submit</button></form><script src="{action.partition("/f/")[0]}/passoff.js"></script>'''
"""
HANDLERS = """
    from pydantic import BaseModel, Field
    from passoff import function
    from tests.support.ledger import gate

    class Export(BaseModel):
        title: str = Field(min_length=2)

    @function(steps=1)
    def export(form: Export, ctx):
        ctx.publish(early=ctx.save("early.txt", "early"))
        ctx.step("Exporting", gate, form.title)
        return {"file": ctx.save("export.txt", f"For {ctx.owner}")}

    @function
    def for_operators(form): ...
"""


@pytest.fixture(scope="module")
def app():
    port = free_port()
    with Stack(SESSION_KEY="key", PASSOFF_ORIGINS=f"http://127.0.0.1:{port}") as stack:
        page_of("fastapi.md").write(stack.folder)
        with (stack.folder / "main.py").open("a") as file:
            file.write(ROUTES)
        command = [sys.executable, "-m", "uvicorn", "main:app", "--port", port]
        stack.workers.append(server := Process(command, stack.folder / "site.log", stack.env, stack.folder))
        stack.up(stack.write("export", HANDLERS))
        stack.site = f"http://127.0.0.1:{port}"

        def answers():
            assert server.alive, server.output
            with suppress(httpx.TransportError):
                return httpx.get(f"{stack.site}/tasks/readyz", trust_env=False).is_success

        stack.answers = answers
        wait_for(answers)
        yield stack


@pytest.mark.parametrize("scripts", [True, False])
def test_each_user_has_the_whole_journey_and_nothing_of_the_others(app, open_page, scripts):
    names = (f"ada{scripts}", f"bob{scripts}")
    ada, bob = (open_page(f"{app.site}/login/{name}", java_script_enabled=scripts) for name in names)
    nobody, missing = open_page(f"{app.site}/tasks/"), []
    ada.on("response", lambda reply: reply.status == 404 and missing.append(reply.url))
    assert nobody.goto(f"{app.site}/tasks/f/export").status == 401
    assert ada.goto(f"{app.site}/tasks/f/for_operators").status == 401

    for page, name in zip((ada, bob), names, strict=True):
        page.goto(f"{app.site}/tasks/f/export")
        send(page, Title=name)
        expect(page.get_by_text("Exporting")).to_be_visible()
    job, bobs_page = ada.url.rpartition("/")[2], bob.url
    assert ada.url == f"{app.site}/tasks/jobs/{job}"

    for other in (bob, nobody):
        assert other.goto(ada.url).status == 404
        for path in ("checkup/ID", "checkup/ID/events", "jobs/ID/files/early.txt", "jobs/ID/files.zip"):
            assert other.request.get(f"{app.site}/tasks/{path.replace('ID', job)}").status == 404
        assert other.request.post(f"{ada.url}/cancel").status == 404
    assert [each["id"] for each in ada.request.get(f"{app.site}/tasks/jobs").json()["jobs"]] == [job]
    assert nobody.request.get(f"{app.site}/tasks/jobs").status == 401

    bob.goto(bobs_page)
    bob.get_by_role("button", name="Cancel").click()
    assert app.end(bobs_page.rpartition("/")[2])["status"] == "canceled"
    app.open_gate(names[0])
    assert download(ada, "export.txt") == ("export.txt", f"For {names[0]}".encode())
    assert missing == []


@pytest.mark.parametrize("by", ["session", "ticket"])
def test_the_sites_own_form_posts_as_its_user(app, open_page, by):
    page = open_page(f"{app.site}/login/{by}")
    ticket = Client(app.url, TOKEN).ticket(by, functions=["export"])
    elsewhere = app.url.replace("127.0.0.1", "localhost")
    page.goto(f"{app.site}/own" + f"?action={elsewhere}/f/export?ticket={ticket}" * (by == "ticket"))
    send(page, Title="x")
    expect(page.locator(".passoff-error")).to_contain_text("2 characters")
    send(page, Title=by)
    expect(page.get_by_text("Exporting")).to_be_visible()
    app.open_gate(by)
    assert download(page, "export.txt") == ("export.txt", f"For {by}".encode())
    send(page, Title="never")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("form")).to_have_attribute("data-passoff-status", "canceled")


def test_the_apps_own_bearer_tokens_are_not_taken_for_guesses(app):
    with httpx.Client(base_url=app.site, trust_env=False) as http:
        http.get("/login/program")
        for n in range(12):
            assert http.get("/tasks/jobs", headers={"Authorization": f"Bearer session-{n}"}).status_code == 200


def test_the_address_in_an_owners_browser_opens_nothing_in_another(app, open_page):
    job = app.post("export", {"owner": "grace"}, title="grace")
    grace = open_page(f"{app.url}/jobs/{job}?ticket={Client(app.url, TOKEN).ticket('grace')}")
    expect(grace.get_by_text("Exporting")).to_be_visible()
    assert open_page(f"{app.url}/").goto(grace.url).status == 404
    app.open_gate("grace")
    assert download(grace, "export.txt") == ("export.txt", b"For grace")


def test_an_open_stream_does_not_keep_the_app_from_stopping(app):
    server, job = app.workers[0], app.post("export", title="never")
    with httpx.stream("GET", f"{app.site}/tasks/checkup/{job}/events", trust_env=False):
        server.stop()
    server.start()
    wait_for(app.answers)
