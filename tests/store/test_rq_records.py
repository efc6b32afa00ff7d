"""The records that we leave, beside those that stock RQ leaves."""

import pytest
from rq import Queue, SimpleWorker
from rq.serializers import JSONSerializer

from tests.acceptance.worker.test_rq_tools import stock_rq
from tests.support.stack import RedisServer, wait_for


def records(server, job):
    """What RQ's own reader makes of a job, less the values that must differ."""
    client = server.client
    job.refresh()
    results = [{name.decode() for name in fields} for _, fields in client.xrange(f"rq:results:{job.id}")]
    places = [key for key in server.all_keys() if key.startswith("rq:") and key.endswith(f":{job.origin}")]
    return {
        "fields": {name for name in client.hkeys(job.key) if not name.startswith(b"passoff")},
        "set": {name for name, value in client.hgetall(job.key).items() if value and not name.startswith(b"passoff")},
        "status": job.get_status(),
        "keys": {key.replace(job.id, "ID") for key in server.all_keys() if key.startswith("rq:") and job.id in key},
        "places": {key.split(":")[1] for key in places if client.type(key) == b"zset" and client.zscore(key, job.id)},
        "queued": job.id in Queue(job.origin, connection=client).job_ids,
        "results": results,
        "outcome": [(result.type, result.return_value, bool(result.exc_string)) for result in job.results()],
    }


@pytest.mark.parametrize("end", ["finished", "failed", "canceled"])
def test_an_ended_job_reads_as_stock_rqs_does(shared_stack, tmp_path, end):
    stock = RedisServer(tmp_path)
    try:
        queue = Queue("brief", connection=stock.client, serializer=JSONSerializer)
        options = {"result_ttl": 60, "failure_ttl": 60, "meta": {"current_step": 0}}
        theirs = queue.enqueue("builtins.dict", {"a": 1} if end == "finished" else 1, **options)
        if end == "canceled":
            theirs.cancel()
        else:
            # Not `work`, whose pub/sub thread sometimes hangs on the way out.
            worker = SimpleWorker([queue], connection=stock.client, serializer=JSONSerializer)
            worker.execute_job(*Queue.dequeue_any([queue], None, stock.client, serializer=JSONSerializer))
        expected = records(stock, theirs)
    finally:
        stock.kill()

    if end == "canceled":
        stock_rq(shared_stack, "suspend")
        job = shared_stack.post("echo")
        shared_stack.http.post(f"/jobs/{job}/cancel")
        stock_rq(shared_stack, "resume")
        # Stock RQ does not note when a job was canceled.
        expected["set"].add(b"ended_at")
    else:
        job = (shared_stack.run("echo", a=1) if end == "finished" else shared_stack.run("wrong", how="raise"))["id"]
    ours = shared_stack.rq_job(job)
    assert records(shared_stack.redis, ours) == expected
    assert abs(ours.ended_at.timestamp() - shared_stack.redis.client.time()[0]) < 60
    assert shared_stack.redis.client.ttl(ours.key) > 6 * 86400


def test_rq_requeue_is_a_retry(shared_stack):
    job = shared_stack.run("retrying", gate="requeue")["id"]
    shared_stack.open_gate("requeue")
    stock_rq(shared_stack, "requeue", "--queue", "retrying", job)
    assert shared_stack.until(job, lambda checkup: checkup["status"] == "finished")["result"] == "called"
    assert shared_stack.ledger(job).count("before") == 1


def test_rqs_own_cancel_stops_a_queued_or_running_job(shared_stack):
    stack = shared_stack
    running = stack.post("squares", hold=1, gate="stock")
    wait_for(lambda: stack.ledger(running) == [0, 1])
    stock_rq(stack, "suspend")
    queued = stack.post("squares")
    for job in (running, queued):
        stack.rq_job(job).cancel()
    stock_rq(stack, "resume")
    stack.open_gate("stock")
    assert [(stack.end(job)["status"], stack.ledger(job)) for job in (running, queued)] == [
        ("canceled", [0, 1]),
        ("canceled", []),
    ]
