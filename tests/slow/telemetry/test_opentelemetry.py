from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.servers import serving
from tests.support.stack import Stack, wait_for

FUNCTIONS = Path(__file__).with_name("functions")
SECRET = "4242-4242-secret"
CALLER = "00f067aa0ba902b7"


@pytest.fixture(scope="module")
def app():
    with (
        serving(lambda request: (200, b"")) as collector,
        Stack(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, OTEL_BSP_SCHEDULE_DELAY="50") as stack,
    ):
        stack.up(FUNCTIONS)
        stack.sent = lambda: [request.body for request in collector.requests]
        yield stack


def traced(app, trace, function, does, count):
    """Each span of a job's trace, by its path from the caller's span."""

    def spans():
        found = (each for body in app.sent() for each in ExportTraceServiceRequest.FromString(body).resource_spans)
        found = (span for each in found for scope in each.scope_spans for span in scope.spans)
        return {span.span_id.hex(): span for span in found if span.trace_id.hex() == trace * 32}

    def path(span_id):
        return () if span_id == CALLER else (*path(by_id[span_id].parent_span_id.hex()), by_id[span_id].name)

    headers = {"traceparent": f"00-{trace * 32}-{CALLER}-01"}
    app.end(app.http.post(f"/f/{function}", json={"password": SECRET, "does": does}, headers=headers).json()["id"])
    wait_for(lambda: len(spans()) >= count)
    by_id = spans()
    return sorted(((" > ".join(path(span_id)), span.status.message) for span_id, span in by_id.items()))


def test_one_trace_runs_from_the_caller_to_each_step_that_really_ran(app):
    run = "post checkout > run checkout"
    found = traced(app, "a", "checkout", "rest", 8)
    assert [path for path, _ in found if path != run] == [
        "post checkout",
        f"{run} > Charging",
        f"{run} > Reserving",
        f"{run} > pack",
    ]


def test_a_failure_is_on_its_span_without_the_secret_also_from_a_process_of_its_own(app):
    found = dict(traced(app, "b", "isolated", "raise", 3))
    assert found["post isolated > run isolated > Charging"] == "The bank refused **********"
    assert not any(SECRET.encode() in body for body in app.sent())


def test_a_submitted_job_is_in_the_same_trace(app):
    assert "post parent > run awaited > Charging" in dict(traced(app, "c", "parent", "", 4))


def test_neither_library_is_imported_unless_it_is_used(stack):
    source = """
        import sys
        from passoff import function

        @function
        def loaded(form):
            return [name for name in ("sentry_sdk", "opentelemetry.sdk.trace", "django") if name in sys.modules]
    """
    stack.up(stack.write("loaded", source))
    assert stack.run("loaded")["result"] == []
