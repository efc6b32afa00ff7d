import pytest

from passoff import around_step
from tests.support.stack import Stack

HOOKS = """
    import json, os, threading
    from contextvars import ContextVar
    from passoff import around_attempt, around_step

    tenant = ContextVar("tenant", default=None)
    local = threading.local()

    def note(run, what):
        with open(os.environ["LEDGER"], "a") as ledger:
            ledger.write(json.dumps({"job": run.job_id, "mark": what}) + "\\n")

    @around_attempt
    def attempt(run):
        token = tenant.set(run.owner)
        note(run, f"attempt {run.attempt} of {run.function}")
        try:
            yield
        finally:
            tenant.reset(token)

    @around_step
    def step(run):
        local.step = run.step
        try:
            yield
        except ValueError:
            note(run, f"{run.step} raised")
        else:
            note(run, f"{run.step} returned")
        finally:
            local.step = None

    @around_step
    def without_an_argument():
        yield
"""
HANDLERS = """
    import hooks
    from passoff import function

    def look(_=None): return [hooks.tenant.get(), hooks.local.step]
    def fail(): raise ValueError("no")

    @function
    def plain(form, ctx):
        first = ctx.step("First", look)
        ctx.sleep("Resting", 1.2)
        return [first, *ctx.map("Items", look, [1])]

    @function
    async def awaited(form, ctx):
        first = await ctx.step("First", look)
        await ctx.sleep("Resting", 1.2)
        return [first, *await ctx.map("Items", look, [1])]

    @function
    def fails(form, ctx): ctx.step("Failing", fail)
"""


@pytest.fixture(scope="module")
def app():
    with Stack() as stack:
        stack.write("", HOOKS, "hooks.py")
        stack.up(stack.write("work", HANDLERS))
        yield stack


@pytest.mark.parametrize("name", ["plain", "awaited"])
def test_hooks_wrap_each_attempt_and_each_step_that_really_runs_on_its_thread(app, name):
    job = app.post(name, {"owner": "ada"})
    assert app.end(job)["result"] == [["ada", "First"], ["ada", "look"]]
    marks = app.ledger(job)
    assert [mark for mark in marks if not mark.startswith("attempt")] == ["First returned", "look returned"]
    assert marks[0] == f"attempt 1 of {name}"
    assert f"attempt 2 of {name}" in marks


def test_a_hook_sees_an_exception_and_cannot_swallow_it(app):
    checkup = app.run("fails")
    assert app.cause(checkup) == "ValueError: no"
    assert app.ledger(checkup["id"])[1:] == ["Failing raised"]


def test_no_job_runs_without_the_apps_hooks(stack):
    stack.write("", "x = 1\nimport not_installed\n", "hooks.py")
    functions = stack.write("well", "from passoff import function\n@function\ndef well(form): return 1\n")
    worker = stack.up(functions)
    assert "hooks.py, line 2: ModuleNotFoundError" in worker.output
    assert stack.http.post("/f/well").status_code == 404


def test_a_hook_that_is_no_generator_is_refused():
    with pytest.raises(TypeError, match="one `yield`"):
        around_step(lambda: None)
