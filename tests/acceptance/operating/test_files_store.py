"""The files store: large values in it, a process that has another, and one that fails."""

import json
import shutil
from contextlib import contextmanager

import pytest

from tests.support.servers import serving
from tests.support.stack import Stack, wait_for

LARGE = "é" * 20_000
SECRET = "whsec_" + "c2VjcmV0" * 4
SOURCE = """
    from passoff import function
    from tests.support.ledger import gate, mark

    def double(text: str) -> str:
        mark("double")
        return text * 2

    async def async_double(text: str) -> str:
        return double(text)

    def complain():
        error = ValueError("Too much")
        vars(error).update({f"part{n}": "x" * 8000 for n in range(4)})
        raise error

    @function(keep=2)
    def brief(form: dict):
        return form

    @function
    def whole(form: dict, ctx):
        gate(form.get("gate"))
        text = ctx.step("x" * 2000, double, form["text"])
        try:
            ctx.step("x" * 2001, complain)
        except ValueError as error:
            text += error.part3[:1]
        items = ctx.map("Doubling", double, ["a", text])
        return {"items": items, "child": ctx.submit("Passing on", brief, {"text": text})}

    @function
    async def async_whole(form: dict, ctx):
        text = await ctx.step("x" * 2000, async_double, form["text"]) + "x"
        items = await ctx.map("Doubling", async_double, ["a", text])
        return {"items": items, "child": await ctx.submit("Passing on", brief, {"text": text})}
"""
ITEMS = ["aa", (LARGE * 2 + "x") * 2]


@pytest.fixture
def app():
    with Stack(PASSOFF_WEBHOOK_SECRET=SECRET) as stack:
        stack.functions = stack.write("large", SOURCE)
        stack.up(stack.functions)
        yield stack


@contextmanager
def broken(folder):
    """A file where the folder should be stops root too."""
    folder.rename(aside := folder.with_name("aside"))
    folder.touch()
    yield
    folder.unlink()
    aside.rename(folder)


@pytest.mark.parametrize("function", ["whole", "async_whole"])
def test_every_kind_of_large_value_comes_back_and_stays_out_of_redis(app, function):
    done = app.run(function, text=LARGE)
    assert (done["result"]["items"], app.ledger(done["id"])) == (ITEMS, ["double"] * 3)
    assert app.end(done["result"]["child"])["result"] == {"text": LARGE * 2 + "x"}
    assert LARGE in app.http.get(f"/admin/jobs/{done['id']}").text
    client = app.redis.client
    assert max(client.memory_usage(key, samples=0) or 0 for key in app.redis.all_keys()) < 16_000
    placeholder = app.rq_job(done["id"]).return_value()
    assert json.loads((app.folder / "data/files" / placeholder["passoff_file"]).read_text()) == done["result"]


def test_each_delayed_job_has_its_own_form_and_a_repeat_leaves_none(app):
    for _ in range(2):
        reply = app.http.post("/f/brief?delay=0,3.5", json={"text": LARGE}, headers={"Idempotency-Key": "k"})
    assert [app.end(job)["result"] for job in reply.json()["ids"]] == [{"text": LARGE}] * 2
    wait_for(lambda: not app.stored_files())


def test_a_large_result_waits_for_its_callback_past_keep(app):
    def answer(_):
        return 200 if app.http.get(f"/checkup/{job}").status_code == 404 and next(late) else 500, b""

    late = iter([False, True])
    with serving(answer) as receiver:
        job = app.post("brief", {"callback": receiver.url}, text=LARGE)
        wait_for(lambda: not app.redis.client.exists(f"rq:job:{job}", "passoff:callbacks"), timeout=60)
    assert json.loads(receiver.requests[-1].body)["result"] == {"text": LARGE}
    wait_for(lambda: not app.stored_files())


def test_a_process_with_another_store_says_so_and_is_not_ready_until_it_has_the_right_one(app):
    app.workers[0].stop()
    elsewhere = app.folder / "elsewhere"
    gateway, worker = (
        app.gateway(PASSOFF_FILES=str(elsewhere)),
        app.worker(app.functions, wait=False, PASSOFF_FILES=str(elsewhere)),
    )
    job = app.post("whole", text=LARGE)
    for process in (gateway, worker):
        wait_for(lambda process=process: "does not share the installation's files store" in process.output)
    for reply in (app.http.get(f"{gateway.url}/readyz"), app.http.post(f"{gateway.url}/f/brief", json={"text": LARGE})):
        assert (reply.status_code, "does not share" in reply.json()["detail"]) == (503, True)
    assert "no worker serves" in app.checkup(job)["waiting"]
    assert not worker.ready_file.exists()

    shutil.rmtree(elsewhere, ignore_errors=True)
    elsewhere.symlink_to(app.folder / "data/files")
    assert app.end(job)["result"]["items"] == ITEMS
    wait_for(lambda: app.http.get(f"{gateway.url}/readyz").status_code == 200)


@pytest.mark.parametrize("holds_files", [False, True])
def test_the_store_can_change_only_while_it_holds_nothing(app, holds_files):
    app.post("whole", {"delay": 1000}, text=LARGE if holds_files else "small")
    for process in (*app.workers, *app.gateways):
        process.stop()
    app.redis.client.hset("passoff:files-store", "seen", 0)
    gateway = app.gateway(PASSOFF_FILES=str(app.folder / "new"))
    assert app.http.get(f"{gateway.url}/readyz").status_code == (503 if holds_files else 200)


def test_while_the_store_fails_posts_get_503_and_a_step_waits_with_its_result(app):
    job = app.post("whole", text=LARGE[:5000], gate="go")
    app.until(job, lambda checkup: checkup["status"] == "started")
    with broken(app.folder / "data/files"):
        app.open_gate("go")
        wait_for(lambda: "Waiting for the files store" in app.workers[0].output)
        refused = app.http.post("/f/brief", json={"text": LARGE})
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "5")
        assert app.run("brief")["status"] == "finished"
    assert (app.end(job)["status"], app.ledger(job)) == ("finished", ["double"] * 3)


def test_a_job_whose_file_is_lost_fails_and_says_so(app):
    app.stock_rq("suspend")
    job = app.post("whole", text=LARGE)
    shutil.rmtree(app.folder / "data/files" / job)
    app.stock_rq("resume")
    assert "missing from the files store" in app.cause(app.end(job))


def test_a_lost_result_is_a_503_and_the_operator_still_sees_its_job(app):
    job = app.run("whole", text=LARGE)["id"]
    shutil.rmtree(app.folder / "data/files" / job)
    assert [app.http.get(f"/checkup/{job}{more}").status_code for more in ("", "/events")] == [503, 503]
    assert "has lost this job" in app.http.get(f"/admin/jobs/{job}").raise_for_status().text


def test_a_folder_that_cannot_be_deleted_holds_up_no_other(app):
    stuck = app.folder / "data/files" / ("0" * 32)
    stuck.touch()
    app.redis.client.zadd("passoff:files", {stuck.name: 1})
    app.run("brief", text=LARGE)
    wait_for(lambda: app.stored_files() == [stuck])
    assert "Could not delete the files" in app.gateways[0].output
    stuck.unlink()


def test_a_background_task_that_dies_is_logged_and_started_again(app):
    app.redis.client.set("passoff:callbacks", "not a sorted set")
    wait_for(lambda: "The background task 'callbacks' failed" in app.gateways[0].output)
    assert "passoff/store/callbacks.lua" in app.gateways[0].output
    app.redis.client.delete("passoff:callbacks")
    with serving(lambda _: (200, b"")) as receiver:
        app.post("brief", {"callback": receiver.url})
        assert wait_for(lambda: receiver.requests)
