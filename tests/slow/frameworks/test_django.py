import pytest

from tests.support.dev import passoff
from tests.support.django_site import django_site
from tests.support.stack import Stack, wait_for

HANDLERS = """
import asyncio, time
from django.db import connection, transaction
from passoff import function
from reports.models import Report
from tests.support.ledger import gate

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
