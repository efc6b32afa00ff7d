import re

import pytest

from tests.acceptance.waits.talk import FUNCTIONS, visitor
from tests.support.stack import wait_for


def child_of(app, job):
    link = r'the job <a class="code" href="/admin/jobs/(\w+)'
    return wait_for(lambda: re.search(link, app.http.get(f"/admin/jobs/{job}").text))[1]


@pytest.mark.parametrize("size", [0, 2_000_000])
def test_the_parent_shows_the_childs_progress_and_gets_its_result(app, size):
    job = app.post("parent", gate=f"call{size}", size=size)
    checkup = app.until(job, lambda checkup: checkup["message"] == "Third part")
    assert (checkup["status"], checkup["percent"], checkup["waiting"]) == ("started", 75, None)
    app.open_gate(f"call{size}")
    assert (done := app.end(job))["result"] == [7, size]
    assert done["current_step"] == 2


def test_a_childs_question_is_asked_on_the_parents_page(app):
    url = app.question(job := app.post("parent", asks=True))["url"]
    assert f'action="{url}"' in visitor(app).get(f"/jobs/{job}").text
    seen = [visitor(app).get(f"/{route}/{job}").text for route in ("jobs", "checkup")]
    assert all(f"/jobs/{job}/files/a.txt" in text and child_of(app, job) not in text for text in seen)
    assert [visitor(app).get(f"/jobs/{job}/files/{name}.txt").status_code for name in "ab"] == [200, 404]
    assert visitor(app).post(url, json={"n": 10}).status_code == 202
    assert app.end(job)["result"] == [10, 0]


def test_a_cancel_reaches_the_child_which_is_undone(app):
    child = child_of(app, job := app.post("parent", gate="cancel", undoable=True))
    app.until(child, lambda checkup: checkup["message"] == "Third part")
    app.http.post(f"/jobs/{job}/cancel")
    app.open_gate("cancel")
    assert app.until(child, lambda checkup: checkup.get("undo") == "done")["status"] == "canceled"
    assert app.ledger(child) == ["child began", "undone"]
    # What was undone starts afresh.
    app.http.post(f"/jobs/{job}/retry").raise_for_status()
    assert (app.end(job)["result"], app.checkup(child)["status"]) == ([7, 0], "canceled")


@pytest.mark.parametrize("end", ["canceled", "deleted"])
def test_a_child_that_is_taken_away_fails_the_call(app, end):
    child = child_of(app, job := app.post("parent", asks=True, catches=True))
    app.question(job)
    app.rq_job(child).delete() if end == "deleted" else app.http.post(f"/jobs/{child}/cancel")
    assert app.end(job)["result"][0] == end


def test_deleting_the_caller_with_rq_cancels_the_child(app):
    child = child_of(app, job := app.post("parent", asks=True))
    app.question(job)
    app.rq_job(job).delete()
    assert app.end(child)["status"] == "canceled"


def test_a_call_that_the_handler_gives_up_is_canceled_and_never_made_again(stack):
    worker = stack.up(FUNCTIONS)
    job = stack.post("gives_up")
    wait_for(lambda: len(stack.ledger()) == 2)
    worker.stop()
    stack.worker(FUNCTIONS)
    stack.http.post(f"/jobs/{job}/signals/end")
    assert stack.end(job)["status"] == "finished"
    assert [entry["mark"] for entry in stack.ledger()] == ["child began", "undone"]


def test_a_failure_is_the_parents_and_a_retry_resumes_the_child(stack):
    stack.up(FUNCTIONS, "--concurrency", 1)
    assert stack.run("parent", fails=True, catches=True)["result"] == ["failed", "The carrier is away."]
    failed = stack.run("parent", fails=True)
    assert failed["error"] == {"message": "The carrier is away."}
    assert re.search(r"The job \w{32} ended as failed", stack.http.get(f"/jobs/{failed['id']}/log").json()["traceback"])
    stack.open_gate("mended")
    stack.http.post(f"/jobs/{failed['id']}/retry").raise_for_status()
    assert stack.end(failed["id"])["result"] == [7, 0]
    assert len(stack.ledger()) == 2


def test_a_function_that_only_another_worker_has_is_called_by_name(stack):
    source = "from passoff import function\n@function\ndef far(form, ctx): return ctx.call('Far', 'child', {})"
    stack.worker(FUNCTIONS)
    stack.up(stack.write("far", source))
    assert stack.run("far")["result"] == {"total": 7, "padding": ""}


def test_calls_run_side_by_side_and_their_depth_is_limited(app):
    assert app.run("nests", depth=3, each=3)["result"] == 27
    assert app.run("nests", depth=10)["result"] == 1
    assert app.run("nests", depth=11)["status"] == "failed"
    assert "Calls can be 10 deep" in app.workers[0].output
