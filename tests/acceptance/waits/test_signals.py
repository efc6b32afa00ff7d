import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from passoff import Client, ClientError
from passoff.model.waits import key_of
from tests.acceptance.waits.talk import FUNCTIONS, PAGE, mailed, visitor, waiting
from tests.support.stack import TOKEN, wait_for


def test_a_signal_goes_by_its_address_and_a_repeat_changes_nothing(app):
    job, other = app.post("signaled", sleep=0.1), app.post("signaled")
    # Both wait, though only one may run at a time.
    assert waiting(app, job)["status"] == waiting(app, other)["status"] == "started"
    url, anyone = mailed(app, job), visitor(app)
    page = anyone.get(url + "?n=2", headers=PAGE)
    assert 'name="n"' in page.text
    assert job not in url + page.text + anyone.get(url).text
    assert anyone.head(url).status_code == 200
    assert anyone.post(url, json={"n": "two"}).json()["errors"][0]["pointer"] == "#/n"
    assert app.checkup(job)["waiting"] == "Waiting for a reply."

    assert anyone.post(url, json={"n": 2}).status_code == 202
    assert app.end(job)["result"] == 2
    assert [anyone.post(url, json={"n": n}).json() for n in (2, 4)] == [{"status": "repeat"}] * 2
    assert "already been answered" in anyone.get(url, headers=PAGE).text
    assert len(app.ledger(job)) == 2
    assert anyone.post(f"/jobs/{other}/signals/count", json={"n": 2}).status_code == 401
    assert anyone.post(f"/jobs/{other}/answers/{'0' * 16}", json={"n": 2}).status_code == 410


def test_the_sender_cannot_answer_a_signal_as_if_it_were_a_question(app):
    waiting(app, job := app.post("signaled"))
    assert visitor(app).post(f"/jobs/{job}/answers/{key_of('count')}", json={"n": 2}).status_code == 410


def test_early_signals_are_kept_and_the_first_valid_one_wins(app):
    job = app.post("signaled", gate="early")
    url, anyone = mailed(app, job), visitor(app)
    assert "not ready" in anyone.get(url, headers=PAGE).text
    assert [anyone.post(url, data={"n": n}).status_code for n in ("x", 3, 3, 6, 8)] == [202, 202, 200, 202, 202]
    app.open_gate("early")
    assert app.end(job)["result"] == 6


def test_a_late_signal_is_told_so_and_a_retry_waits_afresh(app):
    cases = [(0.2, False), (0.2, True), (600, False)]
    timed_out, caught, canceled = (app.post("signaled", timeout=t, catches=c, sleep=0.1) for t, c in cases)
    waiting(app, canceled)
    app.http.post(f"/jobs/{canceled}/cancel")
    assert app.end(timed_out)["error"] == {"message": "No answer came in time."}
    assert app.end(caught)["result"] == 0
    with Client(app.url, TOKEN) as client:
        for job in (timed_out, caught, canceled):
            with pytest.raises(ClientError, match="no longer takes an answer"):
                client.signal(job, "count", {"n": 2})
            assert visitor(app).get(mailed(app, job), headers=PAGE).status_code == 410
        client.retry(canceled)
        waiting(app, canceled)
        assert client.signal(canceled, "count", {"n": 2}) is True
        assert client.wait(canceled, 30)["result"] == 2
        client.retry(timed_out)
        assert client.wait(timed_out, 30)["attempt"] >= 3


def test_a_signal_and_its_timeout_have_one_winner(app):
    def race(n):
        job = app.post("signaled", timeout=0.3, catches=True, sleep=0.05)
        url = mailed(app, job)
        wait_for(lambda: app.checkup(job)["message"] != "Mailing")
        time.sleep(0.02 * n)
        return visitor(app).post(url, json={"n": 2}).status_code, app.end(job)["result"], len(app.ledger(job))

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(race, range(30))) <= {(202, 2, 2), (410, 0, 2)}


@pytest.mark.parametrize("name", ["signaled", "asks"])
def test_fifty_at_once_over_two_gateways_give_one_winner(stack, name):
    stack.up(FUNCTIONS)
    stack.gateway()
    job = stack.post(name, sleep=0.05)
    url = stack.question(job)["url"] if name == "asks" else waiting(stack, job) and mailed(stack, job)
    clients = [visitor(stack, 0), visitor(stack, 1)]
    with ThreadPoolExecutor(50) as pool:
        statuses = list(pool.map(lambda n: clients[n % 2].post(url, json={"n": 2 * n}).status_code, range(50)))
    result = stack.end(job)["result"]
    assert set(statuses) == {200, 202} or (name, set(statuses)) == ("signaled", {202})
    assert statuses[(result[0] if name == "asks" else result) // 2] == 202
    assert Counter(statuses)[202] == 1 if name == "asks" else len(stack.ledger(job)) == 2


def test_an_acknowledged_signal_and_the_address_outlast_every_process(stack):
    worker = stack.up(FUNCTIONS)
    waiting(stack, job := stack.post("signaled"))
    worker.kill()
    assert visitor(stack).post(mailed(stack, job), json={"n": 2}).status_code == 202
    stack.redis.kill()
    stack.redis.start()
    stack.worker(FUNCTIONS, PASSOFF_PUBLIC_URL="http://moved.test")
    assert stack.end(job)["result"] == 2


def test_an_address_that_a_step_has_passed_on_outlasts_a_crash_in_that_step(app):
    waiting(app, job := app.post("dies_mailing"))
    first, second = app.ledger(job)
    assert first == second
    assert visitor(app).post(mailed(app, job), json={"a": 1}).status_code == 202
    assert app.end(job)["result"] == {"a": 1}


def test_a_wait_in_a_cleanup_block_stays_in_place(app):
    job, canceled = app.post("guarded"), app.post("guarded")
    for each in (job, canceled):
        waiting(app, each)
    app.http.post(f"/jobs/{job}/signals/go", json={"a": 1})
    app.http.post(f"/jobs/{canceled}/cancel")
    assert app.end(job)["result"] == {"a": 1}
    for each in (job, canceled):
        assert wait_for(lambda: app.ledger(each)) == ["cleaned on attempt 1"]  # noqa: B023


@pytest.mark.parametrize("form", [{}, {"gate": "never"}], ids=["alone", "beside a step"])
def test_waits_race_and_the_loser_is_withdrawn(app, form):
    job = app.post("races", **form)
    wait_for(lambda: "It waits for" in app.http.get(f"/admin/jobs/{job}").text)
    app.http.post(f"/jobs/{job}/signals/no").raise_for_status()
    assert wait_for(lambda: app.ledger(job)) == ["no"]
    waiting(app, job)
    assert app.http.post(f"/jobs/{job}/signals/yes").status_code == 410
    app.http.post(f"/jobs/{job}/signals/end").raise_for_status()
    assert (app.end(job)["status"], app.ledger(job)) == ("finished", ["no"])


def test_the_operator_sees_the_wait_and_can_end_it(app):
    waiting(app, job := app.post("signaled"))
    page = app.http.get(f"/admin/jobs/{job}").text
    assert "the signal <strong>count</strong> until" in page
    action = re.search(r'href="(/admin/jobs/\w+/waits/\w+)"', page)[1]
    assert f'action="{action}"' in app.http.get(action, headers=PAGE).text
    assert app.http.post(action, data={"n": 8}, headers=PAGE).headers["location"] == f"/admin/jobs/{job}"
    assert app.end(job)["result"] == 8


def test_a_replay_has_the_same_winner_though_its_signal_is_in_a_file(app):
    waiting(app, job := app.post("ordered"))
    app.http.post(f"/jobs/{job}/signals/a", json={"password": "in a file"})
    wait_for(lambda: app.ledger(job))
    app.http.post(f"/jobs/{job}/signals/b")
    assert (app.end(job)["result"], set(app.ledger(job))) == ("a", {"a"})


def test_a_signal_does_not_cut_another_steps_wait_short(app):
    app.until(job := app.post("backs_off"), lambda checkup: checkup["waiting"] and app.ledger(job))
    app.http.post(f"/jobs/{job}/signals/go")
    app.until(job, lambda checkup: checkup["status"] == "scheduled")
    assert app.ledger(job) == ["tried", "heard"]


def test_an_early_signal_counts_for_a_model_with_a_file_and_cannot_pass_for_one(app):
    url = f"/jobs/{(job := app.post('receipts'))}/signals/receipt"
    assert app.http.post(url, json={"ok": False, "scan": '[1,"a","b",1,"c"]'}).status_code == 422
    assert app.http.post(url, json={"ok": True}).status_code == 202
    app.open_gate("receipt")
    assert app.end(job)["result"] is True


def test_the_limits_are_named(app):
    assert "100 waits and calls open at once" in app.cause(app.run("crowds"))
    job = app.post("signaled", timeout=600, gate="limits")
    statuses = [app.http.post(f"/jobs/{job}/signals/unread", json={"n": n}).status_code for n in range(101)]
    assert statuses == [202] * 100 + [429]
    app.open_gate("limits")
