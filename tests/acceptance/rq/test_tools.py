"""Stock RQ's tools tell the truth about our jobs, and leave everything consistent."""

import pickle

import flask
import pytest
import rq
import rq_dashboard.web
from rq.command import send_shutdown_command, send_stop_execution_command, send_stop_job_command
from rq.serializers import JSONSerializer

from tests.support.leaks import lasting_keys
from tests.support.stack import Stack, wait_for


def test_rq_info_and_job_fetch_show_a_running_job(shared_stack):
    stack = shared_stack
    job = stack.post("squares", hold=3, gate="info", secret="hunter2")
    stack.until(job, lambda checkup: checkup["message"] == "Square 3")
    (worker,) = wait_for(lambda: [w for w in rq.Worker.all(stack.redis.client) if w.get_state() == "busy"])

    info = stack.stock_rq("info", "--raw")
    assert "queue squares 0, 1 executing" in info
    assert f"worker {worker.name}" in info
    assert "squares" in worker.queue_names()

    fetched = stack.rq_job(job)
    assert fetched.get_status() == "started"
    assert (fetched.meta["current_step"], fetched.meta["total_steps"], fetched.meta["message"]) == (3, 5, "Square 3")
    assert (fetched.description, fetched.func_name, fetched.args[0]["hold"]) == ("squares", "squares", 3)
    assert [execution.worker_name for execution in wait_for(fetched.get_executions)] == [worker.name]

    assert rq.Worker.all(stack.redis.client, serializer=JSONSerializer)[0].get_current_job().id == job

    stack.open_gate("info")
    stack.end(job)
    assert stack.rq_job(job).return_value() == [0, 1, 4, 9, 16]
    assert "0 executing, 1 finished" in stack.stock_rq("info", "--raw", "squares")
    assert "hunter2" not in stack.workers[0].output


def test_rq_suspend_pauses_the_workers(shared_stack):
    shared_stack.stock_rq("suspend")
    job = shared_stack.post("echo")
    assert shared_stack.checkup(job)["waiting"] == "The queue is paused."
    assert "queue echo 1" in shared_stack.stock_rq("info", "--raw")
    shared_stack.stock_rq("resume")
    assert shared_stack.end(job)["status"] == "finished"


def test_rq_requeue_is_a_retry(shared_stack):
    job = shared_stack.run("retrying", gate="requeue")["id"]
    shared_stack.open_gate("requeue")
    shared_stack.stock_rq("requeue", "--queue", "retrying", job)
    assert shared_stack.until(job, lambda checkup: checkup["status"] == "finished")["result"] == "called"
    assert shared_stack.ledger(job).count("before") == 1


def test_rqs_own_cancel_stops_a_queued_or_running_job(shared_stack):
    stack = shared_stack
    running = stack.post("squares", hold=1, gate="stock")
    wait_for(lambda: stack.ledger(running) == [0, 1])
    stack.stock_rq("suspend")
    queued = stack.post("squares")
    for job in (running, queued):
        stack.rq_job(job).cancel()
    stack.stock_rq("resume")
    stack.open_gate("stock")
    assert [(stack.end(job)["status"], stack.ledger(job)) for job in (running, queued)] == [
        ("canceled", [0, 1]),
        ("canceled", []),
    ]


@pytest.mark.parametrize("how", ["job", "execution"])
def test_rqs_stop_command_stops_a_job_and_requeue_resumes_it(shared_stack, how):
    stack, client = shared_stack, shared_stack.redis.client
    job = stack.post("async_squares", hold=2, gate=f"stop {how}")
    (execution,) = wait_for(stack.rq_job(job).get_executions)
    if how == "job":
        send_stop_job_command(client, job, JSONSerializer)
    else:
        send_stop_execution_command(client, job, execution.id)
    assert stack.end(job)["error"] == {"message": "The job was stopped."}
    stopped = stack.rq_job(job)
    assert (stopped.get_status(), stopped in stopped.failed_job_registry) == ("stopped", True)
    assert stopped.get_executions() == []

    stopped.requeue()
    stack.open_gate(f"stop {how}")
    assert stack.end(job)["result"] == [0, 1, 4, 9, 16]
    assert stack.ledger(job) == [0, 1, 2, 2, 3, 4]


def test_rqs_shutdown_command_stops_the_worker(stack):
    worker = stack.worker()
    (listed,) = rq.Worker.all(stack.redis.client)
    send_shutdown_command(stack.redis.client, listed.name)
    assert worker.popen.wait(30) == 0


def test_deleted_and_emptied_jobs_leave_the_backlog():
    with Stack(PASSOFF_BACKLOG="5") as stack:
        stack.up().stop()
        for _ in range(2):
            jobs = [stack.post("echo", {"delay": 1000 * (n % 2)}) for n in range(5)]
            assert stack.http.post("/f/echo").status_code == 503
            for job in jobs:
                stack.rq_job(job).delete()
        jobs = [stack.post("echo") for _ in range(5)]
        stack.stock_rq("empty", "echo")
        assert stack.checkup(stack.post("echo"))["position"] == 1
        assert {stack.http.get(f"/checkup/{job}").status_code for job in jobs} == {404}


def test_nothing_of_a_deleted_job_remains_whatever_it_was_doing(stack):
    worker = stack.up()
    large = {"padding": "x" * 20_000}
    keyed = stack.http.post("/f/wordy", json=large, headers={"Idempotency-Key": "k"}).json()["id"]
    jobs = [stack.end(keyed)["id"], stack.run("wrong", how="raise", **large)["id"]]
    jobs += [stack.post("sleeps", seconds=1000, **large), stack.post("echo", {"delay": 1000, "expires": 10}, **large)]
    jobs += [
        stack.post("async_squares", hold=1, gate="never", **large),
        stack.post("mapper", count=9, all={"gate": "go"}),
    ]
    wait_for(lambda: stack.ledger(jobs[2]) and stack.ledger(jobs[4]) == [0, 1] and len(stack.ledger(jobs[5])) > 4)
    for job in jobs:
        stack.rq_job(job).delete()
    stack.open_gate("go")
    forks = rq.registry.FinishedJobRegistry("mapper.forks", stack.redis.client)
    for fork in wait_for(lambda: len(forks) == 4 and forks.get_job_ids()):
        assert 0 < stack.redis.client.ttl(f"rq:job:{fork}") <= 60
        stack.rq_job(fork).delete()

    def is_of_a_job(key):
        return not key.startswith(
            ("passoff:minute:", "passoff:hour:", "passoff:lease", "passoff:serves:", "rq:worker:")
        )

    wait_for(lambda: not any(map(is_of_a_job, lasting_keys(stack))) and not stack.stored_files())
    assert stack.http.post("/f/wordy", json=large, headers={"Idempotency-Key": "k"}).json()["id"] != keyed
    assert worker.alive


def test_a_deleted_map_frees_its_functions_concurrency(shared_stack):
    stack = shared_stack
    first = stack.post("capped_mapper", count=4, all={"gate": "deleted map"})
    wait_for(lambda: len(stack.ledger(first)) == 5)
    second = stack.post("capped_mapper", count=1)
    stack.rq_job(first).delete()
    assert stack.end(second)["result"] == [0]
    stack.open_gate("deleted map")


@pytest.mark.parametrize(
    "meta",
    [
        pickle.dumps({"a": 1}),
        b"",
        b"[1]",
        b'{"current_step":"x","total_steps":-1,"message":7,"updated_at":"Z"}',
        b'{"a":NaN}',
        b'{"a":"%b"}' % (b"x" * 200_000),
    ],
    ids=["pickle", "empty", "a list", "wrong types", "NaN", "huge"],
)
def test_unreadable_meta_harms_no_job_and_no_page(shared_stack, meta):
    stack = shared_stack
    stack.stock_rq("suspend")
    jobs = [stack.post("squares") for _ in range(3)]
    stack.redis.client.hset(f"rq:job:{jobs[1]}", "meta", meta)
    assert (stack.checkup(jobs[1])["current_step"], stack.checkup(jobs[1])["total_steps"]) == (0, 5)
    assert {stack.http.get(path).status_code for path in ("/admin/jobs", f"/admin/jobs/{jobs[1]}")} == {200}
    stack.stock_rq("resume")
    for job in jobs:
        done = stack.end(job)
        assert (done["result"], done["current_step"], done["attempt"]) == ([0, 1, 4, 9, 16], 5, 1)


@pytest.mark.parametrize("field", ["data", "passoff", "passoff:state"])
def test_a_damaged_record_fails_only_its_own_job(shared_stack, field):
    stack = shared_stack
    stack.stock_rq("suspend")
    jobs = [stack.post("squares") for _ in range(3)]
    stack.redis.client.hset(f"rq:job:{jobs[1]}", field, b"\xc1 damaged")
    assert {stack.http.get(path).status_code for path in ("/admin/jobs", f"/admin/jobs/{jobs[1]}")} == {200}
    stack.stock_rq("resume")
    assert [(stack.end(job)["status"], stack.ledger(job) != []) for job in jobs] == [
        ("finished", True),
        ("failed", False),
        ("finished", True),
    ]


def test_rq_dashboard_lists_requeues_and_deletes(stack, monkeypatch):
    monkeypatch.setattr(rq_dashboard.web.config, "serializer", JSONSerializer)
    app = flask.Flask("dashboard")
    app.config.from_object(rq_dashboard.default_settings)
    app.config["RQ_DASHBOARD_REDIS_URL"] = stack.redis.url
    rq_dashboard.web.setup_rq_connection(app)
    app.register_blueprint(rq_dashboard.blueprint)
    dashboard = app.test_client()
    stack.up()
    failed = [stack.post("retrying", gate="mended") for _ in range(2)]
    running = stack.post("async_squares", hold=0, gate="never")
    assert [stack.end(job)["status"] for job in failed] == ["failed"] * 2

    listed = dashboard.get("/0/data/jobs/retrying/failed/8/asc/1.json").json["jobs"]
    assert {job["id"] for job in listed} == set(failed)
    wait_for(lambda: running in dashboard.get("/0/data/jobs/async_squares/started/8/asc/1.json").text)
    stack.open_gate("mended")
    assert dashboard.post("/requeue/retrying").json["count"] == 2
    assert [stack.end(job)["result"] for job in failed] == ["called"] * 2
    assert stack.ledger(failed[0]).count("before") == 1
    assert dashboard.get(f"/0/data/job/{failed[0]}.json").json["result"] == "called"

    assert dashboard.post("/queue/retrying/finished/empty").json == dashboard.post(f"/job/{running}/delete").json
    wait_for(lambda: stack.http.get("/status").json()["workers"][0]["running"] == 0)
    assert {count for row in stack.http.get("/status").json()["functions"] for count in row["jobs"].values()} == {0}


def test_a_deleted_queue_still_runs_the_jobs_in_its_registries(shared_stack):
    job = shared_stack.post("echo", {"queue": "doomed", "delay": 1})
    shared_stack.rq_queue("echo@doomed").delete()
    assert shared_stack.end(job)["status"] == "finished"
