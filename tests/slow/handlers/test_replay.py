"""Ordinary Python that a replay could get wrong, each beside a harmless twin."""

import pytest

NAMES = [f"guest-{n}" for n in range(20)]


@pytest.mark.parametrize("function", ["greet", "greet_each_once"])
def test_a_loop_over_a_set_goes_on_in_another_process(own, function):
    own.start(PYTHONHASHSEED="1")
    job = own.post(function, names=NAMES, hold="go")
    own.until(job, lambda checkup: len(own.ledger(job)) == 10)
    own.deploy("go", PYTHONHASHSEED="2")
    done = own.end(job)
    assert (done["attempt"], sorted(done["result"]), sorted(own.ledger(job))) == (2, sorted(NAMES), sorted(NAMES))


@pytest.mark.parametrize(
    ("how", "words"), [("argument", "the argument `address`"), ("lambda", "the variable `address`")]
)
def test_a_query_outside_a_step_fails_the_replay_until_it_is_forced(app, tmp_path, how, words):
    (table := tmp_path / "table").write_text("abcde")
    done = app.run("mailing", table=str(table), how=how)
    for word in ("'Mailing 0'", words, "in steps", "--force"):
        assert word in app.cause(done)
    assert app.ledger(done["id"]) == ["a", "b"]
    assert app.http.post(f"/jobs/{done['id']}/retry").is_success
    assert "'Mailing 0'" in app.cause(app.end(done["id"]))
    assert app.http.post(f"/jobs/{done['id']}/retry?force=true").is_success
    assert app.end(done["id"])["status"] == "finished"


def test_a_query_in_a_step_mails_everyone_once(app, tmp_path):
    (table := tmp_path / "table").write_text("abcde")
    done = app.run("mailing", table=str(table), how="in a step")
    assert (done["status"], done["attempt"], app.ledger(done["id"])) == ("finished", 2, [*"abcde"])


def test_a_step_that_changes_its_argument_fails_the_first_time(app):
    done = app.run("in_place", copies=False)
    assert done["attempt"] == 1
    assert "'Enriching' changed the argument `order` in place" in app.cause(done)
    assert app.run("in_place", copies=True)["result"] == {"items": [1], "total": 5}


def test_clients_temporary_folders_secrets_and_made_defaults_are_no_difference(own):
    own.start(PARTNER_API_KEY="the-first-key")
    own.reach(job := own.post("harmless", hold="go"), "holding")
    own.deploy("go", PARTNER_API_KEY="the-rotated-key")
    done = own.end(job)
    assert (done["result"], done["attempt"], own.ledger(job)) == (True, 2, ["used", "holding", "used"])


@pytest.mark.parametrize("drift", [0, 1])
def test_20000_rows_pass_through_200_steps_and_one_changed_row_is_seen(app, drift):
    app.paused(job := app.post("many_rows", drift=drift))
    app.cancel(job)
    app.http.post(f"/jobs/{job}/retry").raise_for_status()
    if drift:
        assert "'Picking 0' was recorded with another value for the argument `table`" in app.cause(app.end(job))
    else:
        app.until(job, lambda checkup: (checkup["status"], checkup["attempt"]) == ("scheduled", 2))


def test_values_come_back_as_they_were(app):
    assert app.run("odd_values")["result"] == ["2027-03-28T12:00:00+02:00", "{1: np.int64(2), 2: nan}", 2]
    cause = app.cause(app.run("odd_values", frame=True))
    for word in ("'Loading'", "DataFrame", "['rows'][0]"):
        assert word in cause


@pytest.mark.parametrize("names", [["a/scan.txt", "a_scan.txt"], ["a_scan.txt", "a/scan.txt"], ["a/b", "a\\b"]])
def test_two_names_are_two_files_and_one_name_is_one(app, names):
    first, second, first_again = app.run("saves", names=names)["result"]
    assert (first, app.http.get(first).text, app.http.get(second).text) == (first_again, "first again", "second")


@pytest.mark.parametrize("library", ["httpx", "requests"])
def test_an_except_block_reads_the_response_on_every_attempt(app, library):
    done = app.run("calls_out", library=library, url=f"{app.url}/checkup/none")
    assert (done["status"], app.ledger(done["id"])) == ("finished", [[404, "application/problem+json", 404]] * 2)
