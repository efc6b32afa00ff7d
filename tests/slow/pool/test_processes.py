"""Processes and threads come when work needs them, and go when it does not."""

import resource
import signal

import psutil
import pytest

from tests.support.stack import wait_for

MODEL = """
import multiprocessing, os, random, sqlite3, threading, time
import numpy
from passoff import function

with open(os.environ["LEDGER"] + "-imports", "a") as imports:
    imports.write("x")
WORDS = open(__file__, "rb", buffering=0)
OWN = numpy.random.default_rng(), numpy.random.RandomState(), random.Random()
SEEDED = numpy.random.default_rng(2**127), numpy.random.RandomState(7), random.Random(7)
{extra}

@function(isolate=True)
def predict(form):
    drawn = [each.random() for each in (numpy.random, random, *OWN)]
    return [drawn, repr([each.random() for each in SEEDED]), WORDS.read(10).decode()]
"""


def test_a_worker_that_only_waits_has_one_job_process(app):
    worker = app.start()
    for _ in range(50):
        app.post("waits", gate="go")
    wait_for(lambda: app.count("in") == 50)
    wait_for(lambda: len(worker.job_processes()) == 1)


@pytest.mark.parametrize("function", ["alone", "async_alone"])
def test_an_isolated_job_is_on_its_main_thread_and_shares_nothing(app, function):
    app.start()
    counts, numbers, pids = zip(*(app.run(function)["result"] for _ in range(3)), strict=True)
    assert (set(counts), len(set(numbers)), len(set(pids))) == ({1}, 3, 3)


@pytest.mark.parametrize(
    ("extra", "imports"),
    [
        ("", 1),
        ("DB = sqlite3.connect(os.environ['LEDGER'] + '.db'); DB.execute('CREATE TABLE IF NOT EXISTS t (a)')", 4),
        ("threading.Thread(target=time.sleep, args=[1000], daemon=True).start()", 4),
        ("LOCK = multiprocessing.Lock()", 4),
    ],
    ids=["plain", "connection", "thread", "lock"],
)
def test_a_model_is_loaded_once_unless_its_import_makes_a_fork_unsafe(app, extra, imports):
    worker = app.worker(app.write("model", MODEL.format(extra=extra)))
    drawn, seeded, texts = zip(*(app.run("predict")["result"] for _ in range(3)), strict=True)
    assert (len({number for each in drawn for number in each}), len(set(seeded))) == (15, 1)
    assert set(texts) == {"\nimport mu"}
    assert (app.folder / "ledger-imports").read_text() == "x" * imports
    assert ("import the handlers itself" in worker.output) == bool(extra)


@pytest.mark.parametrize("leak", ["mib", "descriptors"])
def test_a_process_that_leaks_is_replaced_with_no_step_repeated(app, leak):
    limit = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2, 4096)
    worker = app.start()
    jobs = [app.run("leaks", **{leak: 64 if leak == "mib" else limit // 8}) for _ in range(8)]
    assert [app.ledger(job["id"]) for job in jobs] == [["leak"] * 2] * 8
    assert len({pid for job in jobs for pid in job["result"]}) in (2, 3)
    assert wait_for(lambda: len(worker.job_processes()) == 1)


def test_what_a_first_job_loads_is_no_leak(app):
    worker = app.start()
    assert {app.run("loads_lazily", mib=700)["status"] for _ in range(4)} == {"finished"}
    assert "Replacing" not in worker.output


def test_idle_threads_end_with_their_locals(app, tmp_path):
    (process,) = app.start().job_processes()
    jobs = [app.post("waits", gate="go") for _ in range(30)]
    wait_for(lambda: app.count("in") == 30)
    app.open_gate("go")
    for job in jobs:
        app.end(job)
    app.run("keeps_a_thread_local", file=str(tmp_path / "freed"))
    wait_for(lambda: (tmp_path / "freed").exists() and psutil.Process(process.pid).num_threads() < 10)


def test_chdir_moves_none_of_passoffs_paths(app, tmp_path):
    app.worker(app.write("first", f"import os\nos.chdir({str(tmp_path)!r})\n"), PASSOFF_DATA="data").stop()
    (app.folder / "functions/load").symlink_to(app.functions / "load")
    app.worker(app.folder / "functions", PASSOFF_DATA="data")
    assert [app.http.get(app.run("moves", to=to)["result"]).text for to in ("/", str(tmp_path))] == ["here"] * 2
    assert list(tmp_path.iterdir()) == []


def test_a_signal_to_the_template_too_still_lets_steps_end(app):
    worker = app.start()
    app.reach(job := app.post("waits", gate="go"), "in")
    (template,) = set(worker.children()) - set(worker.job_processes())
    template.terminate()
    app.deploy("go")
    assert (app.end(job)["status"], app.ledger(job)) == ("finished", ["in", "out"])


FICKLE = """
import os, socket, time
from passoff import function
from tests.support.ledger import is_open

CONNECTION = socket.socket()
while is_open("hang"):
    open(os.environ["LEDGER"] + "-hanging", "w").close()
    time.sleep(1000)
if is_open("down"):
    raise ConnectionError

@function(isolate=True)
def fickle(form):
    return "ran"
"""


def test_an_isolated_job_waits_out_an_import_that_fails_for_a_while(app):
    app.worker(app.write("fickle", FICKLE))
    app.open_gate("down")
    app.paused(job := app.post("fickle"))
    (app.folder / "gate-down").unlink()
    assert app.end(job)["result"] == "ran"


def test_a_reload_ends_an_import_that_hangs(app):
    worker = app.worker(app.write("fickle", FICKLE))
    app.open_gate("hang")
    worker.signal(signal.SIGHUP)
    wait_for((app.folder / "ledger-hanging").exists)
    (app.folder / "gate-hang").unlink()
    worker.signal(signal.SIGHUP)
    assert app.run("fickle")["result"] == "ran"


CARELESS = """
import os, signal, subprocess, time
from passoff import function

@function(isolate=True)
def signals_itself(form):
    os.killpg(0, signal.SIGTERM)
    time.sleep(1000)

@function(isolate=True)
def detaches_and_crashes(form):
    with open(os.environ["LEDGER"] + "-pids", "a") as pids:
        print(subprocess.Popen(["sleep", "100"], start_new_session=True).pid, file=pids)
    os.abort()
"""


def test_an_isolated_job_that_signals_itself_fails_with_the_cause(app):
    app.worker(app.write("careless", CARELESS))
    assert "SIGTERM" in app.cause(app.run("signals_itself"))


def test_a_crash_ends_a_subprocess_that_has_a_session_of_its_own(app):
    app.worker(app.write("careless", CARELESS))
    assert app.run("detaches_and_crashes")["status"] == "failed"
    pids = {*map(int, (app.folder / "ledger-pids").read_text().split())}
    assert len(pids) == 3
    wait_for(lambda: not any(p.pid in pids and p.info["status"] != "zombie" for p in psutil.process_iter(["status"])))
