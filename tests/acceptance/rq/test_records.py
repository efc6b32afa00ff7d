"""The records that we leave, beside those that stock RQ leaves."""

import pytest
from rq import Queue, SimpleWorker
from rq.serializers import JSONSerializer

from tests.support.stack import RedisServer


def records(server, job):
    """What RQ's own reader makes of a job, less the values that must differ."""
    client = server.client
    job.refresh()
    places = [key for key in server.all_keys() if key.startswith("rq:") and key.endswith(f":{job.origin}")]
    return {
        # A worker's heartbeat is its lease's, and no job's.
        "fields": {name for name, value in job.to_dict().items() if value} - {"last_heartbeat"},
        "status": job.get_status(),
        "keys": {key.replace(job.id, "ID") for key in server.all_keys() if key.startswith("rq:") and job.id in key},
        "places": {key.split(":")[1] for key in places if client.type(key) == b"zset" and client.zscore(key, job.id)},
        "queued": job.id in Queue(job.origin, connection=client).job_ids,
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
        shared_stack.stock_rq("suspend")
        job = shared_stack.post("echo")
        shared_stack.http.post(f"/jobs/{job}/cancel")
        shared_stack.stock_rq("resume")
        # Stock RQ does not note when a job was canceled.
        expected["fields"].add("ended_at")
    else:
        job = (shared_stack.run("echo", a=1) if end == "finished" else shared_stack.run("wrong", how="raise"))["id"]
    ours = shared_stack.rq_job(job)
    assert records(shared_stack.redis, ours) == expected
    assert abs(ours.ended_at.timestamp() - shared_stack.redis.client.time()[0]) < 60
    (over,) = shared_stack.redis.client.zmscore(f"rq:{end}:{ours.origin}", [job])
    assert over - ours.ended_at.timestamp() == pytest.approx(7 * 86400, abs=1)
