"""Passwords that 0.1.0 left in Redis."""

from tests.support.history import holds, in_history, in_redis, on_disk, sqlite_in
from tests.support.released import FORMAT_1, use_release
from tests.support.stack import wait_for

HANDLER = """
    from passoff import function
    from tests.support.ledger import is_open

    def size(word: str) -> int:
        assert is_open("go") or word.startswith("done")
        return len(word)

    @function
    def signup(form: dict, ctx):
        return ctx.map("Measuring", size, [form["password"][:10]]) if "maps" in form else size(form["password"])
"""


def test_the_migration_takes_them_out_and_their_jobs_go_on(stack):
    def post(word, **form):
        return stack.http.post("/f/signup", json={"password": word, **form}, headers={"Idempotency-Key": word[:4]})

    functions, own_path = stack.write("signup", HANDLER), stack.env["PYTHONPATH"]
    use_release(stack, FORMAT_1)
    worker = stack.up(functions)
    done, failed = (
        stack.end(reply.json()["id"])["id"] for reply in (post("done-Pw11a"), post("fail-Pw22b and more", maps=1))
    )
    worker.stop()
    queued = post("wait-Pw33c").json()["id"]
    stack.gateways.pop().kill()
    assert holds(in_redis(stack), "wait-Pw33c")

    stack.env |= {"PYTHONPATH": own_path, "PASSOFF_HISTORY": sqlite_in(stack)}
    stack.open_gate("go")
    stack.up(functions)
    assert stack.end(queued)["result"] == 10
    stack.http.post(f"/jobs/{failed}/retry").raise_for_status()
    assert stack.end(failed)["result"] == [10]
    assert post("done-Pw11a").json()["id"] == done
    wait_for(lambda: not stack.stored_files() and stack.redis.client.zcard("passoff:copied") == 3)
    contents = in_redis(stack) + in_history(stack) + on_disk(stack, "data")
    assert [
        text for text in contents for word in ("done-Pw11a", "fail-Pw22b and more", "wait-Pw33c") if holds([text], word)
    ] == []
