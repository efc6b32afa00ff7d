import json
import sqlite3
import threading

from tests.support.servers import serving
from tests.support.stack import EXAMPLES


def test_signup_inserts_a_user_and_calls_the_partner_sixty_times(stack):
    go, failed = threading.Event(), []

    def partner(request):
        go.wait()
        call = json.loads(request.body)["call"]
        if call == 31 and not failed:
            failed.append(call)
            return 503, b"{}"
        return 200, json.dumps({"id": f"p{call}"}).encode()

    with serving(partner) as server:
        stack.gateway(wait=False)
        stack.worker(EXAMPLES, PARTNER_URL=server.url)
        stack.gateways[0].wait_ready()
        job = stack.post("signup", name="Ada", email="ada@example.com", items=["lamp"])
        early = stack.until(job, lambda checkup: checkup["data"])
        assert (early["data"], early["current_step"], early["total_steps"]) == ({"user_id": 1}, 1, 20)
        go.set()
        assert stack.end(job)["result"] == {"user_id": 1, "partner_ids": [f"p{call}" for call in range(60)]}

    keys = {(json.loads(request.body)["call"], request.headers["Idempotency-Key"]) for request in server.requests}
    assert len(server.requests) > 60, "the step with the failed call ran again"
    assert len(keys) == len({key for _, key in keys}) == 60
    database = sqlite3.connect(stack.folder / "data" / "signup.sqlite3")
    assert database.execute("SELECT name, email FROM users").fetchall() == [("Ada", "ada@example.com")]
