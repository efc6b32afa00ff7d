"""`passoff worker --rq` serves an RQ app as it is."""

import pickle
import shutil
import sys
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path

import httpx
import pytest
from rq import Callback, Queue, Retry
from rq.job import Dependency

from tests.support.stack import Process, Stack, wait_for

APP = Path(__file__).with_name("app")
REGISTRIES = ("started", "finished", "failed", "deferred", "scheduled", "canceled")


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(APP)


@contextmanager
def rq_app(**env):
    with Stack(**env) as stack:
        shutil.copytree(APP, stack.folder, dirs_exist_ok=True)
        stack.queue = Queue(connection=stack.redis.client)
        yield stack
        # What RQ keeps is not Passoff's to clear away.
        stack.redis.kill()


def serve(stack, *options):
    worker = stack.worker("functions", "--rq", "myapp.tasks", *options)
    wait_for(lambda: "Serving the RQ tasks" in worker.output)
    return worker


def ended(job):
    wait_for(lambda: job.get_status() in ("finished", "failed"))
    job.refresh()
    return job


def enqueue_all(queue):
    from myapp import tasks

    def add(name, fn, *args, **options):
        return queue.enqueue(fn, *args, job_id=name, **options)

    callbacks = {"on_success": Callback(tasks.on_success), "on_failure": Callback(tasks.on_failure)}
    return [
        add("arguments", tasks.combine, tasks.Basket({1}), b"2", when=date(2027, 1, 2)),
        add("method", tasks.Basket({1, 2}).size),
        add("by-name", "myapp.tasks.awaited", 1),
        add("meta", tasks.count, 3, meta={"given": (1, 2)}),
        add("retried", tasks.flaky, 2, retry=Retry(max=3)),
        add("retried-later", tasks.flaky, 1, retry=Retry(max=1, interval=1)),
        add("out-of-retries", tasks.flaky, 5, retry=Retry(max=1), **callbacks),
        add("asks-again", tasks.asks_again),
        add("succeeds", tasks.flaky, 0, **callbacks),
        add("dependent", tasks.plus_one, depends_on="retried"),
        add("despite", tasks.flaky, 0, depends_on=Dependency(["out-of-retries"], allow_failure=True)),
        add("timeout", tasks.hangs_once, job_timeout=1, **callbacks),
        add("crash", tasks.crash),
        add("forgets-1", tasks.remember),
        add("forgets-2", tasks.remember),
        queue.enqueue_in(timedelta(seconds=1), tasks.flaky, 0, job_id="delayed"),
    ], [
        add("never", tasks.flaky, 0, depends_on="crash"),
        queue.enqueue_in(timedelta(days=1), tasks.flaky, 0, job_id="tomorrow"),
    ]


def outcome_under(start):
    with rq_app() as stack:
        ending, waiting = enqueue_all(stack.queue)
        start(stack)
        jobs = [*map(ended, ending), *waiting]
        wait_for(lambda: not stack.queue.started_job_registry.count)

        def told(result):
            return result.type.name, repr(result.return_value), (result.exc_string or "").strip().rpartition("\n")[2]

        return {
            **{job.id: (job.get_status(), job.meta, job.retries_left, [*map(told, job.results())]) for job in jobs},
            **{name: sorted(getattr(stack.queue, f"{name}_job_registry").get_job_ids()) for name in REGISTRIES},
            "called": sorted(stack.redis.client.lrange("called", 0, -1)),
        }


def test_the_results_and_registries_are_those_of_rqs_own_worker():
    def stock(stack):
        command = [sys.executable, "-m", "rq.cli", "worker", "--with-scheduler", "--url", stack.redis.url]
        stack.workers.append(Process(command, stack.folder / "rq.log", stack.env, stack.folder))

    theirs = outcome_under(stock)
    assert (theirs["failed"], theirs["deferred"]) == (["crash", "out-of-retries", "timeout"], ["never"])
    assert theirs["dependent"][3] == [("SUCCESSFUL", "4", "")]
    assert outcome_under(serve) == theirs


def test_a_task_whose_worker_is_killed_fails_or_is_retried_after_one_lease():
    with rq_app(PASSOFF_LEASE="3") as stack:
        victim = serve(stack, "--processes", 2)
        jobs = [stack.queue.enqueue("myapp.tasks.hangs_once", retry=retry) for retry in (None, Retry(max=1))]
        wait_for(lambda: len(stack.redis.client.keys("tries:*")) == 2)
        family = victim.children()
        victim.popen.kill()
        wait_for(lambda: not any(each.is_running() and each.status() != "zombie" for each in family))
        serve(stack)
        # RQ's own worker would take a minute and a half, and another 10 minutes to notice.
        lost, retried = map(ended, jobs)
        assert (lost.get_status(), retried.return_value()) == ("failed", "again")
        assert "AbandonedJobError" in lost.latest_result().exc_string


def test_a_stop_waits_for_the_running_task_past_the_grace():
    with rq_app(PASSOFF_GRACE="0") as stack:
        worker = serve(stack)
        job = stack.queue.enqueue("myapp.tasks.count", 1, str(stack.folder / "gate-stop"))
        wait_for(lambda: job.get_meta())
        worker.popen.terminate()
        wait_for(lambda: "Stopping" in worker.output and not stack.redis.client.zcard("passoff:leases"))
        stack.open_gate("stop")
        assert (worker.popen.wait(30), job.return_value()) == (0, {"counted": 1})


class Bomb:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture(scope="module")
def app():
    with rq_app(PASSOFF_LEASE="3") as stack:
        stack.write("own", "from passoff import function\n@function\ndef own(form): return 'own'\n")
        stack.gateway()
        serve(stack)
        yield stack


def test_a_task_has_a_checkup_that_needs_the_token_and_outlasts_the_lease(app):
    job = app.queue.enqueue("myapp.tasks.count", 3, str(app.folder / "gate-count"))
    checkup = app.until(job.id, lambda checkup: checkup["current_step"] == 3)
    assert (checkup["function"], checkup["status"], checkup["percent"]) == ("myapp.tasks.count", "started", 75)
    assert checkup["data"] == {"rows": 30, "password": "••••••"}
    assert httpx.get(f"{app.url}/checkup/{job.id}", trust_env=False).status_code == 404
    assert job.id[:8] in app.http.get("/admin/tasks").text
    assert app.run("own")["result"] == "own"

    first = job.get_executions()[0].last_heartbeat
    wait_for(lambda: (job.get_executions()[0].last_heartbeat - first).total_seconds() > 4)
    app.open_gate("count")
    assert '"result":{"counted":3}' in app.http.get(f"/checkup/{job.id}/events").text
    assert app.end(app.queue.enqueue("myapp.tasks.flaky", 1).id)["error"] == {"message": "ValueError: Try 1"}


def test_a_paused_queue_starts_no_task():
    with rq_app() as stack:
        stack.gateway()
        first, second = (Queue(name, stack.redis.client).enqueue("myapp.tasks.flaky", 0) for name in ("high", "low"))
        assert stack.http.post("/admin/queues/high/pause").status_code == 303
        serve(stack, "--queue", "high", "--queue", "low", "--processes", 1)
        assert (ended(second).return_value(), first.get_status()) == (1, "queued")
        stack.http.post("/admin/queues/high/resume")
        assert ended(first).return_value() == 1
        wait_for(lambda: [worker["rq"] for worker in stack.http.get("/status").json()["workers"]] == [["myapp.tasks"]])


def test_only_the_named_modules_functions_run(app):
    proof = app.folder / "ran"
    for job in (
        app.queue.enqueue("os.system", f"touch {proof}"),
        app.queue.enqueue("myapp.tasks.system", f"touch {proof}"),
        app.queue.enqueue("myapp.tasks.os.system", f"touch {proof}"),
        app.queue.enqueue(proof.touch),
        app.queue.enqueue("myapp.tasks.flaky", 0, on_success=Callback("builtins.print")),
    ):
        assert "is in no module that this worker was given" in ended(job).latest_result().exc_string
    assert not proof.exists()


def test_pickle_is_read_only_from_the_named_queues_and_never_by_the_gateway(app):
    proof = app.folder / "unpickled"
    elsewhere, in_a_functions = (
        Queue(name, app.redis.client).enqueue("myapp.tasks.flaky", Bomb(proof), meta={"x": Bomb(proof)})
        for name in ("other", "own")
    )
    done = ended(app.queue.enqueue("myapp.tasks.flaky", 0))
    app.redis.client.hset(done.key, "data", pickle.dumps(Bomb(proof)))
    app.redis.client.hset(done.key, "meta", pickle.dumps(Bomb(proof)))
    assert app.end(in_a_functions.id)["status"] == "failed"
    assert app.checkup(done.id)["result"] == 1
    assert app.http.get(f"/checkup/{elsewhere.id}").status_code == 404
    assert app.http.get("/admin/tasks").status_code == 200
    assert not proof.exists()


def test_a_module_that_cannot_be_imported_ends_the_worker(stack):
    worker = stack.worker("functions", "--rq", "not_there", wait=False)
    assert worker.popen.wait(60) == 1
    assert "No module named 'not_there'" in worker.output


def test_django_rq_needs_only_the_settings_module():
    with rq_app(DJANGO_SETTINGS_MODULE="settings") as stack:
        (stack.folder / "settings.py").write_text(f"""
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth", "django_rq"]
DATABASES = {{"default": {{"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}}}}
RQ_QUEUES = {{"high": {{"URL": "{stack.redis.url}"}}}}
""")
        (stack.folder / "myapp/jobs.py").write_text("""
from django.contrib.auth.models import User
from django_rq import job

@job("high")
def sign_up(name): return User.objects.create(username=name).username
""")
        send = "from django.core.management import call_command as c; c('migrate'); from myapp.jobs import sign_up"
        script = f"import django; django.setup(); {send}; sign_up.delay('ada', job_id='ada')"
        sender = Process([sys.executable, "-c", script], stack.folder / "site.log", stack.env, stack.folder)
        assert sender.popen.wait() == 0, sender.output
        serve(stack, "--rq", "myapp.jobs", "--queue", "high")
        assert ended(Queue("high", stack.redis.client).fetch_job("ada")).return_value() == "ada"
