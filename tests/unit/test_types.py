import textwrap

from mypy import api

HANDLER = """
    from passoff import AsyncContext, Context, function

    def add(a: int, b: int) -> int: ...
    async def fetch(url: str) -> bytes: ...

    @function(retries=3)
    def plain(form: dict[str, str], ctx: Context) -> None:
        reveal_type(ctx.step("Adding", add, 1, b=2))
        ctx.step("Adding", add, "one", 2)

    @function
    async def awaiting(form: dict[str, str], ctx: AsyncContext) -> None:
        reveal_type(await ctx.step("Fetching", fetch, "url"))
        reveal_type(await ctx.step("Adding", add, 1, 2))

    function(retries="many")
"""


def test_a_step_keeps_the_types_of_its_function():
    report = api.run(["--config-file=", "--disable-error-code=empty-body", "-c", textwrap.dedent(HANDLER)])[0]
    lines = [line.replace("builtins.", "") for line in report.splitlines()]
    assert [line.split()[-1] for line in lines if "Revealed" in line] == ['"int"', '"bytes"', '"int"']
    assert {line.split(":")[1] for line in lines if ": error" in line} == {"10", "17"}
