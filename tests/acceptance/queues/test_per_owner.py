import httpx
import pytest

from tests.support.stack import wait_for

HANDLERS = """
    from passoff import function
    from tests.support.ledger import gate, mark

    @function(public=True, per_owner=2)
    def work(form, ctx):
        if form.get("sleep"):
            ctx.sleep("Resting", 600)
        ctx.step("Marking", mark, form["name"])
        gate(form.get("gate"))
        if form.get("fail"):
            raise ValueError
"""


@pytest.fixture
def app(stack):
    stack.up(stack.write("work", HANDLERS), "--concurrency", 3)
    return stack


def post(app, owner, count, **form):
    return [app.post("work", {"owner": owner}, name=f"{owner}{n}", **form) for n in range(count)]


def started(app):
    return [entry["mark"] for entry in app.ledger()]


def test_one_owners_backlog_waits_aside_and_holds_no_slot(app):
    many = post(app, "ada", 100, gate="ada")
    assert app.end(post(app, "bob", 1)[0])["status"] == "finished"
    assert sorted(started(app)) == ["ada0", "ada1", "bob0"]
    aside = app.checkup(many[50])
    assert (aside["status"], aside["waiting"]) == ("scheduled", "Waiting for your earlier jobs.")

    app.open_gate("ada")
    assert {app.end(job)["status"] for job in many} == {"finished"}
    order = [int(name[3:]) for name in started(app) if name.startswith("ada")]
    assert sorted(order) == [*range(100)]
    assert all(n <= place + 1 for place, n in enumerate(order))


def test_with_no_owner_the_senders_address_counts(app):
    def send(address, name, **form):
        headers = {"X-Forwarded-For": address}
        return httpx.post(f"{app.url}/f/work", json={"name": name, **form}, headers=headers, trust_env=False).json()

    assert [send("192.0.2.1", "a", gate="a")["status"] for _ in range(3)] == ["queued", "queued", "scheduled"]
    assert app.end(send("192.0.2.2", "b")["id"])["status"] == "finished"
    # An app's server is not one sender.
    assert all(app.http.post("/f/work", json={"name": "c"}).json()["status"] == "queued" for _ in range(5))
    app.open_gate("a")


@pytest.mark.parametrize("end", ["cancel", "delete", "delete by RQ", "cancel by RQ"])
def test_a_turn_is_passed_on_however_its_job_goes(app, end):
    app.workers[0].stop()
    first, _, third, fourth = post(app, "ada", 4)
    {
        "cancel": lambda: app.http.post(f"/jobs/{first}/cancel").raise_for_status(),
        "delete": lambda: app.http.delete(f"/jobs/{first}").raise_for_status(),
        "delete by RQ": lambda: app.rq_job(first).delete(),
        "cancel by RQ": lambda: app.rq_job(first).cancel(),
    }[end]()
    app.until(third, lambda checkup: checkup["status"] == "queued")
    assert app.checkup(fourth)["status"] == "scheduled"


def test_the_line_goes_on_when_its_whole_head_is_deleted_by_rq(app):
    jobs = post(app, "ada", 40, gate="head")
    for job in jobs[2:-1]:
        app.rq_job(job).delete()
    app.open_gate("head")
    assert app.end(jobs[-1])["status"] == "finished"


def test_a_job_that_sleeps_or_fails_gives_its_turn_up(app):
    post(app, "ada", 2, sleep=True)
    failing = post(app, "ada", 2, fail=True)
    canceled, last = post(app, "ada", 2)
    app.http.post(f"/jobs/{canceled}/cancel")
    assert app.end(last)["status"] == "finished"

    # A retry takes a turn like any job.
    held = post(app, "ada", 2, gate="held")
    wait_for(lambda: all(app.checkup(job)["status"] == "started" for job in held))
    assert app.http.post(f"/jobs/{failing[0]}/retry").json()["status"] == "scheduled"
    app.open_gate("held")
    assert app.end(failing[0])["attempt"] == 2
