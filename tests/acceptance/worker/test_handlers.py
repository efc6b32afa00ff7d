import pytest

both_kinds = pytest.mark.parametrize("function", ["squares", "async_squares"])


@both_kinds
def test_the_checkup_follows_the_steps(shared_stack, function):
    stack = shared_stack
    job = stack.post(function, hold=2, gate=function, seconds=0.55)
    running = stack.until(job, lambda checkup: checkup["message"] == "Square 2")
    assert (running["status"], running["current_step"], running["total_steps"]) == ("started", 2, 5)
    assert (running["percent"], running["waiting"], running["result"]) == (40, None, None)
    assert running["eta_seconds"] >= 2

    stack.open_gate(function)
    done = stack.end(job)
    assert (done["status"], done["percent"], done["result"]) == ("finished", 100, [0, 1, 4, 9, 16])
    assert stack.ledger(job) == [0, 1, 2, 3, 4]


def test_each_step_of_each_job_has_its_own_key(shared_stack):
    jobs = [shared_stack.run("squares")["id"] for _ in range(2)]
    keys = [entry["key"] for entry in shared_stack.ledger() if entry["job"] in jobs]
    assert len(set(keys)) == 10
    assert not set(keys) & set(jobs)


def test_a_blocking_step_leaves_the_event_loop_free(shared_stack):
    job = shared_stack.post("mixed", gate="mixed")
    shared_stack.until(job, lambda checkup: checkup["current_step"] == 1)
    shared_stack.open_gate("mixed")
    assert shared_stack.end(job)["result"] == [None, 9]


def test_the_last_progress_of_a_tight_loop_lands(shared_stack):
    job = shared_stack.post("by_hand", gate="by_hand")
    checkup = shared_stack.until(job, lambda checkup: checkup["message"] == "Row 50000")
    assert (checkup["current_step"], checkup["percent"]) == (50_000, 50)
    assert checkup["data"] == {"day": "2027-01-31", "big": 2**80}
    shared_stack.open_gate("by_hand")
    result = shared_stack.end(job)["result"]
    assert (result["attempt"], result["id"], result["queued_at"][:19]) == (1, job, checkup["queued_at"][:19])
    assert [line["text"] for line in shared_stack.log(job)] == ["Half of the rows"]


def test_rqs_meta_idiom_moves_the_bar_and_keeps_other_keys_private(shared_stack):
    job = shared_stack.post("rq_idiom", gate="idiom")
    checkup = shared_stack.until(job, lambda checkup: checkup["percent"] == 75)
    assert checkup["message"] == "By RQ"
    assert "hidden" not in str(checkup)
    assert shared_stack.rq_job(job).meta["private"] == "hidden"
    shared_stack.open_gate("idiom")
    assert shared_stack.end(job)["status"] == "finished"


def test_values_arrive_intact(shared_stack):
    form = {"text": "Zoë 山田 🙂 \x00", "big": 10**30, "float": 0.1, "empty": [{}, []], "none": None}
    assert shared_stack.run("echo", **form)["result"] == form


def test_a_models_own_validator_fails_the_job_by_field(shared_stack):
    checkup = shared_stack.run("even", number=3, secret="hunter2")
    assert checkup["status"] == "failed"
    assert checkup["error"]["errors"] == [{"pointer": "#/number", "detail": "Give an even number."}]
    assert "hunter2" not in shared_stack.rq_job(checkup["id"]).latest_result().exc_string


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("object", ["'Opening'", "cannot be stored"]),
        ("nan", ["result", "NaN"]),
        ("result", ["result", "JSON"]),
        ("twice", ["'Same'", "used twice"]),
        ("nested", ["'Inner'", "inside another step"]),
        ("big step", ["'Reading'", "1,048,576"]),
        ("big data", ["published", "65,536"]),
        ("big result", ["result", "16,777,216"]),
        ("progress", ["current", "number"]),
    ],
)
def test_a_mistake_tells_the_operator_what_to_mend_and_the_visitor_nothing(shared_stack, how, words):
    cause = shared_stack.cause(shared_stack.run("wrong", how=how))
    for word in words:
        assert word in cause


@pytest.mark.parametrize(("how", "message"), [("fail", "That name is taken."), ("surrogate", "No \\udcff")])
def test_the_visitor_reads_what_the_handler_fails_with(shared_stack, how, message):
    assert message in shared_stack.run("wrong", how=how)["error"]["message"]


@pytest.mark.parametrize(("how", "secret"), [("raise", "operator-only"), ("exit", "SystemExit")])
def test_an_unexpected_exception_is_for_the_operator_alone(shared_stack, how, secret):
    checkup = shared_stack.run("wrong", how=how)
    assert checkup["status"] == "failed"
    assert secret not in str(checkup)
    assert secret in shared_stack.rq_job(checkup["id"]).latest_result().exc_string


def test_a_full_log_says_so(shared_stack):
    lines = shared_stack.log(shared_stack.run("wrong", how="chatty")["id"])
    assert len(lines) == 1001
    assert "cut to 4,000 characters" in lines[0]["text"]
    assert "keeps 1,000 lines" in lines[-1]["text"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_handler_can_use_multiprocessing(shared_stack, method):
    squares, pid = shared_stack.run("pooled", method=method)["result"]
    assert (squares, pid in [each.pid for each in shared_stack.workers[0].job_processes()]) == ([4, 9], True)
