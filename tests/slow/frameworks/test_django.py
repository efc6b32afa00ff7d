import pytest

from tests.support.dev import passoff
from tests.support.django_site import django_site
from tests.support.stack import Stack, wait_for

UNIT_TESTS = """
from django.test import TestCase, TransactionTestCase
from passoff.testing import load, run
from reports.models import Report

class Builds:
    def test_it(self):
        report = Report.objects.create(title="Fixture")
        outcome = run(load("functions/build_report").build_report, {"report_id": report.pk})
        self.assertEqual((outcome.exception, outcome.result), (None, "Fixture"))
        self.assertTrue(Report.objects.get().is_ready)

class InATransaction(Builds, TestCase): ...
class Committed(Builds, TransactionTestCase): ...
"""
HOOKS = """
from django.db import connection
from passoff import around_attempt

found = {}
# Which would fail if it were used, since psycopg_pool is not installed.
connection.settings_dict["OPTIONS"]["pool"] = True

@around_attempt
def tenant(run):
    if run.owner:
        with connection.cursor() as cursor:
            cursor.execute("SELECT current_setting('app.tenant', true)")
            found[run.job_id] = cursor.fetchone()[0] or None
            cursor.execute("SELECT set_config('app.tenant', %s, false)", [run.owner])
    yield
"""
HANDLERS = """
import asyncio, time
from django.db import connection, transaction
from django.utils import timezone, translation
from passoff import function
from reports.models import Report
from tests.support.ledger import gate, mark
import hooks

def ask(sql, *values):
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
        return cursor.fetchone()[0]

def tenant(): return ask("SELECT current_setting('app.tenant', true)") or None
def enter(name): return [tenant(), ask("SELECT set_config('app.tenant', %s, false)", name)]

@function
def in_a_step(form, ctx): return ctx.step("Entering", enter, form["name"])

@function
def in_the_handler(form, ctx): return [enter(form["name"])[0], ctx.step("Asking", tenant)]

@function
async def awaited(form, ctx): return await ctx.step("Entering", enter, form["name"])

def hold(_=None):
    time.sleep(0.2 + Report.objects.count() * 0)
    return ask("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'")

async def hold_awaited():
    await Report.objects.acount()
    await asyncio.sleep(0.2)
    return 0

@function(isolate=True)
def isolated(form, ctx): return ctx.step("Holding", hold)

@function
def mapped(form, ctx): return max(ctx.map("Holding", hold, range(10)))

@function
async def side_by_side(form, ctx):
    await Report.objects.acount()
    return max(await asyncio.gather(ctx.step("One", hold), ctx.step("Two", hold), ctx.step("Three", hold_awaited)))

@function
def parked(form, ctx):
    enter("kept") if form["with_state"] else Report.objects.count()
    try:
        ctx.sleep("Resting", form["sleep"])
        ctx.map("Holding", hold, [1])
        return tenant()
    finally:
        pass

@function
async def parked_awaited(form, ctx):
    await Report.objects.acount()
    try:
        await ctx.sleep("Resting", 600)
    finally:
        pass

def hog(name, closes):
    Report.objects.count()
    if closes:
        connection.close()
    mark("hogging")
    gate(name)

@function
def hogs(form, ctx): ctx.step("Hogging", hog, form["gate"], form.get("closes"))

@function
async def counts(form, ctx):
    ctx.progress(message="Counting")
    return await Report.objects.acount()

@function
async def localized(form, ctx):
    translation.activate("de")
    timezone.activate("Europe/Berlin")
    return await ctx.step("Asking", lambda: [translation.get_language(), timezone.get_current_timezone_name()])

@function
def hooked(form, ctx): return [hooks.found[ctx.job_id], ctx.step("Asking", tenant)]

@function
def between_steps(form, ctx):
    Report.objects.count()
    ctx.progress(message="Waiting")
    gate("restart")
    return ctx.step("Counting", Report.objects.count)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with django_site(tmp_path_factory.mktemp("django") / "site") as site:
        yield site


@pytest.fixture(scope="module")
def app(site):
    with Stack(DJANGO_SETTINGS_MODULE="mysite.settings", PASSOFF_DB_CONNECTIONS="3") as stack:
        for name in ("mysite", "reports", ".env"):
            (stack.folder / name).symlink_to(site.folder / name)
        stack.write("", HOOKS, "hooks.py")
        stack.up(stack.write("orm", HANDLERS))
        yield stack


pytestmark = pytest.mark.xdist_group("django")


def test_the_manuals_site_under_dev(site, start_dev):
    dev = start_dev(site.folder)
    site.serves_pages_throughout_500_jobs_and_outlasts_a_restart(dev.url, passoff(site.folder, "token").stdout.strip())

    models = site.folder / "reports/models.py"
    models.write_text(models.read_text() + "\nprint('edited the models')\n")
    wait_for(lambda: "edited the models" in dev.log.read_text())


@pytest.mark.parametrize("name", ["in_a_step", "in_the_handler", "awaited"])
def test_no_job_sees_anothers_session(app, name):
    assert [app.run(name, name=f"t{n}")["result"] for n in range(5)] == [[None, f"t{n}"] for n in range(5)]


def test_the_bound_holds_over_processes_forks_and_async_code(app, site):
    jobs = [app.post(name) for name in ("isolated", "side_by_side") * 8 + ("mapped",)]
    # A job may have two, and a closed one takes a moment to go.
    assert 2 <= max(app.end(job, 90)["result"] for job in jobs) <= 8
    wait_for(lambda: site.connections() == 0)


def test_a_step_on_another_thread_has_the_handlers_language_and_time_zone(app):
    assert app.run("localized")["result"] == ["de", "Europe/Berlin"]


def test_a_handler_runs_inside_a_django_tests_transaction(site):
    (site.folder / "reports/tests.py").write_text(UNIT_TESTS)
    site.python("manage.py", "test", "--noinput", "reports")


def test_a_hooks_session_is_its_jobs_alone(app):
    for owner in ("ada", "bob", "cy"):
        assert app.end(app.post("hooked", {"owner": owner}))["result"] == [None, owner]


def test_jobs_that_wait_in_place_keep_no_other_from_the_database(app, site):
    asleep = [app.post(name, sleep=600, with_state=False) for name in ("parked", "parked_awaited") * 3]
    for job in asleep:
        app.until(job, lambda checkup: checkup["status"] == "scheduled")
    wait_for(lambda: site.connections() == 0)
    # These have to keep theirs, and their forks need one too.
    mapping = [app.post("parked", sleep=0.5, with_state=True) for _ in range(3)]
    assert [app.end(job)["result"] for job in mapping] == ["kept"] * 3


def test_a_place_comes_back_when_its_connection_is_closed_or_its_job_canceled(app, site):
    def hog(count, **form):
        jobs = [app.post("hogs", **form) for _ in range(count)]
        wait_for(lambda: all(map(app.ledger, jobs)))
        return jobs

    jobs = hog(3, gate="hogs", closes=True) + hog(3, gate="hogs")
    for job in [app.post("counts") for _ in range(3)]:
        app.until(job, lambda checkup: checkup["message"] == "Counting")
        app.http.post(f"/jobs/{job}/cancel").raise_for_status()
    app.open_gate("hogs")
    assert {app.end(job)["status"] for job in jobs} == {"finished"}
    hog(3, gate="again")
    app.open_gate("again")
    wait_for(lambda: site.connections() == 0)


def test_a_restart_between_steps_fails_nothing(app, site):
    job = app.post("between_steps")
    app.until(job, lambda checkup: checkup["message"] == "Waiting")
    site.database.kill()
    site.database.start()
    app.open_gate("restart")
    assert app.end(job)["status"] == "finished"


def test_a_project_inside_a_functions_folder_loads(stack, site):
    source = """
        import os, django
        os.environ["DJANGO_SETTINGS_MODULE"] = "mysite.settings"
        django.setup()
        from passoff import function
        from reports.models import Report

        @function
        def inside(form): return [Report._meta.label, Report.objects.filter(pk=0).count()]
    """
    functions = stack.write("inside", source)
    for name in ("mysite", "reports"):
        (functions / "inside" / name).symlink_to(site.folder / name)
    (stack.folder / ".env").write_text(f"DB_HOST=127.0.0.1\nDB_PORT={site.database.port}")
    stack.up(functions)
    assert stack.run("inside")["result"] == ["reports.Report", 0]
