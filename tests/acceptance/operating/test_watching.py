"""Metrics and logs."""

import json

from prometheus_client.parser import text_string_to_metric_families


def samples(stack, gateway):
    text = stack.http.get(f"{gateway.url}/metrics").raise_for_status().text
    families = text_string_to_metric_families(text)
    found = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert found.pop(("passoff_disk_free_bytes",)) > found.pop(("passoff_redis_memory_bytes",)) > 0
    return found


def test_every_gateway_reports_the_whole_installation(stack):
    stack.up()
    second = stack.gateway()
    stack.run("mapper", count=5)
    stack.end(stack.http.post(f"{second.url}/f/mapper", json={}).json()["id"])
    stack.post("echo", {"delay": 1000})
    stack.gateways[0].kill()
    stack.gateways[0].start()
    found = samples(stack, stack.gateways[0].wait_ready())
    assert found == samples(stack, second)
    assert found["passoff_jobs_posted_total", "mapper"] == found["passoff_wait_seconds_bucket", "mapper", "+Inf"] == 2
    assert [found["passoff_jobs_ended_total", "mapper", end] for end in ("finished", "failed")] == [1, 1]
    assert (found["passoff_jobs", "echo", "scheduled"], found["passoff_workers", "echo"]) == (1, 1)
    assert found["passoff_queue_depth", "echo"] == 0
    assert stack.http.get("/metrics", headers={"Authorization": ""}).status_code == 401


def test_text_logs_carry_the_job_id(shared_stack):
    job = shared_stack.run("wordy")["id"]
    assert f"[{job}] Line 4" in shared_stack.workers[0].output


def test_json_logs_carry_the_job_id(stack):
    stack.env["PASSOFF_LOG_FORMAT"] = "json"
    worker = stack.up()
    job = stack.run("wrong", how="raise")["id"]
    (line,) = [line for line in map(json.loads, worker.output.splitlines()) if line.get("job_id") == job]
    assert (line["level"], line["traceback"].splitlines()[-1]) == ("ERROR", "KeyError: 'operator-only'")
