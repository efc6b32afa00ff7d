"""Stock RQ's tools tell the truth about our jobs."""

import subprocess
import sys

import rq

from tests.support.stack import wait_for


def stock_rq(stack, *arguments):
    command = [sys.executable, "-m", "rq.cli", *arguments, "--url", stack.redis.url]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_rq_info_and_job_fetch_show_a_running_job(shared_stack):
    stack = shared_stack
    job = stack.post("squares", hold=3, gate="info", secret="hunter2")
    stack.until(job, lambda checkup: checkup["message"] == "Square 3")
    (worker,) = wait_for(lambda: [w for w in rq.Worker.all(stack.redis.client) if w.get_state() == "busy"])

    info = stock_rq(stack, "info", "--raw")
    assert "queue squares 0, 1 executing" in info
    assert f"worker {worker.name}" in info
    assert "squares" in worker.queue_names()

    fetched = stack.rq_job(job)
    assert fetched.get_status() == "started"
    assert (fetched.meta["current_step"], fetched.meta["total_steps"], fetched.meta["message"]) == (3, 5, "Square 3")
    assert (fetched.description, fetched.func_name, fetched.args[0]["hold"]) == ("squares", "squares", 3)
    assert [execution.worker_name for execution in fetched.get_executions()] == [worker.name]

    stack.open_gate("info")
    stack.end(job)
    assert stack.rq_job(job).return_value() == [0, 1, 4, 9, 16]
    assert "0 executing, 1 finished" in stock_rq(stack, "info", "--raw", "squares")
    assert "hunter2" not in stack.workers[0].output


def test_rq_suspend_pauses_the_workers(shared_stack):
    stock_rq(shared_stack, "suspend")
    job = shared_stack.post("echo")
    assert shared_stack.checkup(job)["waiting"] == "The queue is paused."
    assert "queue echo 1" in stock_rq(shared_stack, "info", "--raw")
    stock_rq(shared_stack, "resume")
    assert shared_stack.end(job)["status"] == "finished"
