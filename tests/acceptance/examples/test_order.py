import pytest

from passoff import Fail
from passoff.testing import load, run
from tests.support.stack import EXAMPLES, PUBLIC_URL, wait_for

ORDER = {"item": "A kettle", "total": "39.90"}
SLOT = {"day": "2027-03-04", "time": "morning"}


def test_an_order_is_approved_asked_about_and_shipped_or_else_refunded(stack):
    stack.up(EXAMPLES)
    approved, declined = jobs = [stack.post("order", **ORDER) for _ in range(2)]

    def printed(job):
        return " ".join(line["text"] for line in stack.log(job))

    for job in jobs:
        link = wait_for(lambda: printed(job).partition(PUBLIC_URL)[2])[:41]  # noqa: B023
        stack.http.post(link, json={"approved": job == approved}).raise_for_status()
    question = stack.question(approved)
    assert question["show"] == {"Paid": "39.90"}
    stack.http.post(question["url"], json=SLOT).raise_for_status()
    assert stack.end(approved)["result"]["arrives"] == "2027-03-04"
    assert stack.until(declined, lambda checkup: checkup.get("undo") == "done")["status"] == "failed"
    assert ["refunded 39.90" in printed(job) for job in jobs] == [False, True]


def test_a_unit_test_supplies_signals_answers_timeouts_and_results():
    order = load(EXAMPLES / "order").order
    answers = {"approval": {"approved": True}, "When shall we deliver?": ({"day": "soon"}, SLOT)}
    done = run(order, ORDER, answers=answers)
    assert (done.exception, done.result["item"], done.current_step) == (None, "A kettle", 3)
    assert [len(question.get("errors", ())) for question in done.questions] == [0, 2]

    with pytest.raises(AssertionError, match="Shiping"):
        run(order, ORDER, answers=answers, calls={"Shiping": Fail("No van.")})
    unanswered = run(order, ORDER)
    assert (unanswered.error, unanswered.undo) == ({"message": "No answer came in time."}, "done")
    unshipped = run(order, ORDER, answers=answers, calls={"Shipping": Fail("No van.")})
    assert (unshipped.error, unshipped.undo) == ({"message": "No van."}, "done")
    assert run(order, ORDER, answers=answers, cancel_at="When shall we deliver?").undo == "done"
