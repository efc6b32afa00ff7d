"""What the dashboard shows and does, over plain HTTP."""

import html
import json
import re
import signal

import pytest

from passoff.model.masking import MASK
from passoff.model.spec import FunctionSpec
from passoff.store.posting import Post, submit
from passoff.store.scaling import report_images
from passoff.store.statistics import periods
from tests.acceptance.gateway.site import BROWSER
from tests.acceptance.operating.desk import DESK
from tests.support.stack import Stack, wait_for


@pytest.fixture(scope="module")
def desk():
    with Stack() as stack:
        stack.up(DESK)
        yield stack


def words(stack, path, section=None):
    page = stack.http.get(path).raise_for_status().text
    part = re.search(rf'id="{section}"[^>]*>(.*?)</section>', page, re.DOTALL)[1] if section else page
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", part)).split())


def shown_input(stack, job):
    return json.loads(words(stack, f"/admin/jobs/{job}", "input").removeprefix("Input"))


def act(stack, path):
    reply = stack.http.post(path)
    assert reply.status_code == 303, reply.text
    return reply.headers["location"]


def test_a_models_secrets_are_masked_at_any_depth(desk):
    def account(secret):
        payments = [{"kind": "card", "digits": secret}, {"kind": "voucher", "code": "SPRING"}]
        inner = {"name": "Bo", "payments": payments, "answers": {"pet": secret}, "pair": ["a", secret], "hint": secret}
        return {"name": "Ada", "parent": inner}

    assert shown_input(desk, desk.post("register", **account("hunter2"), ignored="hunter2")) == account(MASK)


def test_secret_looking_names_are_masked_in_a_plain_dict(desk):
    def form(secret):
        rows = [{"accessToken": secret, "X-API-Key": secret, "PIN": secret, "shipping": "post", "author": "Bo"}]
        return {"password2": secret, "rows": rows, "db": f"postgres://ada:{secret}@db/shop", "count": 3}

    job = desk.post("invoice", **form("hunter2"), credentials={"anything": "hunter2"})
    assert shown_input(desk, job) == form(MASK) | {"credentials": MASK}


def test_an_upload_is_shown_by_its_name(desk):
    job = desk.http.post("/f/register", data={"name": "Ada"}, files={"scan": ("me.png", b"12345")}).json()["id"]
    assert shown_input(desk, job)["scan"] == "me.png (a file of 5 bytes)"


def test_input_is_hidden_once_its_function_is_removed(stack):
    stack.gateway(PASSOFF_LEASE="1")  # Removal waits for one lease.
    spec = FunctionSpec(name="old", folder="old", queue="old", form_schema={"type": "object"})

    async def post(store):
        await store.catalog.publish([spec], folders=["old"])
        return (await submit(store, Post(spec, {"word": "hunter2"})))["id"]

    job = stack.in_store(post)
    assert shown_input(stack, job) == {"word": "hunter2"}
    stack.in_store(lambda store: store.catalog.publish([], folders=["old"]))
    wait_for(lambda: "Hidden" in words(stack, f"/admin/jobs/{job}", "input"))
    assert "hunter2" not in stack.http.get(f"/admin/jobs/{job}").text


def test_the_timeline_keeps_every_attempt_with_its_steps(desk):
    job = desk.run("remind", partner="phone")["id"]
    assert re.search(
        r"Attempt 1 .* Giving them time sleep .* Sleeping for .* Attempt 2 .* Trying again in .* "
        r"Attempt 3 .* Calling ConnectionError: The partner phone is down .* Failed\.$",
        words(desk, f"/admin/jobs/{job}", "timeline"),
    )
    desk.open_gate("phone")
    act(desk, f"/admin/jobs/{job}/retry")
    desk.end(job)
    timeline = words(desk, f"/admin/jobs/{job}", "timeline")
    assert re.search(r"Attempt 3 .* Failed\. Attempt 4 .* Calling .* Finished\.$", timeline)


def test_an_action_that_comes_too_late_says_so(desk):
    job = desk.run("invoice")["id"]
    assert "it had already ended" in words(desk, act(desk, f"/admin/jobs/{job}/cancel"))
    assert "was not retried" in words(desk, act(desk, f"/admin/jobs/{job}/retry"))


def test_what_does_not_exist_is_not_found(desk):
    for path in (f"/admin/jobs/{'0' * 32}", "/admin/jobs/x", "/admin/jobs?status=lost", "/admin/assets/x"):
        assert desk.http.get(path).status_code == 404
    for path in (f"/admin/jobs/{'0' * 32}/retry", "/admin/queues/a b/pause"):
        assert desk.http.post(path).status_code == 404


def test_a_paused_queue_takes_posts_and_starts_nothing(desk):
    act(desk, "/admin/queues/slow/pause")
    job = desk.post("invoice", {"queue": "slow"})
    assert desk.run("invoice")["status"] == "finished"
    assert desk.checkup(job)["waiting"] == "The queue is paused."
    assert re.search(r"slow paused 1 [0-9.]+ m?s Resume", words(desk, "/admin", "queues"))
    act(desk, "/admin/queues/slow/resume")
    assert desk.end(job)["status"] == "finished"


def test_images_show_with_their_problems(desk):
    image = {"folder": "pics", "state": "broken", "functions": ["thumbs"], "containers": 2}
    image |= {"building": "Step 2/5", "problem": "No such package: <pillow>"}
    desk.in_store(lambda store: report_images(store.connection, [image]))
    assert re.search(r"pics broken thumbs 2 .*Step 2/5", words(desk, "/admin", "images"))
    assert "pics does not work No such package: <pillow>" in words(desk, "/admin", "attention")
    desk.redis.client.delete("passoff:scaler")
    desk.redis.client.hincrby("passoff:clock", "scaler", -180_000)
    assert words(desk, "/admin", "attention").startswith("The scaler has been silent for 3 min")


def test_the_overview_has_failed_imports_cron_ticks_and_removed_functions(stack):
    source = "from passoff import function\n@function(cron='0 0 1 1 *')\ndef yearly(form: dict): return 1\n"
    stack.write("yearly", source)
    stack.write("old", source.replace("yearly", "old"))
    worker = stack.up(stack.write("broken", "import no_such_package"), "--role", "sole")
    wait_for(lambda: "broken could not be imported" in words(stack, "/admin", "attention"))
    assert "line 1: ModuleNotFoundError: No module named 'no_such_package'" in words(stack, "/admin", "attention")
    assert re.search(r"yearly Next tick 20..-01-01 00:00:00 UTC", words(stack, "/admin", "functions"))

    job = stack.run("old")["id"]
    stack.write("broken", "")
    stack.write("old", "")
    worker.signal(signal.SIGHUP)
    wait_for(lambda: "Nothing needs attention" in words(stack, "/admin", "attention"))
    wait_for(lambda: "old removed 0 0 0 1" in words(stack, "/admin", "functions"))
    assert job[:8] in words(stack, "/admin/jobs")


def test_a_private_function_is_run_from_the_dashboard_and_its_steps_show_their_results(desk):
    refused = desk.http.post("/admin/run/register", data={"name": ""}, headers=BROWSER)
    assert (refused.status_code, 'action="/admin/run/register"' in refused.text) == (422, True)
    page = desk.http.post("/admin/run/invoice", data={"customer": "Ada"}).headers["location"]
    assert desk.end(page.removeprefix("/admin/jobs/"))["status"] == "finished"
    assert 'Adding up "added"' in words(desk, page, "timeline")


def test_bulk_retry_takes_each_failed_job_of_the_filter_once_and_the_charts_count_them(stack):
    stack.up(DESK)

    # More than one batch, of jobs that fail again while the rest are being retried.
    seventy = {"delay": ",".join("0" * 70)}
    replies = [stack.http.post("/f/invoice", params=seventy, json={"partner": "never"}) for _ in range(3)]
    jobs = [job for reply in replies for job in reply.json()["ids"]]
    other = stack.run("ship")["id"]
    stack.run("invoice")
    wait_for(lambda: "210 failed jobs" in words(stack, "/admin/jobs?function=invoice&status=failed"))
    assert "Retried 210 jobs." in words(stack, act(stack, "/admin/retry-failed?function=invoice"))
    assert {stack.end(job)["attempt"] for job in jobs} == {2}
    assert stack.checkup(other)["attempt"] == 1

    minutes = stack.in_store(lambda store: periods(store.connection))
    assert [minute.began - minutes[0].began for minute in minutes] == list(range(0, 3600, 60))
    assert sum(minute.started for minute in minutes) == 212
    assert all((minute.mean_wait is None) == (minute.started == 0) for minute in minutes)
    assert re.search("1 finished and 421 failed in the last hour.* in line on average", words(stack, "/admin"))
    for span in ("day", "week"):
        assert f"1 finished and 421 failed in the last {span}" in words(stack, f"/admin?span={span}")
    assert "Retried 211 jobs." in words(stack, act(stack, "/admin/retry-failed"))
