from tests.support.stack import HANDLERS, wait_for


def test_one_process_carries_as_many_jobs_as_its_concurrency_and_no_more(stack):
    stack.up(HANDLERS, "--concurrency", 200, "--processes", 1)
    jobs = [stack.post(name, hold=0, gate="all") for _ in range(101) for name in ("squares", "async_squares")]
    wait_for(lambda: len(stack.ledger()) == 200)
    assert len({entry["pid"] for entry in stack.ledger()}) == 1
    assert [stack.checkup(job)["status"] for job in jobs].count("queued") == 2

    stack.open_gate("all")
    assert all(stack.end(job)["result"] == [0, 1, 4, 9, 16] for job in jobs)
    assert len(stack.ledger()) == 202 * 5
