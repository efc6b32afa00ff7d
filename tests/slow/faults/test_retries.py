"""Retries, sleeps, repeated posts and `keep`."""

import signal
from concurrent.futures import ThreadPoolExecutor

from tests.support.leaks import lasting_keys
from tests.support.stack import wait_for


def test_a_retry_by_hand_resumes_from_the_failed_step_alone(shared_stack):
    stack = shared_stack
    job = stack.post("retrying", gate="partner", optional=True)
    waiting = stack.until(job, lambda checkup: checkup["status"] == "scheduled")
    assert "next try is due at" in waiting["waiting"]
    assert "Partner" not in str(stack.end(job))
    assert stack.ledger(job) == ["before", *["try"] * 4]

    stack.open_gate("partner")
    revived = stack.http.post(f"/jobs/{job}/retry").json()
    assert (revived["status"], revived["error"], revived["percent"]) == ("queued", None, 33)
    assert stack.end(job)["result"] == "called"
    assert stack.ledger(job) == ["before", *["try"] * 5]


def test_retry_after_spends_no_retry(shared_stack):
    job = shared_stack.post("retrying", gate="polite", politely=True)
    shared_stack.until(job, lambda checkup: checkup["attempt"] > 3)
    shared_stack.open_gate("polite")
    assert shared_stack.end(job)["result"] == "called"


def test_a_retry_runs_mended_code(stack):
    source = """
        from passoff import function
        from tests.support.ledger import mark

        @function(keep=5)
        def divide(form, ctx):
            ctx.step("First", mark, "first")
            ctx.step("Second", lambda: 1 / {})
            ctx.sleep("Past the keep of the failure", 5)
            return "mended"
    """
    worker = stack.up(stack.write("divide", source.format(0)))
    stack.write("divide", source.format(1))
    job = stack.run("divide")["id"]
    worker.signal(signal.SIGHUP)
    wait_for(lambda: not stack.redis.client.exists("passoff:serves:divide") or worker.output.count("Serving") == 2)
    stack.http.post(f"/jobs/{job}/retry").raise_for_status()
    assert (stack.end(job)["result"], stack.ledger(job)) == ("mended", ["first"])


def test_a_sleep_holds_no_worker_and_outlasts_a_restart_of_everything(stack):
    worker = stack.up()
    job = stack.post("sleeps", seconds=3)
    assert "Paused until" in stack.until(job, lambda checkup: checkup["status"] == "scheduled")["waiting"]
    worker.kill()
    stack.redis.kill()
    stack.redis.start()
    worker.start()
    assert stack.end(job)["result"] >= 3
    assert stack.ledger(job) == ["before", "after"]


def test_one_idempotency_key_is_one_job_across_gateways(stack):
    stack.up()
    urls = [stack.url, stack.gateway().url]

    def post(n, form, **headers):
        return stack.http.post(f"{urls[n % 2]}/f/echo", json=form, headers={"Idempotency-Key": "k1"} | headers)

    with ThreadPoolExecutor(25) as pool:
        (job,) = set(pool.map(lambda n: post(n, {"a": 1, "b": 2}).json()["id"], range(50)))
    assert stack.end(job)["attempt"] == 1
    assert post(0, {"b": 2, "a": 1}, **{"Idempotency-Key": '"k1"'}).json()["id"] == job
    other = post(0, {"a": 2})
    assert (other.status_code, "Idempotency-Key" in other.json()["detail"]) == (422, True)
    assert post(0, {"a": 1, "b": 2}, Authorization="").json()["id"] != job
    assert stack.http.post("/f/wordy", json={}, headers={"Idempotency-Key": "k1"}).status_code == 202


def test_after_keep_nothing_of_a_job_remains(stack):
    worker = stack.up()
    jobs = [
        stack.http.post("/f/brief", json=form, headers={"Idempotency-Key": str(form)}).json()["id"]
        for form in ({"by": 1}, {"by": 0}, {"by": 1, "gate": "go"})
    ]
    stack.until(jobs[2], lambda checkup: checkup["data"])
    stack.http.post(f"/jobs/{jobs[2]}/cancel")
    wait_for(lambda: all(stack.http.get(f"/checkup/{job}").status_code == 404 for job in jobs))
    stack.open_gate("go")
    worker.stop()
    assert wait_for(lambda: all(key.startswith(("passoff:minute:", "passoff:hour:")) for key in lasting_keys(stack)))


def test_one_retry_by_hand_clears_all_the_steps_that_failed_side_by_side(shared_stack):
    job = shared_stack.run("side_by_side", gate="outage")["id"]
    shared_stack.open_gate("outage")
    shared_stack.http.post(f"/jobs/{job}/retry").raise_for_status()
    assert shared_stack.end(job)["status"] == "finished"
