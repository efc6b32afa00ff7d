"""`passoff run`, `status`, `cancel`, `retry` and `logs`."""

import json
import re
import signal
import subprocess

from tests.support.dev import ENV, PASSOFF, passoff
from tests.support.servers import serving
from tests.support.stack import EXAMPLES, TOKEN, wait_for


def test_run_starts_a_temporary_stack_and_keeps_the_output(tmp_path):
    (tmp_path / "report.csv").write_text("mine")
    with serving(lambda _: (200, b"")) as server:
        (tmp_path / "urls.txt").write_text(f"{server.url}/a\n{server.url}/b\n")
        done = passoff(tmp_path, "run", "fetch_urls", "urls=@urls.txt", "--forks", "10", "--functions", EXAMPLES)
    assert (done.returncode, json.loads(done.stdout)["ok"]) == (0, 2), done.stderr
    assert (tmp_path / "report.csv").read_text() == "mine"
    assert f"{server.url}/b,200" in (tmp_path / "report-2.csv").read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"report.csv", "report-2.csv", "urls.txt"}


def test_run_finds_a_running_dev(app_folder, start_dev):
    dev = start_dev(app_folder)
    done = passoff(app_folder, "run", "hello", "name=@@ada")
    assert json.loads(done.stdout)["greetings"][0] == "Hello, @ada!"
    assert dev.checkup(re.search(r"Job (\w+)", done.stderr)[1])["status"] == "finished"


def test_looking_after_a_job(shared_stack):
    stack, env = shared_stack, {"PASSOFF_URL": shared_stack.url, "PASSOFF_TOKEN": TOKEN}

    def command(*arguments):
        return passoff(stack.folder, *arguments, **env)

    failed = command("run", "retrying", "gate=cli")
    assert (failed.returncode, failed.stdout) == (1, "")
    job = re.search(r"Job (\w+)", failed.stderr)[1]
    assert "ConnectionError: Partner is down" in command("logs", job).stdout
    assert re.search(r"retrying +1 +0 +0 +0 +0 +1 ", command("status").stdout)
    stack.open_gate("cli")
    assert command("retry", job).stdout == "queued\n"
    assert stack.end(job) == json.loads(command("status", job).stdout)
    assert command("cancel", job).stderr == "The job has already ended.\n"
    assert "The option forks must be" in command("run", "echo", "--forks", "0").stderr

    running = subprocess.Popen([*PASSOFF, "run", "marker", "gate=never"], env=ENV | env, stderr=subprocess.PIPE)
    job = running.stderr.readline().split()[1].decode()
    wait_for(lambda: stack.ledger(job))
    running.send_signal(signal.SIGINT)
    assert (running.wait(20), stack.checkup(job)["status"]) == (130, "canceled")
