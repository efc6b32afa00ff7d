import gzip
import shutil
from pathlib import Path

import pytest
from sentry_sdk.envelope import Envelope

from tests.support.servers import serving
from tests.support.stack import Stack, wait_for

FUNCTIONS = Path(__file__).with_name("functions")
SECRET = "4242-4242-secret"
WITH_LOGS = """
    import sentry_sdk
    from sentry_sdk.integrations.logging import LoggingIntegration
    sentry_sdk.init(integrations=[LoggingIntegration(event_level=40)])
"""


@pytest.fixture(params=["import sentry_sdk\nsentry_sdk.init()", WITH_LOGS], ids=["plain", "with logs"])
def app(request):
    with (
        serving(lambda _: (200, b"{}")) as sentry,
        Stack(SENTRY_DSN=sentry.url.replace("//", "//key@") + "/1") as stack,
    ):
        shutil.copytree(FUNCTIONS, stack.folder / "functions")
        stack.up(stack.write("", request.param, "hooks.py"))
        stack.has_logs = request.param == WITH_LOGS
        stack.sent = lambda: [gzip.decompress(each.body) for each in sentry.requests]
        yield stack


def events(app):
    return [event for body in app.sent() if (event := Envelope.deserialize(body).get_event())]


def told(event):
    what = event.get("message") or "{type}: {value}".format(**event["exception"]["values"][-1])
    return event["tags"]["passoff.function"], event["tags"].get("passoff.step"), what


def test_each_failure_arrives_once_with_its_function_step_and_job_and_no_secret(app):
    refused = "ValueError: The bank refused **********"
    no_number = "ValueError: invalid literal for int() with base 10: '**********'"
    cases = [
        ("checkout", "raise", [("checkout", "Charging", refused)]),
        ("awaited", "raise", [("awaited", "Charging", refused)]),
        ("isolated", "raise", [("isolated", "Charging", refused)]),
        ("undone", "", [("undone", "Undoing: Charging", "RuntimeError: No refunds")]),
        ("checkout", "thread", [("checkout", None, no_number)]),
        ("checkout", "decline", []),
        ("checkout", "", []),
    ]
    others = [("checkout", "item", "ZeroDivisionError"), ("isolated", "crash", "SIGABRT"), ("isolated", "hang", "1 s")]
    jobs = [app.post(name, password=SECRET, does=does) for name, does, _ in cases + others]
    for job in jobs:
        app.end(job, 90)
    wait_for(lambda: len(events(app)) >= 8)
    app.workers[0].stop()

    found = [[told(event) for event in events(app) if event["tags"]["passoff.job_id"] == job] for job in jobs]
    assert found[: len(cases)] == [expected for *_, expected in cases]
    for [(function, step, what)], (name, does, cause) in zip(found[len(cases) :], others, strict=True):
        assert (function, step, cause in what) == (name, "Packing" if does == "item" else "Charging", True), what
    assert not any(SECRET.encode() in body for body in app.sent())
    # One job's event has that job's breadcrumbs alone.
    [event] = [event for event in events(app) if event["tags"]["passoff.job_id"] == jobs[1]]
    assert [crumb["message"] for crumb in event["breadcrumbs"]["values"]].count("Charging **********") == app.has_logs
    assert any(b'"body":"Charging **********"' in body for body in app.sent()) == app.has_logs
